"""The patients and batches of some samples, and the test for a signal that allows for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Ints
from generules.rules.format.validation import SIGNAL_Z, beats_chance


@dataclass(frozen=True)
class Sampling:
    patients: Ints
    batches: Sequence[Ints] = ()  # Each numbers one kind of batch, with -1 for an unknown one.

    def take(self, samples: Ints | Bools) -> Self:
        return type(self)(self.patients[samples], [batch[samples] for batch in self.batches])

    def shows_signal(self, truth: Ints, answers: Ints) -> bool:
        """Say whether the answers beat chance, both over all patients and within their batches."""
        return self.beats_chance(truth, answers) and all(
            self._beats_chance_within(batch, truth, answers) for batch in self.batches
        )

    def beats_chance(self, truth: Ints, answers: Ints) -> bool:
        shares = 1 / self._copies(truth)
        sizes, right = (np.bincount(truth, shares * hits) for hits in (1, answers == truth))
        return beats_chance((right[sizes > 0] / sizes[sizes > 0]).mean(), sizes[sizes > 0])

    def _copies(self, truth: Ints) -> Ints:
        """Count the samples that each sample's patient has in its class. They share one vote."""
        _, pair, sizes = np.unique(
            self.patients * (truth.max() + 1) + truth, return_inverse=True, return_counts=True
        )
        return sizes[pair]

    def _beats_chance_within(self, batch: Ints, truth: Ints, answers: Ints) -> bool:
        """In Mantel and Haenszel's test, chance is the answers shuffled inside each batch.

        A batch of one patient holds no comparison, so it joins the samples of no known batch.
        """
        names, sizes = np.unique(np.unique([batch, self.patients], axis=1)[0], return_counts=True)
        batch = np.where(np.isin(batch, names[sizes > 1]), batch, -1)
        copies, one_hot = self._copies(truth), np.eye(max(truth.max(), answers.max()) + 1)
        # Each class has the same weight, as in the balanced accuracy.
        classes = one_hot[truth] / np.bincount(truth, 1 / copies)[truth, None]
        excess = variance = 0.0
        for members in np.unique(batch)[:, None] == batch:
            votes = 1 / copies[members]
            actual, said = (
                np.sqrt(votes)[:, None] * (table - np.average(table, 0, votes))
                for table in (classes[members], one_hot[answers[members]])
            )
            excess += np.sum(actual * said)
            variance += np.sum((actual.T @ actual) * (said.T @ said)) / max(votes.sum() - 1, 1)
        return bool(excess > SIGNAL_Z * np.sqrt(variance + 1e-12))
