import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import load
from generules.learn import DecisionTrunk
from generules.learn.trunks.growth import (
    original_level,
    polarization_score,
    robust_level,
    stability_table,
    stable_depth,
    t_scores,
)
from tests.support import shared, synthetic

VALUES = np.arange(1.0, 13)
LABELS = np.array([0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1])


def test_t_score_uses_population_variances():
    matrix = np.array([[0.0], [2.0], [4.0], [8.0]])
    score = t_scores(matrix, np.array([0, 0, 1, 1]), np.ones(4, bool), 0.0)
    assert score[0] == pytest.approx((6 - 2 + 1) / np.sqrt(1 + 4))


def test_polarization_adds_the_two_pure_runs():
    assert polarization_score(VALUES, LABELS) == 2 + 6
    assert polarization_score(VALUES, 1 - LABELS) == -8
    assert polarization_score(VALUES[:4], LABELS[:4]) == 0
    assert polarization_score(np.ones(4), np.array([0, 0, 1, 1])) == 0


def test_original_thresholds():
    # The low run ends before its quartile; the high run is capped at its own, between 10 and 11.
    assert original_level(VALUES, LABELS) == (0, 2.5, 10.5, (2.5 + 6.5) / 2, 2, 10)


def test_robust_thresholds():
    low_class, low, high, cut, start, stop = robust_level(VALUES, LABELS, np.array([1 / 5, 1 / 7]))
    assert (low_class, low, high, cut, start, stop) == (0, 2.5, 9.5, 6.5, 2, 9)


def test_one_outlier_inverts_only_the_original():
    values = np.array([[-1.0, *range(10), *range(20, 29)]]).T
    labels = [1] + [0] * 10 + [1] * 9
    assert DecisionTrunk(procedure="original").fit(values, labels).predict([[25]]) == [0]
    assert DecisionTrunk().fit(values, labels).predict([[25]]) == [1]


def test_a_robust_trunk_ends_when_the_markers_run_out():
    values, labels = synthetic()
    values = values.drop(columns=[f"GENE{g}" for g in range(2, 8)])
    assert set(DecisionTrunk().fit(values, labels).genes_) == {"GENE0", "GENE1"}
    assert len(DecisionTrunk(depth=3).fit(values, labels).genes_) == 3


def test_robust_thresholds_do_not_depend_on_the_order_of_tied_samples():
    values = np.array([[0.0] * 12 + [5.0] * 8]).T
    labels = np.array([0] * 10 + [1] * 10)
    forward, backward = (DecisionTrunk().fit(values[::s], labels[::s]).thresholds_ for s in (1, -1))
    assert forward == backward == [(2.5, 2.5)]


def test_depth_is_the_deepest_stable_level():
    folds = [np.array([1, 10 + k, 2, 20 + k, 3]) for k in range(7)]
    folds[0] = folds[0][:4]  # One fold stops early, which rules out level 5.
    table = stability_table(folds)
    assert [len(genes) for genes in table] == [1, 7, 1, 7]
    assert stable_depth(table) == 3
    assert stable_depth(table[1:2]) == 1


def test_an_uncertain_last_level_declines():
    trunk = DecisionTrunk(procedure="original", depth=1, uncertain=True).fit(
        VALUES[:, None], LABELS
    )
    assert trunk.thresholds_ == [(2.5, 10.5)]
    assert trunk.predict([[2.5], [5], [10.5]]).tolist() == [0, None, 1]


def test_polarization_picks_another_gene_than_t():
    labels = np.repeat([0, 1], 10)
    pure_but_skewed = np.array([*range(10), *range(10, 19), 1000.0])
    far_but_mixed = np.array([9.0] + [0] * 9 + [8] * 10) + np.arange(20) / 100
    values = np.column_stack([pure_but_skewed, far_but_mixed])
    genes = [
        DecisionTrunk(procedure="original", criterion=c, depth=1).fit(values, labels).genes_
        for c in ("t", "polarization")
    ]
    assert genes == [[1], [0]]


def test_one_trunk_per_class():
    trunk = DecisionTrunk().fit(*synthetic("ABC"))
    assert list(trunk.thresholds_) == ["A", "B", "C"]
    assert all(levels[-1][0] == levels[-1][1] for levels in trunk.thresholds_.values())
    assert set(trunk.stability_["class"]) == {"A", "B", "C"}
    assert all(sum(genes.values()) == 60 for genes in trunk.stability_["genes"])


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("colon", {"M63391": (150.79, 2910.865), "T57619": (1552.4475,) * 2}),
        ("leukemia", {"X95735_at": (1528.75,) * 2}),
        (
            "breast_er_vdx",
            {"ESR1": (7.64875, 13.215), "MOAP1": (9.28655, 11.2565), "GATA3": (8.71035,) * 2},
        ),
    ],
)
def test_the_authors_results(name, levels):
    shared(f"cohorts/{name}")
    values, labels = load(name)
    trunk = DecisionTrunk(procedure="original").fit(values, labels["label"])
    assert trunk.genes_ == list(levels)
    assert np.array(trunk.thresholds_) == pytest.approx(np.array(list(levels.values())))


def test_the_authors_result_on_their_own_example():
    values = pd.read_csv(shared("files/trunk_format/test_data.txt"), sep="\t", index_col=0).T
    labels = pd.read_csv(shared("files/trunk_format/test_supp.txt"), sep="\t")["TISSUE"]
    trunk = DecisionTrunk(procedure="original").fit(values.rename(columns=str), labels)
    assert trunk.genes_ == ["560", "678"]
    assert np.ravel(trunk.thresholds_) == pytest.approx(
        [-0.0851426, 1.0651330, 0.5169290, 0.5169290], abs=1e-7
    )
