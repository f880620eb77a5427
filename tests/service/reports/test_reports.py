import functools
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from fhir.resources.R4B.bundle import Bundle
from playwright.sync_api import expect

from tests.pages import assert_readable, pdf_pages
from tests.support import (
    ROOT,
    cli,
    local_app,
    scratch,
    small_document,
    small_sample,
    synthetic,
    write_cohort,
)

HOSTILE = '<img src=x onerror="alert(1)">'
LONG = "Undifferentiated oestrogen-receptor-negative adenocarcinoma"
NAMES = {"called": "called", "indeterminate": "mixed", "rejected": "unlogged"}


@pytest.fixture(scope="module")
def opened(browser):
    """Open a file, which must ask for nothing else and raise no error. One tab serves all."""
    page, problems = browser.new_page(), []
    page.on("request", lambda request: problems.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))

    def show(path):
        problems.clear()
        page.set_viewport_size({"width": 1000, "height": 900})
        page.goto(path.as_uri())
        assert problems == [path.as_uri()]
        return page

    return show


@pytest.fixture
def reports(request):
    return written(getattr(request, "param", "ABCDE"))


# Only the evidence is laid out differently for two classes.
with_two_classes_too = pytest.mark.parametrize("reports", ["AB", "ABCDE"], indirect=True)


@functools.cache
def written(classes):
    """Reports on one sample of each status, from a log2 model with long annotation."""
    folder = scratch()
    values, labels = synthetic(classes, shift=1.8)
    pd.DataFrame(
        {"description": "a protein with a rather long description " * 3}, values.columns
    ).to_csv(folder / "genes.csv")
    about = [
        "--intended-use",
        "To tell several kinds of tumour apart in adults. " * 3,
        "--specimen",
        "Biopsy",
        "--platform",
        "Array",
        *(f"--class-name={name} carcinoma={LONG} of type {name}" for name in "AB"),
    ]
    cli(
        "train",
        *write_cohort(folder, 2**values, labels + " carcinoma"),
        "--genes",
        folder / "genes.csv",
        "--out",
        folder / "m",
        *about,
    )
    means = values.groupby(labels).mean()
    samples = pd.DataFrame(
        {
            "called": 2 ** means.iloc[0],
            "mixed": 2 ** means.iloc[:2].mean(),
            "unlogged": means.iloc[0],
            HOSTILE: 2 ** means.iloc[1],
        }
    )
    printed = ["called", HOSTILE] if len(classes) > 2 else ["called"]
    for names, kind in ((samples.columns, "--fhir"), (printed, "--pdf")):
        samples[names].to_csv(folder / "samples.tsv", sep="\t")
        cli("report", folder / "m", folder / "samples.tsv", "--out", folder / "out", kind)
    return folder / "out"


@with_two_classes_too
def test_a_called_report_says_everything_that_it_must(opened, reports):
    page = opened(reports / "called.html")
    first, _, further = page.inner_text("main").partition("For the laboratory")
    fingerprint = json.loads((reports.parent / "m/validation.json").read_text())["fingerprint"]
    for wanted in [
        f"is that of {LONG} of type A", "were right in", "95% interval", "each agrees.",
        "given: ", "Biopsy", "Array", "kinds of tumour", "research use only",
        "from samples.tsv", "How sure is it?", "Why?", "What next?",
    ]:  # fmt: skip
        assert wanted in first
    assert not re.search("DAMC|trunk|fuzzy| --[a-z]", first, re.IGNORECASE)
    assert all(wanted in further for wanted in ["DAMC-MC", "Trunk", "Checks passed", fingerprint])
    assert "100%" not in first + further
    page.get_by_role("link", name="All samples").click()
    assert page.inner_text("h1") == "4 samples from samples.tsv"


@pytest.mark.parametrize(("name", "called"), [("called", True), ("mixed", False)])
@with_two_classes_too
def test_the_chart_adds_up_to_the_lead_and_marks_what_a_call_needs(opened, reports, name, called):
    page = opened(reports / f"{name}.html")
    *rows, lead, needed = map(float, page.locator(".evidence td.number").all_inner_texts())
    assert len(rows) > 2
    assert sum(rows) == pytest.approx(lead, abs=1e-9)
    assert (lead >= needed) == called


@with_two_classes_too
def test_the_points_can_be_checked_with_a_pencil(opened, reports):
    page = opened(reports / "mixed.html")
    totals = re.search(r"First line: .*", page.inner_text(".workings"))[0]
    sums = []
    for text in page.locator(".sum").all_inner_texts():
        name = re.match(r". carcinoma", text)[0]
        first, second = (
            sum(float(a) * int(b) for a, b in re.findall(r"([\d.]+) × (\d+)", line))
            - float(re.search(r"needs ([\d.]*\d)", line + "needs 0")[1])
            for line in text.partition("Second line")[::2]
        )
        shown = float(re.search(rf"{name} (-?[\d.]*\d)", totals)[1])
        assert first == pytest.approx(shown, abs=0.07)
        sums.append(first + second)
    lead = float(page.inner_text(".total .number"))
    assert sums[0] - sums[1] == pytest.approx(lead, abs=0.15)


