import html
import json
import re
import shutil

import pytest

from generules.learn import train
from generules.rules import RuleSet
from tests.pages import assert_readable, opened, pdf_pages
from tests.support import (
    cli,
    gene_of,
    rule_file,
    rule_genes,
    saved,
    scratch,
    small_document,
    small_sample,
    synthetic,
    write_cohort,
)


@pytest.fixture
def edited(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "edited")
    document = json.loads((folder / "rules.json").read_text())
    document["fuzzy_rules"][0].update(then="B", weight=50)
    (folder / "rules.json").write_text(json.dumps(document))
    return folder


def review(browser, model, path):
    cli("review", model, "--out", path)
    return opened(browser, path, width=1200)


def review_of(folder):
    cli("review", folder, "--out", folder / "review.html")
    return (folder / "review.html").read_text()


def points_to_check(folder):
    section = review_of(folder).partition('<h2 id="warnings">')[2].partition("<h2")[0]
    paragraphs = re.findall('<p class="warning">(.*?)</p>', section)
    return [html.unescape(re.sub("<.*?>", "", text)) for text in paragraphs]


def diff_from_small(document):
    return cli("diff", saved(small_document()), saved(document)).out


def test_the_review_works_offline_and_its_rules_fire(browser, model, tmp_path):
    page, rules = review(browser, model, tmp_path / "review.html"), RuleSet.load(model)
    for wanted in ("base rate 33%", "Confusion", "Folds that chose it", rules.fingerprint):
        assert wanted in page.inner_text("main")
    assert "patient-" not in page.content()
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert page.inner_text("#verdict") == "No sample yet"
    page.get_by_role("button", name="C", exact=True).press("Enter")
    assert page.inner_text("#verdict") == "Called C"
    document = rule_file(model)
    rule, test = document["fuzzy_rules"][0], document["fuzzy_rules"][0]["if"][0]
    fully = gene_of(document, test["gene"])["terms"][test["is"]][1:3]
    page.get_by_label(f"Value of {test['gene']}", exact=True).fill(str(fully[0] or fully[1]))
    assert float(page.inner_text("[data-fuzzy='0'] output")) == rule["weight"]
    assert_readable(page)
    page.pdf(path=tmp_path / "review.pdf")
    printed = pdf_pages(tmp_path / "review.pdf")
    assert all("Review of the model tumours (" in text for text in printed)
    assert all(wanted in printed[0] for wanted in (rule["id"], " of 20", " of 40", "Signature"))
    charts = page.locator(".genes figure").all_inner_texts()
    assert {text.split()[0] for text in charts} == set(rule_genes(document))
    assert all(text.split()[-3:] == rules.classes for text in charts)


@pytest.mark.parametrize(("classes", "pages"), [("ABCD", 1), ("ABCDEFGHIJK", 3)])
def test_the_scorecard_prints_on_few_pages(browser, tmp_path, classes, pages):
    train(*synthetic(classes, shift=1.3), no_validate=True).save(tmp_path)
    review(browser, tmp_path, tmp_path / "review.html").pdf(path=tmp_path / "review.pdf")
    assert "Signature" in " ".join(pdf_pages(tmp_path / "review.pdf")[:pages])


def test_the_review_of_a_rule_file_alone_keeps_hostile_names_as_text(browser, tmp_path):
    name = "</script><b>$x^$"
    (tmp_path / "rules.json").write_text(
        json.dumps(small_document()).replace('"neg"', json.dumps(name)).replace("ESR1", name)
    )
    page = review(browser, tmp_path / "rules.json", tmp_path / "review.html")
    page.get_by_role("button", name=name).click()
    assert page.inner_text("#verdict") == f"Called {name}"
    assert "Confusion" not in page.inner_text("main")


def test_the_page_and_the_terminal_give_the_same_metrics(browser, model, tmp_path):
    page = review(browser, model, tmp_path / "review.html")
    cohort = model.parent / "matrix.tsv", "--labels", model.parent / "labels.tsv"
    printed = cli("validate", *cohort).out
    rows = page.locator("#validation ~ table tr").all_inner_texts()
    assert len(rows) == 8
    assert {" ".join(row.split()) for row in rows} <= {
        " ".join(r.split()) for r in printed.split("\n")
    }


def test_a_deciding_trunk_comes_first(browser, tmp_path):
    document = small_document()
    document["decision"]["primary"] = "trunk"
    (tmp_path / "rules.json").write_text(json.dumps(document))
    page = review(browser, tmp_path / "rules.json", tmp_path / "review.html")
    assert page.locator(".bench h2").first.inner_text() == "Trunk these rules make the call"


