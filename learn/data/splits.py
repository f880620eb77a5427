"""The inner folds of a training set, on which sizes, probabilities and limits are fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from generules.learn.data.examples import Examples
from generules.learn.data.screening import Moments, class_moments
from generules.learn.validation.folds import stratified_folds
from generules.rules.arrays import Ints

N_FOLDS = 5  # More folds learn on more of the cohort, and each costs one more fit.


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
        cls, examples: Examples, patients: Ints | None, rng: np.random.Generator, n_jobs: int | None
    ) -> Self:
        """`patients` has one entry for each row of the examples' matrix."""
        seed, order = int(rng.integers(2**31)), np.argsort(examples.rows)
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
