from collections import Counter
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pytest
from sklearn.metrics import recall_score

from benchmarks.cohorts import load, trained
from generules.learn import FuzzyGeneSelector, FuzzyRuleClassifier, train
from generules.learn.scorecard.calibration import SMOOTHING, fit_scale
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.format.validation import beats_chance
from tests.support import cli, gene_of, in_unit, rule_genes, shared, synthetic, write_cohort


def genes_of(rules):
    return {rule["if"][0]["gene"] for rule in rules}


@cache
def learned_from(name):
    if name.isupper():
        values, labels = synthetic(name, shift=1.2)
    else:
        shared(f"cohorts/{name}")
        values, labels = load(name)
        labels = labels["label"]
    return trained(values, labels).document, values, labels.to_numpy()


@pytest.fixture(params=["AB", "ABCDE", "breast_er_tcga", "glioma", "tcga_sites"])
def learned(request):
    return learned_from(request.param)


def test_the_lines_keep_to_their_sizes(learned):
    rules, classes = learned[0]["fuzzy_rules"], learned[0]["classes"]
    first = [rule for rule in rules if "against" not in rule]
    assert max(Counter(rule["then"] for rule in first).values()) <= 5
    assert max(Counter(rule["then"] for rule in rules).values()) <= 15
    assert all(len(rule["if"]) == 1 and rule["weight"] in range(1, 10) for rule in rules)
    for pair in map(set, combinations(classes, 2)):
        counted = [r for r in rules if any({r["then"], c} == pair for c in r.get("against", pair))]
        assert len(genes_of(counted)) == len(counted) <= 24


def test_no_sample_is_refused_before_the_second_line(learned):
    decision = learned[0]["decision"]
    assert decision["min_lead"] >= max(decision["call_lead"].values())


def test_the_terms_and_the_genes_are_those_of_frf_fs(learned):
    document, values, labels = learned
    logged, seed = in_unit(document, values), 0
    if document["input"]["transform"] != "none":  # The selector takes only logged values.
        document = trained(logged, labels, transform="none", seed=(seed := 3)).document
    selector = FuzzyGeneSelector(random_state=seed).fit(logged, labels)
    for gene in rule_genes(document):
        assert gene_of(document, gene)["terms"] == {
            term: [None if np.isinf(x) else x for x in corners]
            for term, corners in selector.partitions_[gene].items()
        }
    selection = document["selection"]
    assert list(selection["importance"]) == selector.ranking_
    assert set(rule_genes(document)) == set(selection["subset"]) <= set(selection["ranked"])
    assert set(selection["ranked"]) <= set(selection["importance"])
    assert len(selection["importance"]) <= selection["screened"] <= selection["offered"]


def test_each_rule_is_true_by_itself_and_has_its_counts(learned):
    document, values, labels = learned
    values = in_unit(document, values)
    for rule in document["fuzzy_rules"]:
        gene, term = rule["if"][0]["gene"], rule["if"][0]["is"]
        (a, b, c, d), x = gene_of(document, gene)["terms"][term], values[gene].to_numpy()
        strength = np.clip((x - a) / (b - a) if term == "high" else (d - x) / (d - c), 0, 1)
        own, matched = labels == rule["then"], strength >= 0.5
        rivals = np.isin(labels, rule["against"]) if "against" in rule else ~own
        assert matched[own].mean() >= max(0.5, 2 * matched[rivals].mean())
        assert np.median(strength[own]) >= 0.6
        assert np.median(strength[rivals]) <= 0.4
        assert rule["evidence"] == {
            "correct": matched[own].sum(),
            "matched": matched[own | rivals].sum(),
        }


def test_each_trunk_rule_is_mostly_right_and_alone_at_its_value(learned):
    branches = learned[0]["trunk_rules"]
    assert all(3 <= r["evidence"]["matched"] < 2 * r["evidence"]["correct"] for r in branches)
    for lower, upper in pairwise(branches):
        (below,), (above,) = lower["if"], upper["if"]
        if (lower.get("trunk"), below["gene"]) == (upper.get("trunk"), above["gene"]):
            assert below["value"] < above["value"]


@pytest.mark.parametrize(
    ("cohort", "markers"),
    [("breast_er_tcga", {"ESR1"}), ("tcga_sites", {"NKX3-1", "CDX1", "GATA3"})],
)
def test_known_markers_are_found_with_no_hint(cohort, markers):
    rules = learned_from(cohort)[0]["fuzzy_rules"]
    assert markers <= genes_of(rule for rule in rules if "against" not in rule)


def test_a_rare_class_needs_a_longer_lead():
    values, labels = synthetic(per_class=100, shift=0.8)
    leads = trained(values[:120], labels[:120]).document["decision"]["call_lead"]
    assert leads["B"] > leads["A"]


