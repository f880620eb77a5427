"""A report says exactly what decided, and a report of no call says how far it missed."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.pages import pdf_pages
from tests.support import (
    cli,
    model_and_file,
    rule_file,
    small_document,
    small_sample,
    synthetic,
)


def reported(document, samples, *options, table=None):
    """Each sample's page, by the sample's name."""
    folder, file = model_and_file(document, samples)
    if table:
        (folder / "whose.csv").write_text(table, encoding="utf-8")
        options = (*options, "--subjects", folder / "whose.csv")
    cli("report", folder, file, "--out", folder / "out", *options)
    return {name: (folder / f"out/{name}.html").read_text("utf-8") for name in samples.index}


def text_of(page, start="<main>", end="For the laboratory"):
    part = page.partition(start)[2].partition(end)[0]
    return " ".join(html.unescape(re.sub("<.*?>", " ", part, flags=re.S)).split())


def reason_of(page):
    return text_of(page, '<p class="reason">', "</p>")


def test_the_reason_names_the_heaviest_genes_and_counts_the_others(model):
    document, samples = rule_file(model), synthetic("ABC", per_class=6, seed=5, shift=1.8)[0]
    results = cli("predict", *model_and_file(document, samples), "--json", "--explain").out
    pages, counted = reported(document, samples), 0
    for result in (r for r in json.loads(results)["results"] if r["call"]):
        reason = reason_of(pages[result["sample"]])
        points = {gene["gene"]: abs(gene["points"]) for gene in result["explanation"]["genes"]}
        named = set(re.findall(r"GENE\d+", reason))
        others = [gain for gene, gain in points.items() if gene not in named]
        assert min(points[gene] for gene in named) >= max(others, default=0) - 0.011
        more = sum(map(int, re.findall(r"(\d+) more marker", reason)))
        assert sum(gain > 0.011 for gain in others) <= more <= len(others)
        counted += bool(more)
    assert counted


def test_the_reason_never_argues_for_a_class_whose_markers_are_missing():
    document = small_document()
    document["checks"]["max_missing"] = 0.5
    document["fuzzy_rules"] = [document["fuzzy_rules"][k] for k in (0, 3, 5)]
    reason = reason_of(reported(document, small_sample(ESR1=np.nan))["s"])
    assert reason.startswith("None of the markers of pos has a value.")
    assert "as in pos" not in reason


def test_a_call_assumes_tumour_unless_a_content_was_given():
    samples = pd.concat([small_sample()] * 2).set_axis(["given", "other"])
    pages = reported(small_document(), samples, table="sample,tumour_content\ngiven,60\n")
    assert ["confirmed to hold tumour" in page for page in pages.values()] == [False, True]


def test_no_call_has_one_cause_and_plots_the_miss_beside_the_training_samples(model, unseen):
    document, sample = rule_file(model), unseen[0][:1].set_axis(["s"])
    usual = document["about"]["usual_scores"]["tissue"]["A"]
    document["checks"]["tissue"]["min_correlation"]["A"] = 0.999
    document["decision"]["call_lead"]["A"] = 99
    page = reported(document, sample)["s"]
    first, caption = text_of(page), text_of(page, "<figcaption>", "</figcaption>")
    assert "because the tissue is unlike" in first
    assert "does not favour one class" not in first
    assert "does not favour one class" in text_of(page, "For the laboratory", "</main>")
    value, limit, low, high = map(float, re.findall(r"\d\.\d+", caption))
    assert value < limit == pytest.approx(0.999, abs=0.005)
    assert (low, high) == pytest.approx((usual["low"], usual["high"]), abs=0.006)
    assert low - 0.1 < value <= high + 0.02
    assert re.search(r"</figcaption>\s*<svg.*>training<.*>passes<", page, re.S)


@pytest.mark.parametrize(
    ("changes", "caption"),
    [
        ({"ESR1": 8.1, "GATA3": 6, "FOXC1": 5}, "Lead in points: 0.10. A call needs at least 1.39"),
        ({"ACTB": 30, "GAPDH": 30, "RPLP0": 30}, "range: 43%. A call needs at most 30%"),
        ({"ESR1": np.nan, "GATA3": np.nan}, "missing: 2. A call needs at most 1."),
    ],
)
def test_the_plot_is_of_the_limit_that_failed(changes, caption):
    assert caption in text_of(reported(small_document(), small_sample(**changes))["s"])


def test_a_gene_to_check_has_the_files_id_beside_it():
    document = small_document()
    document["genes"][0] |= {"aliases": ["205225_at"]}
    sample = small_sample(ESR1=99).rename(columns={"ESR1": "205225_at"})
    assert "Genes: ESR1 (205225_at)." in text_of(reported(document, sample)["s"])
    assert "ESR1 (205225_at)" in cli("predict", *model_and_file(document, sample)).out


def test_a_disputed_call_has_the_evidence_between_the_two_classes(model, unseen):
    sample = unseen[0][:1].set_axis(["s"])
    for rival in "BC":  # One is the runner-up, and the other is not.
        document, swap = rule_file(model), {"A": rival, rival: "A"}
        for rule in document["trunk_rules"]:
            rule |= {k: swap.get(rule[k], rule[k]) for k in ("trunk", "then") if k in rule}
        page = reported(document, sample)["s"]
        assert f"points to {rival} instead" in page
        assert f"A against {rival}" in text_of(page)
        assert f"Lead of A over {rival}" in page


@pytest.mark.parametrize(("name", "warned"), [("Müller", False), ("\U00018b00\U00018b01", True)])
def test_a_pdf_warns_of_a_name_that_its_fonts_cannot_show(name, warned, tmp_path):
    folder, file = model_and_file(small_document(), small_sample())
    (table := tmp_path / "whose.csv").write_text(f"sample,patient_name\ns,{name}\n", "utf-8")
    said = cli("report", folder, file, "--subjects", table, "--out", tmp_path, "--pdf").err
    assert ("fonts for PDF lack" in said) == warned
    assert ("fonts for PDF lack" in pdf_pages(tmp_path / "s.pdf")[0]) == warned
    assert name not in said
