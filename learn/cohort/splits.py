"""Folds that keep each patient on one side, and the inner folds of a training set."""

from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import check_random_state

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.examples import Examples, Moments, class_moments
from generules.learn.cohort.labels import patients_per_class
from generules.learn.cohort.patients import any_repeated, number_patients, sharing
from generules.rules.arrays import Ints

Fold = tuple[Ints, Ints]  # These are the positions to train on, and those that are held out.
RandomState = int | np.random.RandomState | None

INNER_FOLDS = 5  # More folds learn on more of the cohort, and each costs one more fit.
FEWEST_STUDIES = 3  # With two, a fold by study would learn from one, and see no others agree.


def stratified_folds(labels: Ints, patients: Ints, n_folds: int, seed: int) -> list[Fold]:
    """Return up to `n_folds` folds: fewer if a class is small, none if one has a single member."""
    smallest = int(patients_per_class(labels, patients)[labels].min())
    if smallest < 2:
        return []
    kind = StratifiedGroupKFold if (grouped := any_repeated(patients)) else StratifiedKFold
    splitter = kind(min(n_folds, smallest), shuffle=True, random_state=seed)
    folds = splitter.split(labels, labels, patients if grouped else None)
    return [(train, held_out) for train, held_out in folds if len(held_out)]


def kept_together(labels: Ints, patients: Ints, studies: Ints) -> Ints:
    """Inner folds keep each study whole if every class has enough, and otherwise each patient.

    Two studies that share a patient count as one.
    """
    groups = number_patients(len(labels), sharing(studies) + sharing(patients))
    return groups if patients_per_class(labels, groups).min() >= FEWEST_STUDIES else patients


class Split(NamedTuple):
    train: Examples
    moments: Moments  # They are those of `train`.
    held_out: Examples
    seed: int


class Splits:
    """A `whole` training set, and its inner `folds`. There are none if a class has one member."""

    def __init__(self, training: TrainingSet, seed: RandomState, n_jobs: int | None) -> None:
        cohort, rows, examples = training.cohort, training.rows, training.examples
        first, order = first_seed(seed), np.argsort(examples.rows)
        groups = kept_together(cohort.labels[rows], cohort.patients[rows], cohort.studies[rows])
        # Classes and groups are numbered in the order of the rows, so that no name can matter.
        labels, groups = pd.factorize(cohort.labels[rows])[0], pd.factorize(groups)[0]
        parts = [(order, order[:0])] + [
            (order[train], order[held_out])
            for train, held_out in stratified_folds(labels, groups, INNER_FOLDS, first)
            if len(np.unique(labels[train])) == examples.n_classes
        ]
        trains = [examples.take(train) for train, _ in parts]
        tests = [examples.take(held_out) for _, held_out in parts]
        moments = class_moments(trains, n_jobs)
        self.whole, *self.folds = map(Split, trains, moments, tests, count(first))
        # These describe the held-out examples, fold after fold.
        held_out = rows[np.concatenate([test.rows for test in tests])]
        self.labels, self.sampling = cohort.labels[held_out], cohort.sampling(held_out)


def first_seed(random_state: RandomState) -> int:
    """Return the seed of the whole training set. Its inner folds have the next ones."""
    return int(generator(random_state).integers(2**31))


def generator(random_state: RandomState) -> np.random.Generator:
    """Turn a scikit-learn `random_state` into a generator."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
