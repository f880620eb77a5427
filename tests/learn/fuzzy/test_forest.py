import numpy as np
import pandas as pd
import pytest

from generules.learn import FuzzyRandomForest
from generules.learn.fuzzy.forest import Ensemble, Trees, grow_trees, information_gain
from generules.learn.fuzzy.frf_fs import gains_by_class, imp_frf, owa_rank, wrapper_method
from generules.learn.fuzzy.imprecise import class_shares, similarity
from generules.learn.fuzzy.partition import Partitions
from tests.support import synthetic

RAMP = Partitions(np.array([0]), np.array([[[2.0, 4.0], [np.nan, np.nan]]]))


def entropy(*shares):
    return -sum(share * np.log(share) for share in shares)


def stumps(leaves, accuracy):
    """Trees that split once on gene 0, with the given class shares in their two leaves."""
    trees = Trees.empty(np.arange(len(leaves)), 2)
    trees.gene[:, 0], trees.first_child[:, 0], trees.size[:] = 0, 1, 3
    trees.share[:, 1:3], trees.classes[:, 1:3] = [0.25, 0.75], leaves
    return Ensemble(trees, np.array([2]), np.array(accuracy), np.zeros((len(leaves), 1), bool))


def test_information_gain_counts_by_membership():
    terms = RAMP.memberships(np.array([[2.0, 3.0, 3.0, 4.0]]))[0]
    gain = information_gain(np.full(4, 0.25), terms, 2, np.array([0, 2, 4]), np.zeros(2))
    assert gain == pytest.approx(np.log(2) - entropy(0.75, 0.25))


def test_a_missing_value_descends_by_the_childrens_weights_in_training():
    memberships = RAMP.memberships(np.array([[0.0, np.nan, 9.0, 9.0, 9.0]]))
    trees = Trees.empty(np.zeros(1, int), 2)
    grow_trees(trees, memberships, np.array([2]), np.array([0, 2, 5]), np.full((1, 5), 0.2), 0.04)
    assert trees.size[0] == 3  # The gene is not used a second time.
    assert trees.share[0, 1:3] == pytest.approx([0.25, 0.75])
    assert trees.classes[0, 2] == pytest.approx([0.75 / 3.75, 3 / 3.75])


@pytest.mark.parametrize(
    ("strategy", "weighting", "first_class"),
    [
        ("leaves", "none", (1.0 + 0.6) / 4),
        ("leaves", "leaf", (0.75 + 0.35) / 2),
        ("leaves", "tree", (0.9 * 1.0 + 0.6 * 0.6) / 3),
        ("leaves", "both", (0.9 * 0.75 + 0.6 * 0.35) / 1.5),
        ("trees", "none", 0.5 / 2),
        ("trees", "leaf", 1 / 2),
        ("trees", "tree", 0.9 * 0.5 / 1.5),
        ("trees", "both", 0.9 / 1.5),
    ],
)
def test_combining_votes(strategy, weighting, first_class):
    forest = stumps([[[1, 0], [0, 1]], [[0.4, 0.6], [0.2, 0.8]]], [0.9, 0.6])
    three_quarters_low = RAMP.memberships(np.array([[2.5]]))
    assert forest.support(three_quarters_low, strategy, weighting)[0, 0] == pytest.approx(
        first_class
    )


def test_a_missing_value_descends_by_the_training_shares_in_prediction():
    support = stumps([[[1, 0], [0, 1]]], [1.0]).support(
        RAMP.memberships(np.array([[np.nan]])), "leaves", "leaf"
    )
    assert support[0] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("value", "low"),
    [
        ((0, 0, 4, 4), 3 / 4),  # an interval: areas 3 and 1
        ((2, 3, 3, 4), 1 / 2),  # a triangle on the middle of the ramp
        ((0, 2, 2, 4), 2 / 2.5),  # all of its area 2 under "low", and 1/2 under "high"
        ((2.5, 2.5, 2.5, 2.5), 3 / 4),  # a single number
        ((2, 4, np.inf, np.inf), 0),  # the term "high" itself
    ],
)
def test_similarity_is_the_shared_area(value, low):
    assert similarity(value, RAMP, 0) == pytest.approx([low, 1 - low, 0], abs=1e-4)