def test_the_reason_is_a_sentence_in_the_genes_names(opened, tmp_path):
    document = small_document()
    document["checks"]["max_missing"] = 0.5
    samples = small_sample(GATA3=6.2, FOXC1=6.5).rename(columns={"ESR1": "esr1"})
    page = opened(small_report(tmp_path, document, samples))
    assert page.inner_text(".reason") == (
        "ESR1 is high, as in pos; GATA3 is borderline, leaning to pos. "
        "Against that, FOXC1 is high, unlike pos."
    )
    rows = [row.split() for row in page.locator(".evidence tbody tr").all_inner_texts()]
    assert rows[0] == ["ESR1", "esr1", "high", "10", "pos", "neg", "+2.00"]
    assert rows[1][:2] == ["GATA3", "borderline"]
    page = opened(small_report(tmp_path, document, small_sample(ESR1=np.nan)))
    row = page.locator(".evidence tr", has_text="missing").inner_text().split()
    assert float(row[-1]) <= 0
    assert "ESR1" not in page.inner_text(".reason")


@pytest.mark.parametrize("kind", ["format2-portable", "format2-counts", "format1-log2"])
def test_a_released_models_report_has_two_pages(opened, kind, tmp_path):
    folder = ROOT / "tests/released" / kind
    (tmp_path / "example.tsv").write_bytes(local_app(folder).test_client().get("/example.tsv").data)
    cli("report", folder, tmp_path / "example.tsv", "--out", tmp_path / "out")
    opened(next(tmp_path.glob("out/Made*.html"))).pdf(path=tmp_path / "one.pdf")
    assert len(pdf_pages(tmp_path / "one.pdf")) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda counts: np.log2(counts + 1), "look logged"),
        (lambda counts: counts.assign(OR5H15=np.nan), "stands for a count of 0"),
        (lambda counts: counts, "sequence the sample again"),
    ],
)
def test_a_library_that_will_not_do_gets_its_true_cause(tmp_path, change, cause):
    settings = {"transform": "log2-cpm", "profile_genes": 7, "min_library_size": 500_000}
    samples = change(2 ** small_sample())
    text = small_report(tmp_path, small_document() | {"input": settings}, samples).read_text()
    assert cause in text
    assert ("sequence" in text) == ("sequence" in cause)


def test_no_call_says_why_and_a_rejection_shows_no_class(opened, reports):
    mixed = opened(reports / "mixed.html")
    assert mixed.inner_text(".headline").startswith("No call, because no class")
    assert "Needed for a call" in mixed.inner_text("main")
    assert not re.search(
        r"\d%", re.sub(r"90% of known|\(95% interval.*?\)", "", mixed.inner_text("main"))
    )
    assert "Probability of" not in (reports / "mixed.fhir.json").read_text()
    unlogged = opened(reports / "unlogged.html")
    assert "not on the model's scale" in unlogged.inner_text(".headline")
    assert re.search(r"Checks failed: scale\.", unlogged.inner_text("main"))
    for suffix in ("html", "fhir.json"):
        assert "carcinoma" not in (reports / f"unlogged.{suffix}").read_text()


@pytest.mark.parametrize(
    ("reports", "name"),
    [("AB", "called"), ("ABCDE", "called"), ("ABCDE", "unlogged"), ("ABCDE", "index")],
    indirect=["reports"],
)
def test_pages_are_accessible_and_fit_a_phone(opened, reports, name):
    assert_readable(opened(reports / f"{name}.html"))


@with_two_classes_too
def test_the_answer_fits_the_first_page_and_every_page_says_whose_it_is(opened, reports, tmp_path):
    page, printed = opened(reports / "called.html"), [reports / "called.pdf"]
    for paper in ("A4", "Letter"):
        printed.append(tmp_path / f"{paper}.pdf")
        page.pdf(path=printed[-1], format=paper)
    for pdf in printed:
        pages = pdf_pages(pdf)
        for part in ("is that of", "were right in", "Needed for a call"):
            assert part in pages[0]
        assert "For the laboratory" in pages[1][:20]
        assert len(pages) == 2
        for n, text in enumerate(pages, start=1):
            assert "Sample called · model m (" in text
            assert f"page {n} of {len(pages)}" in text


def test_the_index_puts_no_calls_first_and_keeps_names_as_text(opened, reports):
    page = opened(reports / "index.html")
    first, second, *calls = page.locator(".samples tbody th").all_inner_texts()
    assert (first, second, {*calls}) == ("unlogged", "mixed", {"called", HOSTILE})
    page.get_by_role("link", name="unlogged").click()
    for way, sample in (("Next", "mixed"), ("Previous", "unlogged")):
        page.get_by_role("link", name=way).click()
        expect(page.locator("h1")).to_have_text(f"Sample {sample}")
    page.get_by_role("link", name="All samples").click()
    page.get_by_role("link", name=HOSTILE).click()
    assert page.inner_text("h1") == f"Sample {HOSTILE}"
    assert page.locator("img").count() == 0
    assert HOSTILE in pdf_pages(next(reports.glob("img*.pdf")))[-1]


