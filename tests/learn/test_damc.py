import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generules.learn import DamcClassifier
from generules.learn.cohort.examples import Examples
from generules.learn.damc.divide import fscores
from generules.rules.evaluation.damc import Support
from tests.support import synthetic


def fscore_by_definition(values, labels, k):
    right = 0.0
    for i in range(len(values)):
        distance, others = np.delete(np.abs(values - values[i]), i), np.delete(labels, i)
        radius = np.sort(distance)[k - 1]
        inside, edge = distance < radius, distance == radius
        votes = np.bincount(others, inside + edge * (k - inside.sum()) / edge.sum(), minlength=3)
        lead = votes[labels[i]] - np.delete(votes, labels[i]).max()
        right += 0.5 if abs(lead) < 1e-9 else lead > 0
    return right / len(values)


def test_fscore_leaves_each_sample_out():
    # With one neighbour, only the two samples at 10 and 11 mislead each other.
    values = np.array([[1.0, 2, 10, 11, 20, 21]]).T.copy()
    scores = fscores(Examples.of(values, np.array([0, 0, 0, 1, 1, 1]), 2), k=1)
    assert scores.ravel() == pytest.approx([4 / 6] * 3, abs=1e-4)


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2)), min_size=7, max_size=25),
    st.integers(1, 5),
)
def test_fscore_equals_its_definition_with_ties(samples, k):
    values, labels = np.array(samples).T
    scores = fscores(Examples.of(values[:, None].astype(float), labels.copy(), 3), k).ravel()
    wanted = [fscore_by_definition(values, (labels == c).astype(int), k) for c in range(3)]
    assert scores == pytest.approx([*wanted, fscore_by_definition(values, labels, k)], abs=1e-4)


def test_a_constant_gene_in_a_file_sorted_by_class_is_not_chosen():
    values, labels = synthetic()
    values.insert(0, "floored", 20.0)
    assert "floored" not in DamcClassifier().fit(values, labels).genes_


def test_each_class_has_its_own_genes_and_support():
    values, labels = synthetic("ABC", shift=4)
    damc = DamcClassifier(n_genes=4).fit(values, labels)
    assert set(damc.class_genes_["C"]) == {"GENE8", "GENE9", "GENE10", "GENE11"}
    assert damc.support(values[-1:]).tolist() == [[0, 0, 5]]


def test_tied_neighbours_share_their_places():
    damc = DamcClassifier(n_neighbors=3).fit([[0.0], [1], [1], [1], [1]], [0, 0, 1, 1, 1])
    assert damc.support([[0.0]]).tolist() == [[1 + 2 * 1 / 4, 2 * 3 / 4]]


def test_only_a_tie_goes_to_the_whole_set():
    support = Support(
        by_class=np.array([[3.0, 3, 1], [4, 3, 1]]),
        whole=np.array([[0.0, 1, 4], [0, 5, 0]]),
        neighbours=5,
    )
    assert support.answer.tolist() == [1, 0]
