import numpy as np
import pytest
from sklearn.metrics import recall_score

from benchmarks.cohorts import trained
from generules.learn import FuzzyRuleClassifier
from generules.learn.compiling.calibration import DOUBT, fit_scale
from generules.learn.compiling.points import award_points, balancing_baseline
from generules.learn.fuzzy.forward import Separation, forward_selection
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.format.validation import beats_chance
from tests.support import synthetic


@pytest.mark.parametrize(
    ("classes", "max_genes", "limit"), [("AB", None, 12), ("ABCDE", None, 60), ("ABC", 4, 4)]
)
def test_the_rules_stay_small_and_true_of_their_classes(classes, max_genes, limit):
    values, labels = synthetic(classes, shift=1)
    fitted = FuzzyRuleClassifier(max_genes=max_genes, random_state=0).fit(values, labels)
    assert {rule.if_[0].gene for rule in fitted.rules_} == set(fitted.genes_)
    assert len(fitted.genes_) <= limit
    assert len(fitted.rules_) <= 3 * len(fitted.genes_)
    for rule in fitted.rules_:
        start, end = fitted.partitions_[rule.if_[0].gene]["high"][:2]
        means = values[rule.if_[0].gene].clip(start, end).groupby(labels).mean()
        assert (means[rule.then] > means.mean()) == (rule.if_[0].is_ == "high")
        assert rule.weight % 1 == 0


def test_the_size_follows_the_evidence():
    def size(n_markers, shift):
        values, labels = synthetic(per_class=100, shift=0)
        values.iloc[:100, :n_markers] += shift
        return len(FuzzyRuleClassifier(random_state=0).fit(values, labels).genes_)

    assert size(6, 3.0) <= 6
    assert size(40, 0.6) == 12


def test_a_gene_speaks_for_a_family_of_classes():
    values, labels = synthetic("ABCDEFG", shift=1.5)
    values.loc[labels < "D", "GENE99"] += 4
    fitted = FuzzyRuleClassifier(random_state=0).fit(values, labels)
    gaining = {r.then for r in fitted.rules_ if (r.if_[0].gene, r.if_[0].is_) == ("GENE99", "high")}
    assert gaining == {"A", "B", "C"}


def test_no_name_and_no_order_matters():
    values, labels = synthetic("ABC", shift=1, n_genes=400)
    other = values.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    classes, names = {"A": "z", "B": "y", "C": "zz"}, [f"s{k}" for k in range(len(values))]
    renamed = other.set_axis(names).rename(columns=lambda gene: gene[::-1])
    first = trained(values, labels).file
    second = trained(renamed, labels[other.index].map(classes).set_axis(names)).file
    assert {
        (r.if_[0].gene[::-1], r.if_[0].is_, classes[r.then], r.weight) for r in first.fuzzy_rules
    } == {(r.if_[0].gene, r.if_[0].is_, r.then, r.weight) for r in second.fuzzy_rules}
    assert first.decision.scale == second.decision.scale


def test_evidence_counts_the_training_samples():
    values, labels = synthetic()
    fitted = FuzzyRuleClassifier(random_state=0).fit(values, labels)
    for rule in fitted.rules_:
        gene, term = rule.if_[0].gene, rule.if_[0].is_
        middle = np.mean(fitted.partitions_[gene]["high"][:2])
        matched = values[gene] >= middle if term == "high" else values[gene] <= middle
        assert (rule.evidence.matched, rule.evidence.correct) == (
            matched.sum(),
            (labels[matched] == rule.then).sum(),
        )


def separation(means, covariance, sizes=(1000, 1000)):
    root = np.linalg.cholesky(np.array(covariance, float))
    return Separation(np.array(means), root, np.zeros(len(root)), np.array(sizes))


def test_a_redundant_gene_loses_to_a_weaker_independent_one():
    covariance = 0.04 * np.array([[1, 0.99, 0], [0.99, 1, 0], [0, 0, 1]])
    found = separation([[0.2, 0.21, 0.7], [0.8, 0.79, 0.3]], covariance)
    assert forward_selection(found, np.ones(3), np.ones(3, int), 2).tolist() == [0, 2]


def test_of_two_like_genes_the_forests_favourite_is_taken_and_a_pair_must_fit():
    found = separation([[0.3, 0.29, 0.1], [0.7, 0.71, 0.9]], 0.04 * np.eye(3))
    assert forward_selection(found, np.ones(3), np.array([1, 1, 2]), 1).tolist() == [1]
    assert forward_selection(found, np.array([5, 0, 0]), np.array([1, 1, 2]), 1).tolist() == [0]
    assert forward_selection(found, np.ones(3), np.array([1, 1, 2]), 2).tolist() == [2]


def test_no_rule_points_away_from_its_class():
    # The second gene would cancel the first one's noise, if "high" counted for its lower class.
    found = separation([[0.4, 0.49], [0.6, 0.51]], 0.04 * np.array([[1, 0.99], [0.99, 1]]))
    assert np.sign(award_points(found)[0]).tolist() == [[-1, 1], [0, 0]]


def test_weights_are_finer_with_more_samples():
    def points(n):
        return award_points(separation([[0.1, 0.3], [0.9, 0.7]], 0.01 * np.eye(2), (n, n)))[0]

    assert points(20)[:, 1].tolist() == [3, 1]
    assert points(500)[:, 1].tolist() == [6, 3]


def test_the_boundary_lies_halfway_but_leaves_a_small_class_more_room():
    def boundary(sizes):
        found = separation([[0.1], [0.5]], [[0.04]], sizes)
        return -np.diff(balancing_baseline(found, np.array([[0, 1]])))[0]

    assert boundary((50, 50)) == pytest.approx(0.3)
    assert 0.1 < boundary((90, 10)) < 0.28


def test_the_scale_is_recovered_from_many_samples():
    rng = np.random.default_rng(0)
    points = np.array([np.zeros(5000), rng.normal(0, 4, 5000)])
    labels = (rng.random(5000) < probabilities(points, 0.5, DOUBT)[1]).astype(int)
    assert fit_scale(points, labels) == pytest.approx(0.5, abs=0.04)


def test_a_few_perfect_predictions_do_not_give_certainty():
    points = np.array([[9.0] * 5 + [0] * 5, [0.0] * 5 + [9] * 5])
    assert probabilities(points, fit_scale(points, np.repeat([0, 1], 5)), DOUBT).max() < 0.95


def test_a_small_class_needs_a_higher_accuracy_to_show_signal():
    assert beats_chance(0.65, np.array([50, 50]))
    assert not beats_chance(0.65, np.array([90, 10]))


def test_a_rare_class_is_not_ignored():
    values, labels = synthetic(per_class=100, shift=0.8)
    fitted = FuzzyRuleClassifier(random_state=0).fit(values[:112], labels[:112])
    unseen, truth = synthetic(per_class=100, shift=0.8, seed=1)
    assert recall_score(truth, fitted.predict(unseen), average=None).min() > 0.55