def test_only_classes_that_are_ever_close_have_a_second_line():
    values, labels = synthetic("ABC", per_class=40, shift=0)
    values.loc[labels == "A", values.columns[:8]] += 6
    values.loc[labels == "B", values.columns[8:40]] += 0.8
    second = [r for r in trained(values, labels).document["fuzzy_rules"] if "against" in r]
    assert {frozenset([rule["then"], *rule["against"]]) for rule in second} == {frozenset("BC")}


def test_max_genes_bounds_both_lines():
    values, labels = synthetic("ABC", shift=1)
    free, bound = (trained(values, labels, max_genes=n).document["fuzzy_rules"] for n in (None, 18))
    assert any("against" in rule for rule in bound)
    assert len(genes_of(bound)) <= 18 < len(genes_of(free))


def test_a_copy_of_a_gene_loses_to_a_weaker_independent_one():
    values, labels = synthetic(per_class=100, shift=0)
    values.loc[labels == "A", ["GENE0", "GENE1"]] += [1.8, 1.4]
    values["GENE2"] = values["GENE0"] + np.random.default_rng(1).normal(0, 0.05, len(values))
    genes = FuzzyRuleClassifier(max_genes=2, random_state=0).fit(values, labels).genes_
    assert "GENE1" in genes


def test_a_cohort_too_weak_for_markers_says_so():
    with pytest.warns(UserWarning, match="too weak for marker rules"):
        assert not train(*synthetic(shift=0), no_validate=True).rules.document["about"]["signal"]


def test_an_included_gene_is_in_every_fold_and_an_excluded_one_in_none():
    values, labels = synthetic(per_class=40)
    values.loc[labels == "A", "GENE77"] += 1.6
    assert "GENE77" not in rule_genes(trained(values, labels, max_genes=3).document)
    model = train(values, labels, include=["gene77"], exclude="GENE0,GENE4", max_genes=3)
    assert model.validation.gene_selection["GENE77"] == 1
    assert not {"GENE0", "GENE4"} & {*model.validation.gene_selection, *model.rules.genes}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--include", "GENE99"], "does not part the classes"),
        (["--include", "ESR9"], "is none of the genes"),
        (["--exclude", "ESR9"], "is none of the genes"),
        (["--include", "GENE0", "--exclude", "GENE0"], "GENE0"),
    ],
)
def test_a_gene_that_cannot_be_included_is_an_error(tmp_path, options, cause):
    cohort = write_cohort(tmp_path, *synthetic())
    assert cause in cli("train", *cohort, "--out", tmp_path / "m", *options, expect=2).err
    assert not (tmp_path / "m").exists()


def test_no_name_and_no_order_matters():
    values, labels = synthetic("ABC", shift=1, n_genes=400)
    other = values.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    classes, names = {"A": "z", "B": "y", "C": "zz"}, [f"s{k}" for k in range(len(values))]
    renamed = other.set_axis(names).rename(columns=lambda gene: gene[::-1])
    first = trained(values, labels).document
    second = trained(renamed, labels[other.index].map(classes).set_axis(names)).document
    was, now = (
        {(r["if"][0]["gene"], r["if"][0]["is"], r["then"], r["weight"]) for r in d["fuzzy_rules"]}
        for d in (first, second)
    )
    assert {(gene[::-1], term, classes[name], n) for gene, term, name, n in was} == now
    assert first["decision"]["scale"] == second["decision"]["scale"]


def test_the_scale_is_recovered_from_many_samples():
    rng = np.random.default_rng(0)
    points = np.array([np.zeros(5000), rng.normal(0, 4, 5000)])
    labels = (rng.random(5000) < probabilities(points, 0.5, SMOOTHING)[1]).astype(int)
    assert fit_scale(points, labels) == pytest.approx(0.5, abs=0.04)


def test_a_few_perfect_predictions_do_not_give_certainty():
    points = np.array([[9.0] * 5 + [0] * 5, [0.0] * 5 + [9] * 5])
    assert probabilities(points, fit_scale(points, np.repeat([0, 1], 5)), SMOOTHING).max() < 0.95


def test_a_small_class_needs_a_higher_accuracy_to_show_signal():
    assert beats_chance(0.65, np.array([50, 50]))
    assert not beats_chance(0.65, np.array([90, 10]))


def test_a_rare_class_is_not_ignored():
    values, labels = synthetic(per_class=100, shift=0.8)
    fitted = FuzzyRuleClassifier(random_state=0).fit(values[:112], labels[:112])
    unseen, truth = synthetic(per_class=100, shift=0.8, seed=1)
    assert recall_score(truth, fitted.predict(unseen), average=None).min() > 0.55
