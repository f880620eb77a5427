"""The classifiers that `validate --method` can measure."""

from functools import partial

import numpy as np
from sklearn.base import clone

from generules.learn.damc import DamcClassifier
from generules.learn.data.cohort import Recipe
from generules.learn.data.training_set import TrainingSet
from generules.learn.forest import FuzzyRandomForest
from generules.learn.training import rules_on_fold
from generules.learn.validation.cross_validation import FoldResult, OnFold
from generules.learn.validation.metrics import Predictions
from generules.rules.arrays import Ints
from generules.rules.evaluation.codes import CALLED


def method_on_fold(method: str, recipe: Recipe) -> OnFold:
    methods: dict[str, OnFold] = {
        "rules": partial(rules_on_fold, recipe),
        "trunk": partial(rules_on_fold, recipe),
        "forest": partial(_estimator_on_fold, FuzzyRandomForest(random_state=recipe.seed)),
        "damc": partial(_estimator_on_fold, DamcClassifier()),
    }
    return methods[method]


def _estimator_on_fold(
    estimator: FuzzyRandomForest | DamcClassifier, training: TrainingSet, held_out: Ints
) -> FoldResult:
    """An estimator has no checks and no indeterminate zone, so every sample counts as called."""
    labels, rows = training.cohort.labels, training.rows
    fitted = clone(estimator).fit(training.to_unit(rows, training.columns), labels[rows])
    shares = fitted.predict_proba(training.to_unit(held_out, training.columns))
    called = np.full(len(held_out), CALLED), np.zeros(shares.shape, bool)
    genes = [str(training.names.genes[column]) for column in fitted.genes_]
    return FoldResult(Predictions(labels[held_out], shares.argmax(axis=1), shares, *called), genes)
