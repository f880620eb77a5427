"""What a trained model does with samples that are of none of its classes."""

import json
import re

import numpy as np
import pytest

from benchmarks.cohorts import load, trained
from generules.learn import DecisionTrunk, train
from generules.learn.rounding import between_values
from generules.rules import RuleSet
from tests import engines
from tests.support import cli, codes, in_unit, rule_genes, shared, synthetic, write_cohort

VALUES, LABELS = synthetic(n_genes=600)
NEW, TRUTH = synthetic(n_genes=600, seed=1)
MARKERS = VALUES.columns[:8]


@pytest.fixture(scope="module")
def rules():
    return trained(VALUES, LABELS)


def another_organ(rules):
    """The rules' genes are as in a known class, and a third of the others have moved."""
    moved = np.random.default_rng(0).normal(0, 2, 600) * (np.arange(600) % 3 == 0)
    ranged = [gene["id"] for gene in rules.document["genes"] if not gene.get("profile_only")]
    moved[VALUES.columns.get_indexer([*MARKERS, *ranged])] = 0
    return NEW + moved


def test_another_tissue_is_indeterminate_and_keeps_its_probabilities(rules):
    own, other = rules.classify(NEW), rules.classify(another_organ(rules))
    assert (own["call"] == TRUTH).mean() >= 0.9
    assert set(other["status"]) == {"indeterminate"}
    assert all("unfamiliar_tissue" in codes(reasons) for reasons in other["reasons"])
    assert other["p_A"].equals(own["p_A"])
    assert other["p_A"].max() > 0.95  # No lead excuses it.


def test_most_samples_that_share_only_the_first_lines_genes_get_no_call():
    values, new = VALUES.copy(), NEW.copy()
    for frame, labels in ((values, LABELS), (new, TRUTH)):
        frame.iloc[:, 8:68] += np.outer(np.where(labels == "A", 1, -1), [1.0, -1.0] * 30)
    rules = trained(values, LABELS)
    first_line = [rule for rule in rules.document["fuzzy_rules"] if not rule.get("against")]
    deciding = rule_genes(rules.document | {"fuzzy_rules": first_line})
    stranger = NEW.assign(**new[deciding])  # It shares those genes, and no other marker.
    assert (rules.classify(new)["call"] == TRUTH).mean() >= 0.9
    reasons = rules.classify(stranger)["reasons"]
    assert np.mean(["unfamiliar_tissue" in codes(own) for own in reasons]) >= 0.6


def test_normal_tissue_gets_no_call_although_training_never_saw_it():
    def tissue(seed, growth):
        """The last 40 genes follow a tumour's growth, and so does the noise in all of its genes."""
        values, labels = synthetic(per_class=60, n_genes=600, seed=seed, shift=4)
        rng = np.random.default_rng(seed)
        growth = growth + rng.uniform(-1, 1, (len(values), 1))
        values += rng.normal(0, 0.3, values.shape) * np.maximum(growth + 1.5, 0)
        values.iloc[:, -40:] += 0.6 * growth
        return values, labels

    rules = trained(*tissue(0, growth=0))
    tumour_genes = rules.document["checks"]["tissue"]["tumour_genes"]
    assert np.isin(tumour_genes, VALUES.columns[-40:]).mean() > 0.8
    assert rules.classify(tissue(1, growth=0)[0])["call"].notna().mean() > 0.8
    reasons = rules.classify(tissue(2, growth=-4)[0])["reasons"]
    assert np.mean(["unfamiliar_tissue" in codes(own) for own in reasons]) > 0.9


def test_no_limit_of_the_tissue_check_lets_an_unrelated_profile_pass():
    values, labels = synthetic(n_genes=600, shift=1.5)
    rules = trained(values - values.mean(), labels)  # These hardly correlate with their own class.
    found = rules.classify(synthetic(n_genes=600, seed=5, shift=0)[0] - values.mean())
    assert min(rules.document["checks"]["tissue"]["min_correlation"].values()) > 0.15
    assert np.mean(["unfamiliar_tissue" in codes(own) for own in found["reasons"]]) > 0.9


def test_the_rules_genes_alone_give_no_call_and_the_genes_to_add_are_named(tmp_path):
    model = train(VALUES, LABELS, no_validate=True)
    model.save(tmp_path / "m")
    deciding = rule_genes(model.rules.document)
    matrix = write_cohort(tmp_path, NEW[deciding][:1], TRUTH)[0]
    (result,) = json.loads(cli("predict", tmp_path / "m", matrix, "--json").out)["results"]
    assert result["status"] == "indeterminate"
    assert [r["code"] for r in result["reasons"]] == [
        "ranges_not_checked", "tissue_not_checked", "class_not_checked",
    ]  # fmt: skip
    assert all(re.search("build a panel.*Genes: GENE", r["message"]) for r in result["reasons"])
    assert {name for name, state in result["checks"].items() if state == "passed"} == {
        "too_many_missing", "constant_profile", "out_of_range",
    }  # fmt: skip
    cli("report", tmp_path / "m", matrix, "--out", tmp_path / "out")
    page = (tmp_path / "out/patient-1-000.html").read_text()
    assert re.search(r"Not checked: scale[^<]*too few of the genes", page)