def test_every_kind_of_value_in_training_and_prediction():
    values, labels = synthetic(n_genes=10)
    spellings = [
        lambda x: x,
        lambda x: (x - 0.3, x + 0.3),
        lambda x: pd.Interval(x - 0.3, x + 0.3),
        lambda x: (x - 0.5, x, x + 0.5),
        lambda x: (x - 0.5, x - 0.1, x + 0.1, x + 0.5),
        lambda x: None,
    ]
    rng = np.random.default_rng(0)
    imprecise = values.map(lambda x: spellings[rng.integers(6)](x))
    unsure = [{"A", "B"}, {"A": 3, "B": 1}, *labels[2:]]
    forest = FuzzyRandomForest(50, random_state=0).fit(imprecise, unsure)
    assert forest.score(*synthetic(n_genes=10, seed=1)) > 0.95
    assert forest.score(imprecise, unsure) > 0.95
    anything = pd.DataFrame([[(0, 20)] * 10], columns=values.columns)
    assert forest.predict_sets(anything, margin=0.9) == [{"A", "B"}]
    assert forest.predict_sets(values[-1:]) == [{"B"}]


def test_a_set_valued_class_shares_the_samples_weight():
    assert class_shares(["A", {"A", "B"}, {"A": 3, "B": 1}]) == [
        {"A": 1},
        {"A": 0.5, "B": 0.5},
        {"A": 0.75, "B": 0.25},
    ]
    values = [[0.0]] * 20 + [[9.0]] * 20
    forest = FuzzyRandomForest(200, random_state=0).fit(
        values, [{"A": 3, "B": 1}] * 20 + [{"A": 1, "B": 3}] * 20
    )
    assert 0.65 < forest.predict_proba([[-50.0]])[0, 0] < 0.76


def test_a_backward_interval_is_refused():
    with pytest.raises(ValueError, match="ascending"):
        FuzzyRandomForest().fit([[(2, 1)], [3.0]], [0, 1])


def test_out_of_bag_accuracy_is_not_the_training_accuracy():
    noise, labels = synthetic(n_genes=8, shift=0)
    forest = FuzzyRandomForest(random_state=0).fit(noise, labels)
    assert forest.oob_score_ < forest.score(noise, labels) - 0.05
    assert FuzzyRandomForest(random_state=0).fit(*synthetic()).oob_score_ > 0.95


def test_importance_falls_with_depth_and_with_the_trees_accuracy():
    trees = Trees.empty(np.zeros(1, int), 2)
    trees.gene[0, :3], trees.depth[0, :3] = [2, 0, 0], [0, 1, 1]
    forest = Ensemble(trees, np.full(3, 2), np.array([0.8]), np.zeros((1, 1), bool))
    assert imp_frf(forest, np.array([0.4, 0.1, 0.3]))[0] == pytest.approx([0.8 * 0.3 / 0.4, 0, 0.8])


def test_a_splits_gain_is_shared_among_the_classes_that_it_moves():
    trees = Trees.empty(np.zeros(1, int), 3)
    trees.gene[0, 0], trees.first_child[0, 0], trees.share[0, 1:3] = 0, 1, 0.5
    trees.classes[0, :3] = [0.25, 0.25, 0.5], [0.5, 0, 0.5], [0, 0.5, 0.5]
    forest = Ensemble(trees, np.array([2]), np.ones(1), np.zeros((1, 1), bool))
    assert gains_by_class(forest)[:, 0] == pytest.approx([np.log(2) / 4] * 2 + [0], abs=1e-9)


def test_owa_weighs_each_trees_genes_by_their_place():
    rank = owa_rank(np.array([[0.9, 0.6, 0.3], [0.0, 0.8, 0.4]]))
    assert rank == pytest.approx([0.9, 0.6 / 2 + 0.8, 0.3 / 3 + 0.4 / 2])


def test_the_wrapper_runs_both_phases():
    errors = {
        (0,): 10, (0, 1): 7,  # joins the base, and 7 becomes the error to beat
        (0, 1, 2): 8.5,  # better than 10, but too much worse than 7: dropped
        (0, 1, 3): 7, (0, 1, 4): 7.2,  # complementary
        (0, 1, 3, 4): 4,  # and useful together
    }  # fmt: skip
    assert wrapper_method(5, lambda genes: errors[tuple(genes)], 9) == [0, 1, 3, 4]
    assert wrapper_method(5, lambda genes: errors[tuple(genes)], 3) == [0, 1]