def changed(model, change):
    folder, document = shutil.copytree(model, scratch() / "changed"), rule_file(model)
    change(document)
    (folder / "rules.json").write_text(json.dumps(document))
    return folder


def stale_rules(folder):
    """Those that the review marks as edited, and those whose counts it withdraws for another's."""
    stale = {}
    for part in re.findall(r'id="rule-\d+".*?(?:</tr>|</small></span>)', review_of(folder), re.S):
        text = re.sub("<.*?>", " ", part)
        if "Edited" in text or not re.search(r"\d of \d", text):
            stale[re.search(r"\b[FT]\d+\b", text)[0]] = "edited" if "Edited" in text else "affected"
    return stale


def test_an_edit_withdraws_the_counts_that_it_makes_stale_and_no_others(model):
    fuzzy, trunk = (rule_file(model)[key] for key in ("fuzzy_rules", "trunk_rules"))
    (first,) = fuzzy[0]["if"]

    def flip_term(document):
        document["fuzzy_rules"][0]["if"][0]["is"] = {"high": "low", "low": "high"}[first["is"]]

    def move_ramp(document):
        term = gene_of(document, first["gene"])["terms"][first["is"]]
        term[:] = [x and x + 0.1 for x in term]

    def move_branch(document):
        document["trunk_rules"][0]["if"][0]["value"] = 1

    assert stale_rules(changed(model, flip_term)) == {"F1": "edited"}
    sharing = [rule["id"] for rule in fuzzy if rule["if"] == [first]]
    assert stale_rules(changed(model, move_ramp)) == dict.fromkeys(sharing, "edited")
    top, *below = (rule["id"] for rule in trunk if rule["trunk"] == trunk[0]["trunk"])
    wanted = {top: "edited"} | dict.fromkeys(below, "affected")
    assert stale_rules(changed(model, move_branch)) == wanted


def test_an_edited_rule_is_marked_where_it_stands(browser, edited, tmp_path):
    page = review(browser, edited, tmp_path / "review.html")
    page.locator(".warning", has_text="Edited or added").get_by_role("link", name="F1").click()
    assert "Edited" in page.inner_text(":target")
    assert not re.search(r"\d of \d", page.inner_text(":target"))


def test_a_class_that_an_edit_puts_out_of_reach_is_named(model):
    def drop(document):
        document["fuzzy_rules"] = [r for r in document["fuzzy_rules"] if r["then"] != "B"]

    found = points_to_check(changed(model, drop))
    assert [text for text in found if "never be called" in text] == ["B can never be called."]


def test_a_slip_in_a_deciding_trunk_can_put_a_class_out_of_reach():
    document = small_document()
    document["decision"]["primary"] = "trunk"
    document["trunk_rules"][0]["if"][0]["value"] = 70
    assert "pos can never be called." in points_to_check(saved(document))


@pytest.mark.parametrize(("lead", "named"), [(3.5, False), (4, True)])
def test_a_call_lead_can_put_a_class_out_of_reach(lead, named):
    document = small_document() | {"format_version": 4}
    document["decision"] |= {"baseline": {"neg": -2, "pos": -2.5}}
    document["decision"]["call_lead"] = {"neg": 4.5, "pos": lead}
    found = [text for text in points_to_check(saved(document)) if "never be called" in text]
    assert found == ["pos can never be called."] * named


def test_a_gene_is_followed_from_the_filter_to_its_rule(browser, model, tmp_path):
    page, document = review(browser, model, tmp_path / "review.html"), rule_file(model)
    selection, gene = document["selection"], document["fuzzy_rules"][0]["if"][0]["gene"]
    stages = [selection["offered"], selection["screened"]]
    stages += [len(selection[key]) for key in ("importance", "ranked", "subset")]
    assert list(map(int, re.findall(r"\d+", page.inner_text("#selection + p")))) == stages
    row = page.locator("#selection + p + table tr", has=page.get_by_text(gene, exact=True))
    terms, rank, _, offered, *_ = row.locator("td").all_inner_texts()
    assert [part.split()[0] for part in terms.split(";")] == [*gene_of(document, gene)["terms"]]
    assert (int(rank), offered) == ([*selection["importance"]].index(gene) + 1, "yes")
    row.get_by_role("link", name="F1", exact=True).click()
    assert gene in page.inner_text(":target")


def test_diff_gives_no_counts_for_an_edited_rule(model, edited):
    said = cli("diff", model, edited).out.split("\n")
    assert [("Right in" in line) for line in said if "F1:" in line] == [True, False]


def test_a_new_intended_use_says_why_the_validation_is_gone(model):
    found = changed(model, lambda d: d["about"].update(intended_use="Corrected."))
    assert "Confusion" not in review_of(found)
    assert "such as the intended use" in points_to_check(found)[0]
    assert stale_rules(found) == {}


