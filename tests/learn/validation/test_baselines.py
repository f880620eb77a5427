import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from generules.learn.validation import baselines
from generules.learn.validation.baselines import Score, samples_to_show
from tests.support import synthetic


def test_the_baselines_are_fair():
    (known, labels), (new, truth) = (synthetic("ABC", shift=1, seed=seed) for seed in (0, 1))
    known, new = (own.to_numpy() - known.mean().to_numpy() for own in (known, new))
    labels, truth, scale = pd.factorize(labels)[0], pd.factorize(truth)[0], known.std(axis=0)
    plain = LogisticRegression(max_iter=1000).fit(known / scale, labels).predict(new / scale)
    assert (baselines.logistic(known, labels, new) == plain).mean() > 0.97
    assert (baselines.shrunken_centroids(known, labels, np.arange(60), new) == truth).mean() > 0.85
    assert (baselines.single_genes(known, labels, new) == truth).mean() > 0.55


def test_a_patients_copies_do_not_narrow_a_paired_interval():
    truth, ours, theirs = np.arange(100) % 2, np.arange(100) >= 10, np.arange(100) >= 20
    once, twice = (
        Score.beside(*(np.tile(own, n) for own in (theirs, ours, truth, np.arange(100))))
        for n in (1, 2)
    )
    assert (once.difference, once.reach) == pytest.approx((-0.1, 0.062), abs=0.001)
    assert (twice.reach, twice.accuracy) == (pytest.approx(once.reach), once.accuracy)


def test_the_samples_that_show_a_sensitivity():
    assert samples_to_show(1.0, 0.9) == 36
    assert samples_to_show(0.89, 0.9) is None
