"""Leaving out each study in turn, and using the model on it as a new laboratory would."""

from collections.abc import Callable, Iterator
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
from generules.learn.validation.cross_validation import HeldOut, Scheme, on_folds, summary_of
from generules.learn.validation.metrics import Predictions
from generules.rules.arrays import Ints
from generules.rules.errors import InputError, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.engine import PURE
from generules.rules.format.schema import About
from generules.rules.format.validation import BY_STUDY, Validation
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet

BRIDGED_ON = 5  # patients of each class, as many as a new laboratory can be asked for

# Learns from a training set. Given some known rows of a new study, it then classifies others.
OnStudy = Callable[[TrainingSet, Ints, Ints], Predictions]


def with_studies(
    run: TrainingRun, held_out: HeldOut, scheme: Scheme, on_study: OnStudy
) -> Validation:
    """Add each study's metrics to those of a cross-validation."""
    cohort, metrics = run.cohort, held_out.metrics
    assert cohort.studies is not None
    summary = partial(summary_of, run, method=metrics.method)
    if not run.parameters.portable:
        alike = like_the_first(cohort, np.arange(len(cohort.labels)))
        native = np.isin(cohort.studies[held_out.rows], alike)
        if native.any() and not native.all():
            own = summary(held_out.predictions.take(native), held_out.rows[native], scheme)
            metrics = metrics.updated(first_study=own.updated(study=cohort.platforms[0].study))
    if not (folds := list(_folds(run))):
        return metrics
    work = partial(_on_study, on_study, run.parameters)
    results = on_folds(run, f"Validating by {BY_STUDY}", work, folds)
    by_study, studies = Scheme(folds, BY_STUDY), []
    for (_, held), (predictions, tested) in zip(folds, results, strict=True):
        name, n_known = cohort.platforms[cohort.studies[held[0]]].study, len(held) - len(tested)
        each = summary(predictions, tested, by_study)
        studies.append(each.updated(study=name, bridging_samples=n_known))
    everyone, rows = zip(*results, strict=True)
    pooled = summary(Predictions.pooled(list(everyone)), np.concatenate(rows), by_study)
    return metrics.updated(studies=studies, leave_one_study_out=pooled)


def _folds(run: TrainingRun) -> Iterator[Fold]:
    cohort, patients = run.cohort, run.cohort.patient_numbers
    for study, platform in enumerate(cohort.platforms):
        held = np.flatnonzero(cohort.studies == study)
        rows = np.flatnonzero(~np.isin(patients, patients[held]))  # One may be in two studies.
        kept_in = f"The study {quoted(platform.study)} cannot be left out in validation, since"
        if len(np.unique(cohort.labels[rows])) < len(cohort.classes):
            run.listener.warn(f"{kept_in} the other patients lack a class.")
        elif study == 0 and run.parameters.rules and not run.parameters.portable:
            run.listener.warn(f"{kept_in} the written thresholds are in its unit.")
        else:
            yield rows, held


def _on_study(
    on_study: OnStudy, parameters: Parameters, training: TrainingSet, held: Ints
) -> tuple[Predictions, Ints]:
    """Also returns the rows that were tested."""
    cohort = training.cohort
    known = held[:0] if parameters.portable else _bridging_rows(cohort, held, parameters.seed)
    tested = np.setdiff1d(held, known)
    return on_study(training, known, tested), tested


def _bridging_rows(cohort: Cohort, rows: Ints, seed: int) -> Ints:
    """Each class keeps a patient to test. There are none if a class then has too few to bridge."""
    patients, rng, chosen = cohort.patient_numbers[rows], np.random.default_rng(seed), []
    for c in range(len(cohort.classes)):
        of_class = rng.permutation(np.unique(patients[cohort.labels[rows] == c]))
        chosen.append(of_class[:-1][:BRIDGED_ON])
    known = np.isin(patients, np.concatenate(chosen))
    return rows[known] if min(map(len, chosen)) >= MIN_CLASS and not known.all() else rows[:0]


def in_new_laboratory(
    rules: RuleSet, parameters: Parameters, about: About, cohort: Cohort, known: Ints, tested: Ints
) -> Predictions:
    """Bridge on any known rows, as `bridge` does. If that is refused, every sample is rejected."""
    refused = False
    if len(known):
        # A sensitivity needs more samples than a bridge has.
        local, about = _laboratory(cohort, known), about.updated(sensitivity=None)
        run = TrainingRun(local, parameters.updated(no_validate=False), about, Listener())
        eligible = {cohort.genes[column]: int(column) for column in cohort.eligible}
        columns = {gene: eligible[gene] for gene in rules.genes if gene in eligible}
        try:
            rules = Bridge(Model(rules), run, columns, None).model().rules
        except InputError:
            refused = True
    evaluation = rules.engine.assess([cohort.profiles(tested, rules.genes)], PURE)
    predictions = Predictions.of(evaluation, cohort.labels[tested])
    return replace(predictions, status=np.full(len(tested), REJECTED)) if refused else predictions


def _laboratory(cohort: Cohort, rows: Ints) -> Cohort:
    """Some rows of one study, as a cohort of their own."""
    assert cohort.studies is not None
    platform = cohort.platforms[cohort.studies[rows[0]]]
    return Cohort(
        cohort.values[rows],
        cohort.genes,
        cohort.labels[rows],
        cohort.classes,
        cohort.eligible,
        cohort.patient_numbers[rows],
        platform.transform,
        None if cohort.library_size is None else cohort.library_size[rows],
        reference=cohort.reference,
        measurement=platform.measurement,
        sizes_stated=platform.sizes_stated,
    )
