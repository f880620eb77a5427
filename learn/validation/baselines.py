"""The rules beside simpler methods, and beside themselves with fewer samples, on the same folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from scipy.special import betaincinv
from sklearn.linear_model import LogisticRegression

from generules.learn.cohort.cohort import Cohort, TrainingSet
from generules.learn.cohort.examples import Examples
from generules.learn.cohort.labels import MIN_CLASS
from generules.learn.cohort.splits import stratified_folds
from generules.learn.damc.divide import divide
from generules.learn.run import TrainingRun
from generules.learn.validation.cross_validation import (
    FoldResult,
    HeldOut,
    OnFold,
    Scheme,
    on_folds,
    repeated_folds,
)
from generules.learn.validation.metrics import proportion
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.damc import Neighbours
from generules.rules.format.validation import Estimate, balanced_estimate

SINGLE_GENE, CENTROIDS, LOGISTIC = BASELINES = (
    "The best single gene for each class",
    "Nearest shrunken centroids",
    "Logistic regression on all genes",
)
SHRINKAGES = np.linspace(0, 0.9, 10)  # These are shares of the shrinkage that would leave no gene.
SHARES = 0.3, 0.6  # The learning curve trains on these shares. Each costs the time of one repeat.
MOST_FOLDS = 10  # A scheme with more would be slow, so the learning curve draws its own.
MOST_NEEDED = 5000  # A sensitivity that takes more samples to show is out of reach.

Key = TypeVar("Key")


def with_alternatives(on_fold: OnFold, training: TrainingSet, held_out: Ints) -> FoldResult:
    """Add each other method's classes for the held-out rows to a fold's result."""
    result, rows = on_fold(training, held_out), training.rows
    labels, patients = training.cohort.labels[rows], training.cohort.patients[rows]
    known, new = (training.to_unit(each, training.columns) for each in (rows, held_out))
    damc, columns = divide(Examples.of(known, labels, len(training.names.classes)), training.names)
    answers = {"DAMC-MC": Neighbours(damc).support(new[:, columns]).answer}
    centre = np.nansum(known, axis=0) / np.maximum(np.isfinite(known).sum(axis=0), 1)
    known, new = (np.nan_to_num(values - centre) for values in (known, new))
    answers[SINGLE_GENE] = single_genes(known, labels, new)
    answers[CENTROIDS] = shrunken_centroids(known, labels, patients, new)
    answers[LOGISTIC] = logistic(known, labels, new)
    return replace(result, others={**result.others, **answers})


def single_genes(known: Floats, labels: Ints, new: Floats) -> Ints:
    """Take each class's gene of highest t-score against the rest, and fit a regression to them."""
    means, spread = _class_means(known, labels)
    scores = np.abs(means - means.mean(axis=0)) / spread
    best = scores.argmax(axis=1)
    genes = np.unique(best if len(means) > 2 else best[:1])  # Two classes share their best gene.
    return logistic(known[:, genes], labels, new[:, genes])


def shrunken_centroids(known: Floats, labels: Ints, patients: Ints, new: Floats) -> Ints:
    """Follow Tibshirani et al. (2002). Inner folds choose the most shrinkage of least error."""
    right = np.zeros(len(SHRINKAGES))
    for rows, held in stratified_folds(labels, patients, 3, 0):
        if len(np.unique(labels[rows])) == labels.max() + 1:
            hits = _nearest_centroids(known[rows], labels[rows], known[held]) == labels[held]
            right += hits @ (1 / np.bincount(labels)[labels[held]])
    best = np.flatnonzero(right >= right.max() - 1e-9)[-1] if right.any() else 0
    return _nearest_centroids(known, labels, new)[best]


def logistic(known: Floats, labels: Ints, new: Floats) -> Ints:
    """Fit with a ridge on standardised genes, in the span of the samples, which loses nothing."""
    scale = known.std(axis=0) + 1e-9
    known, new = known / scale, new / scale
    values, vectors = np.linalg.eigh(known @ known.T)
    kept = values >= 1e-9 * values.max()
    back = vectors[:, kept] / np.sqrt(np.maximum(values[kept], 1e-12))
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    return model.fit(back * values[kept], labels).predict(new @ known.T @ back)


