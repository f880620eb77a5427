from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from generules.learn.cohort.cohort import Cohort
from generules.learn.cohort.patients import Sampling
from generules.learn.listener import Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.training import validated
from generules.learn.validation.cross_validation import given_split, leave_one_out, repeated_folds
from generules.learn.validation.metrics import Predictions, proportion, summarise
from tests.support import synthetic


def cohort_of(values, labels, patients=None):
    matrix, truth = np.ascontiguousarray(values), (np.asarray(labels) == "B").astype(int)
    genes = [f"g{g}" for g in range(matrix.shape[1])]
    patients = np.arange(len(truth)) if patients is None else patients
    return Cohort(matrix, genes, truth, ["A", "B"], np.arange(len(genes)), patients, 0 * truth)


def test_repeated_samples_of_a_patient_do_not_leak():
    values, labels = synthetic(n_genes=300, shift=0, per_class=15)
    twice = np.repeat(np.arange(30), 3)
    accuracy = {}
    for name, patients in {"by sample": None, "by patient": twice}.items():
        cohort = cohort_of(values.iloc[twice], labels.iloc[twice], patients)
        run = TrainingRun.on(cohort, Parameters(jobs=1), Listener(), None)
        accuracy[name] = validated(run, repeated_folds(cohort, 5, 1), "forest").metrics.accuracy
    assert accuracy["by patient"] < 0.75 < 0.9 < accuracy["by sample"]


def test_folds_by_patient_share_out_a_small_class():
    patients = np.array([*range(30), 29])
    cohort = cohort_of(np.zeros((31, 1)), list("B" * 5 + "A" * 26), patients)
    folds = repeated_folds(cohort, n_folds=5, repeats=10).folds
    assert [cohort.labels[held].sum() for _, held in folds] == [1] * 50


def test_leave_one_out_holds_out_whole_patients():
    cohort = cohort_of(np.zeros((8, 1)), list("AAAABBBB"), np.repeat(np.arange(4), 2))
    assert [held.tolist() for _, held in leave_one_out(cohort).folds] == [
        [0, 1],
        [2, 3],
        [4, 5],
        [6, 7],
    ]


def test_a_split_may_not_part_a_patients_samples():
    cohort = cohort_of(np.zeros((8, 1)), list("AAAABBBB"), np.repeat(np.arange(4), 2))
    with pytest.raises(ValueError, match="both sides"):
        given_split(replace(cohort, marked_train=np.arange(8) % 2 == 0))


def test_metrics_of_a_small_case():
    second = np.array([0.1, 0.2, 0.65, 0.45, 0.9, 0.9])
    found = Predictions(
        truth=np.array([0, 0, 0, 1, 1, 1]),
        leader=(second > 0.5).astype(int),
        probabilities=np.column_stack([1 - second, second]),
        status=np.array([0, 0, 1, 1, 0, 2]),
        candidates=np.zeros((6, 2), bool),
        codes=np.zeros(6, int),
    )
    metrics = summarise(found, Sampling(np.arange(6)), ["A", "B"], "a test")
    assert (metrics.accuracy, metrics.balanced_accuracy) == pytest.approx((3 / 5, 7 / 12))
    assert metrics.confusion == {"A": {"A": 2, "B": 1}, "B": {"A": 1, "B": 1}}  # One is rejected.
    assert metrics.auc == pytest.approx(5 / 6)
    assert (metrics.called.count, metrics.right_when_called.value, metrics.rejected) == (3, 1, 1)
    assert metrics.calibration_error == pytest.approx((0.55 + 0.65 + 0.2 + 2 * 0.1) / 5)
    assert (metrics.classes["B"].sensitivity.count, metrics.classes["B"].calls.of) == (1, 1)


def test_intervals_are_exact_and_a_patients_copies_do_not_narrow_them():
    hits, patients = np.arange(20) < 17, np.arange(20)
    exact = binomtest(17, 20).proportion_ci()
    for copies in (1, 3):
        share = proportion(np.tile(hits, copies), np.tile(patients, copies))
        assert (share.count, share.of) == (17 * copies, 20 * copies)
        assert (share.low, share.high) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("repeats", [1, 2, 3, 50])
def test_one_result_for_each_sample_keeps_the_means_over_the_repeats(repeats):
    rows = np.tile(np.arange(60), repeats)
    status = (np.random.default_rng(0).random(len(rows)) < rows / 60).astype(int)
    found = Predictions(rows % 2, rows % 2, None, status, None, None)
    counted = found.one_each(rows)
    assert rows[counted].tolist() == list(range(60))
    assert status[counted].sum() == pytest.approx(status.sum() / repeats, abs=1)