def test_an_edited_model_shows_no_metrics_but_can_be_scored(edited, unseen, unseen_file, tmp_path):
    cli("review", edited, "--out", tmp_path / "review.html")
    cli("report", edited, unseen_file, "--out", tmp_path / "out")
    for page in (tmp_path / "review.html", tmp_path / "out/patient-1-004.html"):
        assert "edited after training" in page.read_text()
        assert "In validation" not in page.read_text()
    metrics = json.loads(
        cli("validate", *write_cohort(tmp_path, *unseen), "--model", edited, "--json").out
    )
    assert metrics["accuracy"] < 0.7
    said = cli("validate", *write_cohort(tmp_path, *unseen), "--model", edited).out
    assert "with no learning" in said
    assert not re.search("fold|cross-valid", said)


def with_rule(conditions, then):
    tests = [{"gene": gene, "is": term} for gene, term in conditions]
    return lambda d: d["fuzzy_rules"].append({"id": "F7", "if": tests, "then": then, "weight": 1})


def gap_between_terms(document):
    document["genes"][0]["terms"]["high"] = [11, 12, None, None]
    with_rule([("ESR1", "low"), ("ESR1", "high")], "pos")(document)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (
            lambda d: d["fuzzy_rules"][2].update(evidence={"matched": 2, "correct": 2}),
            "rest on fewer than 5 samples: F3.",
        ),
        (
            lambda d: d["fuzzy_rules"][2].update(evidence={"matched": 38, "correct": 20}),
            "hardly more often than the base rate: F3.",
        ),
        (lambda d: d["genes"][0]["terms"].update(high=[50, 60, None, None]), "F1 can never fire"),
        (gap_between_terms, "F7 can never fire"),
        (lambda d: d["trunk_rules"][1]["if"][0].update(value=7), "T3 can never fire"),
        (with_rule([("ESR1", "high")], "pos"), "F1 and F7 repeat"),
        (with_rule([("ESR1", "high")], "neg"), "F1 and F7 contradict"),
        (
            lambda d: d.update(json.loads(json.dumps(d).replace("GATA3", "AFFX-BioB"))),
            "AFFX-BioB is a control probe",
        ),
    ],
)
def test_what_a_reviewer_is_warned_of(change, warning):
    document = small_document()
    document["about"]["training_samples"] = {"neg": 20, "pos": 20}
    assert len(points_to_check(saved(document))) == 1  # only that training did not write it
    change(document)
    assert warning in " ".join(points_to_check(saved(document)))


def test_diff_says_what_changed_in_words():
    document = small_document()
    document["genes"][1]["terms"]["high"][1] = 8.5
    document["trunk_rules"][0]["if"][0]["value"] = 7.5
    document["decision"] |= {"min_probability": 0.9, "call_lead": {"neg": 2, "pos": 3}}
    document["format_version"] = 4
    del document["fuzzy_rules"][5]
    said = diff_from_small(document)
    for wanted in (
        "Changed F3.",
        "now: If GATA3 is high (over 6.25, grey zone 4 to 8.5)",
        "Removed F6",
        "now: If ESR1 is at most 7.5",
        "a call changed from 0.8 to 0.9",
        "The lead that a call of pos needs changed from nothing to 3.",
    ):
        assert wanted in said
    assert "F1" not in said


def test_diff_lists_the_calls_that_change(model, edited, unseen_file):
    assert "identical" in cli("diff", model, model / "rules.json").out
    assert (
        "patient-1-000: called A -> " in cli("diff", model, edited, unseen_file).out.split("\n")[1]
    )


def test_diff_shows_a_reordered_trunk_beside_another_change():
    document = small_document()
    document["trunk_rules"] = document["trunk_rules"][2:] + document["trunk_rules"][:2]
    document["trunk_rules"][0]["weight"] = 3
    said = diff_from_small(document)
    assert "by 3 points" in said
    assert "in the order T1, T2, T3, T4, and now T3, T4, T1, T2." in said


def test_diff_shows_a_probability_that_moves_under_the_same_call(tmp_path):
    for name, scale in (("old", 1), ("new", 5)):
        document = small_document()
        document["decision"]["scale"] = scale
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    small_sample(ESR1=7.5).T.rename_axis("gene").to_csv(tmp_path / "s.tsv", sep="\t")
    said = cli("diff", tmp_path / "old.json", tmp_path / "new.json", tmp_path / "s.tsv").out
    assert "changes for 1 of 1 samples, and the call for 0" in said
    assert "probability of pos 81.7% -> 99.8%" in said
