"""Leaving out each study in turn, and using the model on it as a new laboratory would."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from generules.learn.assay.bridge import Bridge
from generules.learn.cohort.cohort import Cohort, TrainingSet, like_the_first
from generules.learn.cohort.labels import MIN_CLASS
from generules.learn.cohort.splits import Fold
from generules.learn.listener import Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.validation.cross_validation import HeldOut, OnFold, on_folds, summary_of
from generules.learn.validation.metrics import Predictions
from generules.rules.arrays import Ints
from generules.rules.errors import quoted
from generules.rules.format.schema import About
from generules.rules.format.validation import BY_STUDY
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet

BRIDGED_ON = 5  # A new laboratory can be asked for about so many patients of each class.
NO_ROWS = np.zeros(0, np.int64)


def with_studies(run: TrainingRun, held_out: HeldOut, on_fold: OnFold) -> HeldOut:
    """Add each study's metrics to those of a cross-validation."""
    cohort, metrics = run.cohort, held_out.metrics
    summary = partial(summary_of, run, method=metrics.method)
    if not cohort.portable:
        native = np.isin(cohort.studies[held_out.rows], like_the_first(cohort, cohort.rows))
        if native.any() and not native.all():
            own = summary(held_out.predictions.take(native), held_out.rows[native], metrics.design)
            metrics = metrics.updated(first_study=own.updated(study=cohort.platform.study))
    if folds := list(_folds(run)):
        work = partial(_on_study, on_fold, run.parameters.seed)
        results, studies = on_folds(run, f"Validating by {BY_STUDY}", work, folds), []
        for (_, held), (predictions, tested) in zip(folds, results, strict=True):
            name, n_known = cohort.platforms[cohort.studies[held[0]]].study, len(held) - len(tested)
            each = summary(predictions, tested, BY_STUDY)
            studies.append(each.updated(study=name, bridging_samples=n_known))
        everyone, rows = zip(*results, strict=True)
        pooled = summary(Predictions.pooled(everyone), np.concatenate(rows), BY_STUDY)
        metrics = metrics.updated(studies=studies, leave_one_study_out=pooled)
    return replace(held_out, metrics=metrics)


def _folds(run: TrainingRun) -> Iterator[Fold]:
    cohort, patients = run.cohort, run.cohort.patients
    for study, platform in enumerate(cohort.platforms):
        held = np.flatnonzero(cohort.studies == study)
        rows = np.flatnonzero(~np.isin(patients, patients[held]))  # A patient may be in two.
        kept_in = f"The study {quoted(platform.study)} cannot be left out in validation, since"
        if len(np.unique(cohort.labels[rows])) < len(cohort.classes):
            run.listener.warn(f"{kept_in} the other patients lack a class.")
        elif study == 0 and run.parameters.rules and not cohort.portable:
            run.listener.warn(f"{kept_in} the written thresholds are in its unit.")
        else:
            yield rows, held


def _on_study(
    on_fold: OnFold, seed: int, training: TrainingSet, held: Ints
) -> tuple[Predictions, Ints]:
    """Bridge on a few patients of each class, and return the predictions and rows of the rest.

    Each class keeps a patient to test. If one then has too few to bridge on, nothing is bridged.
    """
    cohort = training.cohort
    chosen = [patients[:-1][:BRIDGED_ON] for patients in cohort.shuffled_patients(held, seed)]
    known = np.isin(cohort.patients[held], np.concatenate(chosen))
    known &= min(map(len, chosen)) >= MIN_CLASS and not known.all() and not cohort.portable
    return on_fold(training, held[~known], held[known]).predictions, held[~known]


def bridged(
    rules: RuleSet, parameters: Parameters, about: About, cohort: Cohort, rows: Ints
) -> RuleSet:
    """Do what `generules bridge` would, with some rows of one study as a cohort of their own."""
    local = Cohort(
        cohort.values[rows],
        cohort.genes,
        cohort.labels[rows],
        cohort.classes,
        cohort.eligible,
        cohort.patients[rows],
        np.zeros_like(rows),
        cohort.platforms[cohort.studies[rows[0]]],
        library_size=None if cohort.library_size is None else cohort.library_size[rows],
        reference=cohort.reference,
    )
    about = about.updated(sensitivity=None)  # That needs more samples than a bridge has.
    run = TrainingRun(local, parameters.updated(no_validate=False), about, Listener())
    eligible = {cohort.genes[column]: int(column) for column in cohort.eligible}
    columns = {gene: eligible[gene] for gene in rules.genes if gene in eligible}
    return Bridge(Model(rules), run, columns, None).model().rules
