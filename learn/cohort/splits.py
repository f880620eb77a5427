"""Folds that keep each patient on one side, and the inner folds of a training set."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import check_random_state

from generules.learn.cohort.examples import Examples
from generules.learn.cohort.patients import number_patients, sharing
from generules.learn.cohort.screening import Moments, class_moments
from generules.rules.arrays import Ints

Fold = tuple[Ints, Ints]  # the positions to train on, and those held out

N_FOLDS = 5  # More folds learn on more of the cohort, and each costs one more fit.

FEWEST_STUDIES = 3  # With two, a fold by study would learn from one, and see no others agree.

RandomState = int | np.random.RandomState | None


def stratified_folds(labels: Ints, patients: Ints | None, n_folds: int, seed: int) -> list[Fold]:
    """Return up to `n_folds` folds: fewer if a class is small, none if one has a single member."""
    units = np.arange(len(labels)) if patients is None else patients
    smallest = min(len(np.unique(units[labels == c])) for c in np.unique(labels))
    if smallest < 2:
        return []
    grouped = len(np.unique(units)) < len(units)
    splitter = (StratifiedGroupKFold if grouped else StratifiedKFold)(
        min(n_folds, smallest), shuffle=True, random_state=seed
    )
    folds = splitter.split(labels, labels, units if grouped else None)
    return [(train, held_out) for train, held_out in folds if len(held_out)]


def kept_together(labels: Ints, patients: Ints | None, studies: Ints | None) -> Ints | None:
    """The groups that inner folds keep whole: studies if each class has enough, or else patients.

    Two studies that share a patient count as one.
    """
    if studies is None:
        return patients
    groups = number_patients(
        len(labels), sharing(studies) + sharing([] if patients is None else patients)
    )
    if groups is None or min(len(set(groups[labels == c])) for c in set(labels)) < FEWEST_STUDIES:
        return patients
    return groups


@dataclass(frozen=True)
class Split:
    train: Examples
    moments: Moments  # of those
    held_out: Examples
    seed: int


@dataclass(frozen=True)
class Splits:
    whole: Split  # which holds nothing out
    folds: list[Split]  # none if a class has a single member

    @classmethod
    def of(
        cls,
        examples: Examples,
        patients: Ints | None,
        random_state: RandomState,
        n_jobs: int | None,
    ) -> Self:
        """`patients` has one entry for each row of the examples' matrix."""
        seed, order = first_seed(random_state), np.argsort(examples.rows)
        # In the order of the rows, and numbered as they come, no name can matter.
        labels = pd.factorize(examples.labels[order])[0]
        patients = None if patients is None else pd.factorize(patients)[0]
        parts = [(order, order[:0])] + [
            (order[train], order[held_out])
            for train, held_out in stratified_folds(labels, patients, N_FOLDS, seed)
            if len(np.unique(labels[train])) == examples.n_classes
        ]
        trains = [examples.take(train) for train, _ in parts]
        whole, *folds = (
            Split(trains[k], moments, examples.take(parts[k][1]), seed + k)
            for k, moments in enumerate(class_moments(trains, n_jobs))
        )
        return cls(whole, folds)

    @property
    def labels(self) -> Ints:
        """Of the held-out examples, fold after fold."""
        return np.concatenate([split.held_out.labels for split in (self.whole, *self.folds)])


def first_seed(random_state: RandomState) -> int:
    """The seed of the whole training set. Its inner folds have the next ones."""
    return int(generator(random_state).integers(2**31))


def generator(random_state: RandomState) -> np.random.Generator:
    """Turn a scikit-learn `random_state` into a generator."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
