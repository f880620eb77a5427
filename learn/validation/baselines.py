"""The obvious alternatives to the rules, on the same folds. Classes count equally in all."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from generules.learn.damc import DamcClassifier
from generules.learn.data.training_set import TrainingSet
from generules.learn.validation.folds import stratified_folds
from generules.rules.arrays import Floats, Ints

SINGLE_GENE, CENTROIDS, LOGISTIC = BASELINES = (
    "The best single gene for each class",
    "Nearest shrunken centroids",
    "Logistic regression on all genes",
)
SHRINKAGES = np.linspace(0, 0.9, 10)  # as shares of the one that would leave no gene


def alternatives(training: TrainingSet, held_out: Ints) -> dict[str, Ints]:
    """Each method's classes for the held-out rows."""
    labels = training.cohort.labels[training.rows]
    known, new = (training.to_unit(rows, training.columns) for rows in (training.rows, held_out))
    answers = {"DAMC-MC": DamcClassifier(n_jobs=1).fit(known, labels).predict(new)}
    centre = np.nansum(known, axis=0) / np.maximum(np.isfinite(known).sum(axis=0), 1)
    known, new = (np.nan_to_num(values - centre) for values in (known, new))
    return answers | {
        SINGLE_GENE: single_genes(known, labels, new),
        CENTROIDS: shrunken_centroids(known, labels, training.patients, new),
        LOGISTIC: logistic(known, labels, new),
    }


def single_genes(known: Floats, labels: Ints, new: Floats) -> Ints:
    """Each class's gene of highest t-score against the rest, joined by logistic regression."""
    means, spread = _class_means(known, labels)
    genes = np.unique(
        (np.abs(means - means.mean(axis=0)) / spread)[: None if len(means) > 2 else 1].argmax(
            axis=1
        )
    )
    return logistic(known[:, genes], labels, new[:, genes])


def shrunken_centroids(known: Floats, labels: Ints, patients: Ints | None, new: Floats) -> Ints:
    """Tibshirani et al. (2002). Inner folds choose the greatest shrinkage of least error."""
    right = np.zeros(len(SHRINKAGES))
    for rows, held in stratified_folds(labels, patients, 3, 0):
        if len(np.unique(labels[rows])) == labels.max() + 1:
            hits = _nearest_centroids(known[rows], labels[rows], known[held]) == labels[held]
            right += hits @ (1 / np.bincount(labels)[labels[held]])
    best = np.flatnonzero(right >= right.max() - 1e-9)[-1] if right.any() else 0
    return _nearest_centroids(known, labels, new)[best]


def logistic(known: Floats, labels: Ints, new: Floats) -> Ints:
    """With a ridge, on standardised genes. Fitting in the samples' span loses nothing."""
    scale = known.std(axis=0) + 1e-9
    known, new = known / scale, new / scale
    values, vectors = np.linalg.eigh(known @ known.T)
    kept = values >= 1e-9 * values.max()
    back = vectors[:, kept] / np.sqrt(np.maximum(values[kept], 1e-12))
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    return model.fit(back * values[kept], labels).predict(new @ known.T @ back)


def _class_means(values: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Also each gene's spread within classes, damped by the median spread."""
    members = np.eye(labels.max() + 1)[labels]
    means = (members / members.sum(axis=0)).T @ values
    spread = np.sqrt(((values - means[labels]) ** 2).mean(axis=0))
    return means, spread + np.median(spread) + 1e-9


def _nearest_centroids(known: Floats, labels: Ints, new: Floats) -> Ints:
    """(shrinkages, samples)."""
    (means, spread), centre = _class_means(known, labels), known.mean(axis=0)
    errors = np.sqrt(1 / np.bincount(labels) - 1 / len(labels))[:, None]
    scores, new = (means - centre) / spread / errors, (new - centre) / spread
    answers = []
    for shrinkage in SHRINKAGES * np.abs(scores).max():
        centroids = errors * np.sign(scores) * np.maximum(np.abs(scores) - shrinkage, 0)
        answers.append((2 * new @ centroids.T - (centroids**2).sum(axis=1)).argmax(axis=1))
    return np.array(answers)
