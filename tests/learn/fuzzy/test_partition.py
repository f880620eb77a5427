import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generules.learn import FuzzyGeneSelector
from generules.learn.cohort.examples import Examples
from generules.learn.fuzzy.partition import (
    MAX_MARGIN,
    MIN_MARGIN,
    CutProblem,
    Partitions,
    centred_cuts,
    decode,
    evolve,
    held_out_gain,
    propose_cuts,
)
from generules.learn.rounding import round_like
from tests.support import synthetic

THREE_TERMS = Partitions(np.array([0]), np.array([[[1.0, 3.0], [5.0, 9.0]]]))


def problem(values, labels, cuts):
    """The classes lie 2 to either side of each cut."""
    weights = np.full(len(values), 1 / len(values))
    labels = np.array(labels)
    return CutProblem(
        np.array(values, float),
        np.array(cuts, float),
        np.add.outer(cuts, [-2.0, 2.0]),
        labels,
        int(labels.max()) + 1,
        weights,
        weights,
    )


def test_memberships_on_ramps_plateaus_and_missing():
    found = THREE_TERMS.memberships(np.array([[0, 2, 4, 6, 10, np.nan]]))[0].T
    assert found.tolist() == [
        [1, 0, 0],
        [0.5, 0.5, 0],
        [0, 1, 0],
        [0, 0.75, 0.25],
        [0, 0, 1],
        [0, 0, 0],
    ]


@given(st.floats(-100, 100))
def test_memberships_sum_to_one(value):
    assert THREE_TERMS.memberships(np.array([[value]])).sum() == pytest.approx(1)


def test_moments_skip_missing_values():
    matrix = np.array([[1.0], [3.0], [np.nan], [10.0], [14.0]])
    moments = Examples.of(matrix, np.array([0, 0, 0, 1, 1]), 2).moments()
    assert moments.means.ravel().tolist() == [2, 12]
    assert moments.spread[0] == pytest.approx(np.sqrt((2 + 8) / 2))


def test_trees_cut_between_separate_classes():
    values = np.array([[1.0] * 10 + [5.0] * 10])
    examples = Examples.of(values.T.copy(), np.repeat([0, 1], 10), 2)
    proposals = propose_cuts(values, examples, np.random.default_rng(0), None)
    assert 1 <= proposals.cut.min() <= proposals.cut.max() < 5
    assert proposals.gain == pytest.approx(np.log(2), abs=0.002)


def test_a_cut_moves_to_the_midpoint_of_the_means_beside_it():
    cuts = centred_cuts(np.array([[0.0, 4.0, 10.0]]), np.array([0, 0]), np.array([4.5, 11.0]))
    assert np.array_equal(cuts, [[np.nan, 7.0]], equal_nan=True)


def test_the_widest_gap_between_classes_always_has_a_cut():
    cuts = centred_cuts(np.array([[0.0, 4.0, 10.0]]), np.array([0]), np.array([1.0]))
    assert cuts.tolist() == [[2, 7]]


def test_decoding_narrows_ramps_that_would_overlap():
    two = problem([0], [0], cuts=[0, 5])
    assert decode(np.array([1.0, 0.5]), two).tolist() == [[-3, 2.5], [2.5, 7.5]]
    assert decode(np.array([1.0, -0.5]), two).tolist() == [[-3, 3]]
    assert len(decode(np.array([1.0, 1.0]), problem([0], [0], cuts=[0, 2]))) == 0


def test_fitness_is_the_information_about_held_out_classes():
    # Each term holds one sample of weight 1/2, and smoothing adds 1/8 to each class.
    gain = held_out_gain(np.array([[-1.0, 1.0]]), problem([-2, 2], [0, 1], cuts=[0]))
    assert gain == pytest.approx(np.log(2 * 0.625 / 0.75))


def test_evolution_keeps_the_useful_cut_and_narrows_its_ramp():
    ramps = evolve(problem([-2] * 10 + [2] * 10, [0] * 10 + [1] * 10, [0, 2]), 0)
    assert len(ramps) == 1
    assert ramps.mean() == pytest.approx(0)
    assert MIN_MARGIN <= ramps[0, 1] - 2 < (MIN_MARGIN + MAX_MARGIN) / 2


def test_three_clear_levels_get_three_terms():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 20)
    values = rng.normal(size=(60, 5))
    values[:, 2] += 8 * labels
    terms = FuzzyGeneSelector(random_state=0).fit(values, labels).partitions_[2]
    assert list(terms) == ["low", "medium", "high"]
    assert terms["low"][2:] == terms["medium"][:2]
    assert terms["medium"][2:] == terms["high"][:2]
    assert terms["medium"][1] <= terms["medium"][2]


def test_the_selector_shows_each_stage():
    selector = FuzzyGeneSelector(random_state=0).fit(*synthetic(n_genes=2000))
    assert len(selector.genes_) <= len(selector.ranking_) < 600
    assert set(selector.preselected_) == set(selector.ranking_) == set(selector.partitions_)
    assert set(selector.ranking_[:5]) <= {f"GENE{g}" for g in range(8)}
    assert np.all(np.diff(selector.importances_) <= 0)
    assert set(selector.get_feature_names_out()) == set(selector.genes_)


def test_rounding_follows_the_spread():
    rounded = round_like(np.array([7.1234, 7.1234, 1528.75]), np.array([1.5, 0.2, 900.0]))
    assert rounded.tolist() == [7.1, 7.12, 1530]