@pytest.mark.parametrize("first", [0, 2])  # From gene 0, only B has markers for a mixture.
def test_a_model_of_few_genes_never_passes_a_check_that_it_cannot_run(tmp_path, first):
    with pytest.warns(UserWarning, match="need 5 genes"):
        train(VALUES.iloc[:, first : first + 4], LABELS, no_validate=True).save(tmp_path / "m")
    matrix = write_cohort(tmp_path, NEW[:1], TRUTH)[0]
    (result,) = json.loads(cli("predict", tmp_path / "m", matrix, "--json").out)["results"]
    assert (result["call"], result["reasons"][0]["code"]) == (None, "ranges_not_checked")
    passed = {name for name, state in result["checks"].items() if state == "passed"}
    assert passed == {"too_many_missing", "constant_profile", "out_of_range"}
    (exported,) = engines.node_results(
        RuleSet.load(tmp_path / "m"), [{"values": dict(NEW.iloc[0])}]
    )
    assert exported["checks"] == result["checks"]


@pytest.mark.parametrize("centred", [False, True])
def test_a_portable_model_makes_no_call_on_ct_values(centred):
    values, new = (frame - centred * VALUES.mean() for frame in (VALUES, NEW))
    rules = trained(values, LABELS, portable=True)
    assert (rules.classify(new)["status"] == "called").mean() > 0.7
    assert "called" not in set(rules.classify(35 - new)["status"])


def test_a_portable_model_makes_no_call_on_z_scores():
    rules = trained(VALUES, LABELS, portable=True)
    assert "called" not in set(rules.classify((NEW - NEW.mean()) / NEW.std())["status"])


def test_lung_rules_decline_other_organs():
    shared("cohorts/tcga_sites")
    values, labels = load("tcga_sites")
    lung, held_out = labels["label"].isin(["LUAD", "LUSC"]), labels["fold1"] == 1
    called = trained(values[lung & ~held_out], labels["label"]).classify(values)["call"].notna()
    assert called[~lung].mean() < 0.35 < 0.75 < called[lung & held_out].mean()


@pytest.mark.parametrize(
    ("threshold", "values", "wanted"),
    [
        (2.0, [0, 2, 2, 3, 9], 1.0),
        (0.51, [0, 0.5, 0.52, 1], 0.51),
        (5.0, [0, 5, 5 + 1e-9, 5.5, 9], 2.5),
        (0.0, [0, 0], 1.0),
    ],
)
def test_a_threshold_goes_between_values(threshold, values, wanted):
    assert between_values(threshold, np.array(values)) == wanted


@pytest.mark.parametrize(
    "options", [{}, {"portable": True}, {"transform": "log2"}], ids=["rounded", "ranks", "floored"]
)
def test_no_trunk_threshold_sits_on_a_training_value(options):
    values, labels = synthetic("ABCD", shift=1.5)
    values = (2**values / 50).round() if "transform" in options else values.round(1)
    document = trained(values, labels, **options).document
    seen = in_unit(document, values)
    assert len(document["trunk_rules"]) > 8
    for rule in document["trunk_rules"]:
        gaps = seen[rule["if"][0]["gene"]] - rule["if"][0]["value"]
        assert gaps.min() < 0 < gaps.max()
        assert gaps.abs().min() > 1e-3


def test_float32_moves_no_training_sample_across_a_trunk():
    values, labels = synthetic("ABCD", shift=1)
    trunk = DecisionTrunk().fit(values.round(1), labels)
    narrow = values.round(1).astype("float32")
    assert np.array_equal(trunk.predict_proba(narrow), trunk.predict_proba(values.round(1)))


@pytest.mark.parametrize("spoil", ["another laboratory", "natural logarithms"])
def test_the_rules_genes_alone_do_not_get_shifted_values_past_the_checks(spoil):
    shared("cohorts/breast_er_vdx")
    (values, labels), (others, _) = load("breast_er_vdx"), load("breast_er_expo")
    rules = trained(values, labels["label"], panel=values.columns.intersection(others.columns))
    samples = others if spoil == "another laboratory" else values * np.log(2)
    assert "called" not in set(rules.classify(samples[rule_genes(rules.document)])["status"])
