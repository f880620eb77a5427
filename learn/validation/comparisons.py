"""Balanced accuracies of the same samples beside each other: by method, and by training size."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import betaincinv

from generules.learn.data.classes import MIN_CLASS
from generules.learn.data.cohort import Cohort, Recipe
from generules.learn.data.training_set import TrainingSet
from generules.learn.job import Job
from generules.learn.training import rules_on_fold
from generules.learn.validation.baselines import alternatives
from generules.learn.validation.cross_validation import FoldResult, HeldOut, on_folds
from generules.learn.validation.folds import Design, repeated_folds
from generules.rules.arrays import Bools, Ints
from generules.rules.evaluation.codes import REJECTED
from generules.rules.format.validation import Estimate

SHARES, MOST_FOLDS = (0.3, 0.6), 10  # of the training samples. Each more costs a repeat's time.
MOST_NEEDED = 5000


@dataclass(frozen=True)
class Score:
    """A balanced accuracy, and its difference from that of the rules on all training samples."""

    right: int
    of: int
    accuracy: Estimate
    difference: float
    reach: float  # half of the difference's 95% interval

    @classmethod
    def beside(
        cls, right: Bools, rules_right: Bools, truth: Ints, patients: Ints, repeats: int
    ) -> Self:
        """A patient's samples, in all repeats, are one observation."""
        sizes = np.bincount(truth)
        weights = 1 / sizes[truth] / np.count_nonzero(sizes)

        def mean_and_reach(hits: np.ndarray) -> tuple[float, float]:
            residuals = hits - (np.bincount(truth, hits) / np.maximum(sizes, 1))[truth]
            # As if one more sample had gone the other way, so that no interval is empty.
            variance = (np.bincount(patients, weights * residuals) ** 2).sum()
            return float(weights @ hits), 1.96 * np.sqrt(variance + (repeats * weights.max()) ** 2)

        value, reach = mean_and_reach(right.astype(float))
        low, value, high = np.clip([value - reach, value, value + reach], 0, 1)
        counts = int(right.sum()) // repeats, len(right) // repeats
        gap = mean_and_reach(right.astype(float) - rules_right)
        return cls(*counts, Estimate(value=value, low=low, high=high), *gap)


def with_alternatives(recipe: Recipe, training: TrainingSet, held_out: Ints) -> FoldResult:
    result = rules_on_fold(recipe, training, held_out)
    return replace(result, others={**result.others, **alternatives(training, held_out)})


def by_method(held_out: HeldOut, cohort: Cohort, repeats: int) -> dict[str, Score]:
    """Samples that the rules rejected are left out for every method."""
    found = held_out.predictions
    if not (kept := found.status != REJECTED).any():
        return {}
    how = found.right[kept], found.truth[kept], _patients(cohort)[held_out.rows[kept]], repeats
    answers = {"The rules that make the call": found.leader, **held_out.others}
    return {name: Score.beside((own == found.truth)[kept], *how) for name, own in answers.items()}


def learning_curve(job: Job, design: Design, held_out: HeldOut) -> dict[int, Score]:
    """By the mean number of training samples. Every size is scored on the same samples."""
    cohort, folds = job.cohort, design.folds[: len(design.folds) // design.repeats]
    rows = np.concatenate([held for _, held in folds])
    shares, right = list(SHARES), held_out.predictions.right[: len(rows)]
    if len(folds) > MOST_FOLDS:
        folds, shares = repeated_folds(cohort, 5, 1, job.seed).folds, [*shares, 1.0]
        rows = np.concatenate([held for _, held in folds])
    smaller = [(_part(cohort, own, s, job.seed), held) for s in shares for own, held in folds]
    results = on_folds(
        job, "Drawing the learning curve", partial(rules_on_fold, job.recipe), smaller
    )
    hits = np.concatenate([result.predictions.right for result in results]).reshape(len(shares), -1)
    sizes = np.reshape([len(own) for own, _ in smaller], (len(shares), -1)).mean(axis=1)
    by_size = dict(zip(sizes.round().astype(int).tolist(), hits, strict=True))
    right = hits[-1] if shares[-1] == 1 else right
    by_size[round(np.mean([len(own) for own, _ in folds]))] = right
    how = right, cohort.labels[rows], _patients(cohort)[rows], 1
    return {size: Score.beside(own, *how) for size, own in by_size.items()}


def samples_to_show(sensitivity: float, wanted: float) -> int | None:
    """The fewest whose exact 95% interval lies above `wanted`, if `sensitivity` are right."""
    n = np.arange(1, MOST_NEEDED + 1)
    right = np.maximum(np.floor(sensitivity * n + 1e-9), 1e-9)
    enough = betaincinv(right, n - right + 1, 0.025) >= wanted
    return int(n[enough][0]) if enough.any() else None


def _patients(cohort: Cohort) -> Ints:
    return np.arange(len(cohort.labels)) if cohort.patients is None else cohort.patients


def _part(cohort: Cohort, rows: Ints, share: float, seed: int) -> Ints:
    """A share of each class's patients. A smaller share lies within a larger one."""
    patients, rng, chosen = _patients(cohort)[rows], np.random.default_rng(seed), []
    for c in range(len(cohort.classes)):
        own = rng.permutation(np.unique(patients[cohort.labels[rows] == c]))
        chosen.append(own[: max(round(share * len(own)), MIN_CLASS)])
    return rows[np.isin(patients, np.concatenate(chosen))]
