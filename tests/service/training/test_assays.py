"""From a cohort to another laboratory: panels, bridges, saved evidence and given rules."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from generules.rules import RuleSet
from tests.pages import assert_readable, opened
from tests.support import HOUSEKEEPERS, cli, gene_of, synthetic, write_cohort

AS_CT = "--transform", "delta-ct", "--housekeeping", ",".join(HOUSEKEEPERS)


def test_each_panels_list_is_enough_for_a_call(tmp_path, browser):
    values, labels = synthetic()
    cohort = write_cohort(tmp_path, 35 - values, labels)
    cli("panel", *cohort, *AS_CT, "--sizes", "16,13", "--out", tmp_path)
    curve = pd.read_csv(tmp_path / "curve.tsv", sep="\t", index_col="genes")
    assert list(curve.index) == [13, 16]
    assert (curve["balanced_accuracy"] > 0.9).all()
    new, truth = synthetic(seed=1)
    for size in curve.index:
        listed = (tmp_path / f"{size}/genes.txt").read_text().split()
        assert set(HOUSEKEEPERS) < set(listed)
        assert len(listed) <= size
        calls = RuleSet.load(tmp_path / str(size)).classify(35 - new[listed])["call"]
        assert (calls == truth).mean() > 0.7
    page = opened(browser, tmp_path / "panel.html")
    assert "Checks that cannot run" in page.inner_text("main")
    assert_readable(page)
    assert (
        "smallest safe size is 13"
        in cli("panel", *cohort, *AS_CT, "--sizes", 3, "--out", tmp_path, expect=2).err
    )


def test_a_panel_finds_nothing_in_noise(tmp_path):
    cli(
        "panel",
        *write_cohort(tmp_path, *synthetic(n_genes=400, shift=0)),
        "--sizes",
        10,
        "--out",
        tmp_path,
    )
    assert pd.read_csv(tmp_path / "curve.tsv", sep="\t")["balanced_accuracy"].item() < 0.7
    assert RuleSet.load(tmp_path / "10").classify(synthetic(n_genes=400)[0])["call"].isna().all()


def elsewhere(values):
    """As Ct values, with an offset and a slope of its own for each gene."""
    rng = np.random.default_rng(5)
    slopes, offsets = rng.uniform(0.8, 1.2, values.shape[1]), rng.uniform(-3, 3, values.shape[1])
    cycles = 34 - values * slopes + offsets
    cycles[HOUSEKEEPERS] = 20 + rng.normal(0, 0.1, (len(values), 3))
    return cycles.add(rng.uniform(-2, 2, len(values)), axis=0)


def logic(rules):
    return [(r["if"], r["then"], r["weight"]) for r in rules.document["fuzzy_rules"]]


@pytest.mark.parametrize("by", ["--labels", "--originals"])
def test_a_bridged_model_works_in_the_new_units(model, tmp_path, by):
    values, labels = synthetic("ABC", per_class=6, seed=2)
    matrix, _, known = write_cohort(tmp_path, elsewhere(values), labels)
    if by == "--originals":
        known = write_cohort(tmp_path / "old", values[::-1], labels)[0]
    cli("bridge", model, matrix, by, known, *AS_CT, "--out", tmp_path / "new")
    parent, rules = RuleSet.load(model), RuleSet.load(tmp_path / "new")
    assert logic(rules) == logic(parent)
    assert rules.document["about"]["parent"]["fingerprint"] == parent.fingerprint
    new, truth = synthetic("ABC", seed=3)
    calls = rules.classify(elsewhere(new))["call"].dropna()
    assert len(calls) > 40
    assert (calls == truth[calls.index]).all()
    metrics = json.loads((tmp_path / "new/validation.json").read_text())
    assert (metrics["samples"], metrics["parent"]["samples"]) == (18, 60)
    assert b"patient-" not in (tmp_path / "new/rules.json").read_bytes()


def test_a_bridge_lists_lost_genes_and_refuses_what_it_cannot_do(model, tmp_path):
    values, labels = synthetic("ABC", per_class=8, seed=2)
    gene, out = RuleSet.load(model).document["fuzzy_rules"][0]["if"][0]["gene"], tmp_path / "new"

    def bridge(values, labels, **expected):
        return cli(
            "bridge", model, *write_cohort(tmp_path, values, labels), "--out", out, **expected
        )

    assert "at least 3 patients for the class 'C'" in bridge(values[:-6], labels, expect=2).err
    swapped = labels.map({"A": "B", "B": "C", "C": "A"})
    assert "does not follow the classes" in bridge(values, swapped, expect=2).err
    assert not out.exists()
    assert f"housekeeper now: {gene}." in " ".join(
        bridge(values.drop(columns=gene), labels).out.split()
    )
    assert gene not in RuleSet.load(out).genes


def test_evidence_stays_with_its_model_and_comes_first(model, unseen_file, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    cohort = write_cohort(tmp_path, *synthetic("ABC", per_class=7, seed=4))
    cli("validate", *cohort, "--model", folder, "--save-as", "../Leeds 2025")
    assert len(list(folder.glob("evidence/*.json"))) == 1

    def pages():
        shutil.rmtree(tmp_path / "reports", ignore_errors=True)
        cli("report", folder, unseen_file, "--out", tmp_path / "reports")
        cli("review", folder, "--out", tmp_path / "review.html")
        return [(tmp_path / p).read_text() for p in ("reports/patient-1-000.html", "review.html")]

    report, review = pages()
    assert report.index("Leeds 2025") < report.index("cross-validation")
    assert review.index("Leeds 2025") < review.lower().index("cross-validation")
    document = json.loads((folder / "rules.json").read_text())
    document["fuzzy_rules"][0]["weight"] += 1
    (folder / "rules.json").write_text(json.dumps(document))
    assert "Leeds" not in pages()[0]


def test_the_training_samples_are_no_other_cohort(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    cohort = write_cohort(tmp_path, *synthetic("ABC"))
    refusal = cli("validate", *cohort, "--model", folder, "--save-as", "again", expect=2)
    assert "on all 60 of these samples" in refusal.err


def test_written_rules_keep_their_logic_and_get_evidence(tmp_path):
    values, labels = synthetic()
    middle = round(values["GENE0"].mean(), 1)
    terms = {
        "low": [None, None, middle - 1, middle + 1],
        "high": [middle - 1, middle + 1, None, None],
    }
    written = [
        {"if": [{"gene": "GENE0", "is": term}], "then": name}
        for term, name in (("high", "A"), ("low", "B"))
    ]
    given = tmp_path / "expert.json"
    given.write_text(
        json.dumps({"genes": [{"id": "GENE0", "terms": terms}], "fuzzy_rules": written})
    )
    done = cli(
        "train", *write_cohort(tmp_path, values, labels), "--rules", given, "--out", tmp_path
    )
    assert "not chosen inside the folds" in " ".join(done.out.split())
    rules = RuleSet.load(tmp_path)
    assert logic(rules) == [(rule["if"], rule["then"], 1) for rule in written]
    assert gene_of(rules.document, "GENE0")["terms"] == terms
    high = values["GENE0"] >= middle
    evidence = {"matched": high.sum(), "correct": (high & (labels == "A")).sum()}
    assert rules.document["fuzzy_rules"][0]["evidence"] == evidence
    assert (rules.classify(values)["call"] == labels).mean() > 0.7
    absent = write_cohort(tmp_path, values.drop(columns="GENE0"), labels)
    assert "'GENE0'" in cli("train", *absent, "--rules", given, "--out", tmp_path, expect=2).err