def _class_means(values: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Also return each gene's spread within the classes, damped by the median spread."""
    members = np.eye(labels.max() + 1)[labels]
    means = (members / members.sum(axis=0)).T @ values
    spread = np.sqrt(((values - means[labels]) ** 2).mean(axis=0))
    return means, spread + np.median(spread) + 1e-9


def _nearest_centroids(known: Floats, labels: Ints, new: Floats) -> Ints:
    """Return each new sample's class at each shrinkage: (shrinkages, samples)."""
    (means, spread), centre = _class_means(known, labels), known.mean(axis=0)
    errors = np.sqrt(1 / np.bincount(labels) - 1 / len(labels))[:, None]
    scores, new = (means - centre) / spread / errors, (new - centre) / spread
    answers = []
    for shrinkage in SHRINKAGES * np.abs(scores).max():
        centroids = errors * np.sign(scores) * np.maximum(np.abs(scores) - shrinkage, 0)
        answers.append((2 * new @ centroids.T - (centroids**2).sum(axis=1)).argmax(axis=1))
    return np.array(answers)


@dataclass(frozen=True)
class Score:
    """A balanced accuracy, and its difference from that of the rules on all training samples."""

    right: int
    of: int
    accuracy: Estimate
    difference: float
    reach: float  # This is half the width of the difference's 95% interval.

    @classmethod
    def beside(cls, right: Bools, rules_right: Bools, truth: Ints, patients: Ints) -> Self:
        """A patient's samples are one observation."""
        sizes, gains = np.bincount(truth), right.astype(float) - rules_right
        weights = 1 / sizes[truth] / np.count_nonzero(sizes)
        residuals = gains - (np.bincount(truth, gains) / np.maximum(sizes, 1))[truth]
        variance = (np.bincount(patients, weights * residuals) ** 2).sum()
        # Count as if one more patient had gone the other way, so that no interval is empty.
        reach = 1.96 * np.sqrt(variance + np.bincount(patients, weights).max() ** 2)
        recalls = [proportion(right[truth == c], patients[truth == c]) for c in np.unique(truth)]
        accuracy = balanced_estimate(recalls)
        return cls(int(right.sum()), len(right), accuracy, float(weights @ gains), reach)


def by_method(held_out: HeldOut, cohort: Cohort) -> dict[str, Score]:
    answers = {"The rules that make the call": held_out.predictions.leader, **held_out.others}
    return _scores(answers, held_out, cohort)


def _scores(answers: Mapping[Key, Ints], held_out: HeldOut, cohort: Cohort) -> dict[Key, Score]:
    """Samples that the rules rejected are left out of every score."""
    kept = held_out.predictions.status != REJECTED
    rules, patients = held_out.predictions.take(kept), cohort.patients[held_out.rows[kept]]
    return {
        key: Score.beside(leaders[kept] == rules.truth, rules.right, rules.truth, patients)
        for key, leaders in answers.items()
        if kept.any()
    }


def learning_curve(
    run: TrainingRun, scheme: Scheme, on_fold: OnFold, held_out: HeldOut
) -> dict[int, Score]:
    """Score the rules by their number of training samples, up to that of the validation itself."""
    cohort, folds = run.cohort, scheme.folds[: len(scheme.folds) // scheme.repeats]
    largest = round(np.mean([len(trained) for trained, _ in folds]))
    if len(folds) > MOST_FOLDS:
        folds = repeated_folds(cohort, 5, 1, run.parameters.seed).folds
    smaller = [
        (_part(cohort, trained, share, run.parameters.seed), held)
        for share in SHARES
        for trained, held in folds
    ]
    results = on_folds(run, "Drawing the learning curve", on_fold, smaller)
    leaders = np.concatenate([r.predictions.leader for r in results]).reshape(len(SHARES), -1)
    order = np.argsort(np.concatenate([held for _, held in folds]))
    sizes = np.reshape([len(trained) for trained, _ in smaller], (len(SHARES), -1)).mean(axis=1)
    by_size = dict(zip(sizes.round().astype(int).tolist(), leaders[:, order], strict=True))
    return _scores(by_size | {largest: held_out.predictions.leader}, held_out, cohort)


def samples_to_show(sensitivity: float, wanted: float) -> int | None:
    """Return the fewest samples whose exact 95% interval would lie above `wanted`."""
    n = np.arange(1, MOST_NEEDED + 1)
    right = np.maximum(np.floor(sensitivity * n + 1e-9), 1e-9)
    enough = betaincinv(right, n - right + 1, 0.025) >= wanted
    return int(n[enough][0]) if enough.any() else None


def _part(cohort: Cohort, rows: Ints, share: float, seed: int) -> Ints:
    """Keep a share of each class's patients. A smaller share lies within a larger one."""
    shuffled = cohort.shuffled_patients(rows, seed)
    chosen = [patients[: max(round(share * len(patients)), MIN_CLASS)] for patients in shuffled]
    return rows[np.isin(cohort.patients[rows], np.concatenate(chosen))]