@pytest.mark.parametrize(("status", "name"), NAMES.items())
def test_fhir_has_the_outcome_and_all_that_it_refers_to(reports, status, name):
    text = (reports / f"{name}.fhir.json").read_text()
    entries = {entry.fullUrl: entry.resource for entry in Bundle.model_validate_json(text).entry}
    (report,) = (r for r in entries.values() if r.get_resource_type() == "DiagnosticReport")
    outcome, *_ = (entries[result.reference] for result in report.result)
    assert outcome.component[0].valueString == status
    assert (outcome.valueCodeableConcept is not None) == (status == "called")
    assert set(re.findall(r'"reference": "(.*)"', text)) <= set(entries)


def test_disagreement_is_stated_and_namesakes_keep_their_reports(model, unseen, tmp_path):
    document = json.loads((model / "rules.json").read_text())
    for rule in document["trunk_rules"]:
        swap = {"A": "B", "B": "A"}
        rule.update(
            {key: swap.get(rule[key], rule[key]) for key in ("trunk", "then") if key in rule}
        )
    (tmp_path / "rules.json").write_text(json.dumps(document))
    matrix = write_cohort(tmp_path, unseen[0][:2].set_axis(["same", "same"]), unseen[1])[0]
    cli("report", tmp_path / "rules.json", matrix, "--out", tmp_path / "out")
    box = re.search('class="answer.*?</section>', (tmp_path / "out/same.html").read_text(), re.S)
    assert "points to B instead, so confirm this call" in box[0]
    assert (tmp_path / "out/same_2.html").exists()


def test_a_method_with_no_clear_answer_is_not_counted_as_agreeing(model, unseen_file, tmp_path):
    damc = json.loads((model / "damc.json").read_text())
    damc["rows"] = damc["rows"][:1] * len(damc["rows"])
    (tmp_path / "damc.json").write_text(json.dumps(damc))
    shutil.copy(model / "rules.json", tmp_path)
    cli("report", tmp_path, unseen_file, "--out", tmp_path / "out")
    text = (tmp_path / "out/patient-1-000.html").read_text()
    assert "one agrees, and one gives no clear answer" in text
    assert "All three" not in text


def test_a_trunk_that_backs_two_classes_neither_agrees_nor_disputes(model, unseen_file, tmp_path):
    document = json.loads((model / "rules.json").read_text())
    for rule in document["trunk_rules"]:
        if rule["trunk"] == "B":
            rule.update(then="B", weight=0.1)
    (tmp_path / "rules.json").write_text(json.dumps(document))
    cli("report", tmp_path / "rules.json", unseen_file, "--out", tmp_path / "out")
    text = (tmp_path / "out/patient-1-000.html").read_text()
    assert "gives no clear answer" in text
    assert "confirm this call" not in text


def small_report(folder, document, samples):
    (folder / "rules.json").write_text(json.dumps(document))
    samples.T.rename_axis("gene").to_csv(folder / "samples.tsv", sep="\t")
    shutil.rmtree(folder / "out", ignore_errors=True)
    cli("report", folder / "rules.json", folder / "samples.tsv", "--out", folder / "out")
    return folder / f"out/{samples.index[0]}.html"


def test_with_a_deciding_trunk_the_evidence_is_its_path(opened, tmp_path):
    document = small_document()
    document["decision"]["primary"], document["checks"]["max_missing"] = "trunk", 0.6
    page = opened(small_report(tmp_path, document, small_sample(ESR1=8.5)))
    assert page.locator("article > .path li").all_inner_texts() == [
        "ESR1 is 8.5, over 7 and under 9: go on.",
        "GATA3 is 8, at least 6: pos (not counted), for 2 points.",
    ]
    assert page.locator(".evidence").count() == 0
    blocked = small_report(tmp_path, document, small_sample(ESR1=8.5, GATA3=np.nan)).read_text()
    assert "point to no class" in blocked
    assert "a lead of" not in blocked


def test_a_shallow_library_is_given_beside_the_reads_needed(tmp_path):
    counts = {"transform": "log2-cpm", "profile_genes": 100, "min_library_size": 500_000}
    sample = (2 ** small_sample()).assign(library_size=41_000)
    text = small_report(tmp_path, small_document() | {"input": counts}, sample).read_text()
    assert "has 41,000 reads, and the model needs at least 500,000" in text
    assert "7 of the model’s 7 have a value" in text


def test_a_files_warning_is_on_each_report(model, unseen, tmp_path):
    gene = json.loads((model / "rules.json").read_text())["fuzzy_rules"][0]["if"][0]["gene"]
    matrix = write_cohort(tmp_path, unseen[0].assign(**{gene: 0.0}), unseen[1])[0]
    cli("report", model, matrix, "--out", tmp_path / "out")
    text = (tmp_path / "out/patient-1-004.html").read_text().partition("For the laboratory")[0]
    assert re.search(f'class="warning">matrix.tsv: [^<]*{gene}', text)
