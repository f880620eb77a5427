"""The one training pipeline, which the command, the estimator and every fold run."""

from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from generules.learn.across_studies import in_new_laboratory, with_studies
from generules.learn.assay.panels import on_panel, with_room
from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.frames import labelled_frame
from generules.learn.cohort.splits import Splits, kept_together
from generules.learn.damc.divide import damc_file
from generules.learn.estimators import (
    DamcClassifier,
    DecisionTrunk,
    FuzzyGeneSelector,
    FuzzyRandomForest,
)
from generules.learn.listener import Listener
from generules.learn.parameters import OPTIONS, Parameters
from generules.learn.run import TrainingRun
from generules.learn.scorecard.checks import fit_checks
from generules.learn.scorecard.learning import calibrate_trunks, learn_scorecard
from generules.learn.scorecard.rule_file import freeze, with_usual_scores, without_calls
from generules.learn.scorecard.written import fit_written
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.learn.validation.cross_validation import (
    FoldResult,
    HeldOut,
    OnFold,
    Scheme,
    cross_validate,
    repeated_folds,
    suspect_labels,
)
from generules.learn.validation.metrics import Predictions
from generules.rules.arrays import Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.checks import MIN_GENES
from generules.rules.evaluation.codes import CALLED
from generules.rules.evaluation.engine import PURE
from generules.rules.format.schema import About
from generules.rules.format.validation import Validation
from generules.rules.model import Model
from generules.rules.review.warnings import never_called
from generules.rules.ruleset import RuleSet
from generules.rules.text.warnings import FAILS_ACROSS_STUDIES


def train(X: pd.DataFrame, y: Any = None, **parameters: Any) -> Model:
    """Learn and validate the model that `generules train` writes.

    Parameters
    ----------
    X : (n_samples, n_genes) raw values, with NaN for missing. A column named `library_size` is
        no gene.
    y : each sample's class, or a table like a label file, which may have `patient` and `study`
        columns too. It is matched to X by name, or by position if either has no names.
    **parameters : the command's options, as `generules.learn.parameters` declares them. `genes` is
        a table, `panel` a list, and `rules` a file or a RuleSet. `class_name`, `sensitivity` and
        `prevalence` are mappings from classes.

    Bad input raises ValueError, and whatever the command warns of is a UserWarning.

    Returns
    -------
    A model with `rules` (a RuleSet), `validation` (None with `no_validate`) and `save(folder)`.
    """
    checked, listener = Parameters.checked(**parameters), Listener()
    table = labelled_frame(X, y, checked.label_column, listener.warn)
    return fit_model(TrainingRun.of([table], checked, listener))


# So that help() lists the keywords.
_keywords = [
    Parameter(name, Parameter.KEYWORD_ONLY, default=o.default) for name, o in OPTIONS.items()
]
_positional = list(signature(train).parameters.values())[:2]
train.__signature__ = Signature(_positional + _keywords)  # type: ignore[attr-defined]


def fit_model(run: TrainingRun) -> Model:
    """Learn the rules and DAMC-MC on the whole cohort, and then validate the same steps."""
    cohort, parameters, listener = run.cohort, run.parameters, run.listener
    scheme = None if parameters.no_validate else repeated_folds(cohort, seed=parameters.seed)
    with listener.step("Learning the rules (the first run also compiles its kernels)"):
        studies = None if cohort.studies is None else [each.study for each in cohort.platforms]
        about = run.about.updated(training_run=run.digest, studies=studies)
        whole = TrainingSet.of(cohort, np.arange(len(cohort.labels)))
        rules, training = learn_rules(whole, parameters, about, parameters.jobs)
        rules = with_usual_scores(rules, training)
        damc = damc_file(training, run.digest, parameters.jobs)
    check_markers(rules, run)
    may_be_unreachable = about.prevalence or about.sensitivity or parameters.rules
    for name in never_called(rules) if may_be_unreachable else ():
        listener.warn(f"No sample can reach the lead that a call of {quoted(name)} needs.")
    if len(rules.engine.layout.ranged) < MIN_GENES:
        listener.warn(f"The checks on a sample need {MIN_GENES} genes, so no sample gets a call.")
    if scheme is None:
        return Model(rules, damc, patients=[cohort.patient_digests])
    held_out = validated(run, scheme, "rules", on_fold("rules", run), needs_signal=True)
    if n := int(suspect_labels(held_out).sum()):
        listener.tell(
            f"Suspect labels: {n}, which held-out predictions firmly contradict. To name them, run "
            "generules validate `out=DIR` on the same files."
        )
    metrics = held_out.metrics
    rules = as_validated(rules, metrics)
    metrics = metrics.updated(fingerprint=rules.fingerprint)
    return Model(rules, damc, metrics, patients=[cohort.patient_digests])


def as_validated(rules: RuleSet, metrics: Validation) -> RuleSet:
    """Rules make no calls if they have no signal, or if they are portable and fail elsewhere."""
    if not metrics.signal:
        return without_calls(rules)
    fails = rules.engine.transform.portable and metrics.fails_across_studies
    return without_calls(rules, FAILS_ACROSS_STUDIES) if fails else rules


def validated(
    run: TrainingRun, scheme: Scheme, method: str, in_fold: OnFold, needs_signal: bool = False
) -> HeldOut:
    """Validate by a scheme and, if the cohort has several studies, by leaving each one out."""
    held_out = cross_validate(run, scheme, method, in_fold, needs_signal)
    if run.cohort.studies is None:
        return held_out
    on_study = partial(_rules_on_study, run.parameters, run.about)
    if method not in ("rules", "trunk"):
        on_study = partial(_estimator_on_study, in_fold)
    return replace(held_out, metrics=with_studies(run, held_out, scheme, on_study))


def check_markers(rules: RuleSet, run: TrainingRun) -> None:
    """Say where the cohort is too weak for the rules that were promised, or asked for."""
    cohort, named = run.cohort, rules.file.fuzzy_genes
    true = "that matches most of a class, and matches it twice as often as another"
    if lacking := [cohort.genes[g] for g in cohort.included if cohort.genes[g] not in named]:
        raise InputError(
            f"`include`: {listing(lacking)} does not part the classes, or found no place within "
            f"the limit on genes. It gives no rule {true}. Leave it out."
        )
    marked = {rule.then for rule in rules.file.fuzzy_rules if not rule.against}
    if run.parameters.rules:
        return
    if not rules.file.about.signal:
        run.listener.warn(
            f"The cohort is too weak for marker rules: no gene gives a lasting rule {true}."
        )
    elif len(rules.classes) > 2 and (unmarked := [c for c in rules.classes if c not in marked]):
        run.listener.warn(f"The first line has no marker for {listing(unmarked)}.")


def learn_rules(
    training: TrainingSet, parameters: Parameters, about: About, n_jobs: int | None = None
) -> tuple[RuleSet, TrainingSet]:
    """Every step that sees labels. Validation repeats all of them inside each fold.

    Also returns the training set, narrowed to the genes that the model may read.
    """

    def split(training: TrainingSet) -> Splits:
        labels = training.cohort.labels[training.rows]
        groups = kept_together(labels, training.patients, training.studies)
        return Splits.of(training.examples, groups, parameters.seed, n_jobs)

    if size := parameters.panel_size:
        training = with_room(training, size)
    splits = split(training)
    if parameters.rules:
        learned, trunks = fit_written(training, parameters.rules, parameters.primary)
    else:
        learned = learn_scorecard(training, splits, parameters, n_jobs)
        if size:
            training, learned = on_panel(training, learned, splits.whole.moments, size)
            splits = split(training)
        trunks = fit_trunks(training.examples, training.names, TrunkOptions(), n_jobs)
        if parameters.primary == "trunk":
            learned = replace(learned, calibration=calibrate_trunks(training, splits, n_jobs))
    genes, checks = fit_checks(training, learned.rules, trunks, splits)
    return freeze(training, parameters, about, learned, trunks, genes, checks), training


def _rules_on_fold(
    parameters: Parameters, about: About, training: TrainingSet, held_out: Ints
) -> FoldResult:
    (rules, _), cohort = learn_rules(training, parameters, about), training.cohort
    evaluation = rules.engine.assess([training.profiles(held_out, rules.genes)], PURE)
    if parameters.primary == "fuzzy":
        other = {"The trunk": evaluation.verdict.trunk.points.argmax(axis=0)}
    else:
        other = {"The fuzzy rules": evaluation.verdict.fuzzy.leader}
    return FoldResult(
        Predictions.of(evaluation, cohort.labels[held_out]), rules.deciding_genes, other
    )


def _rules_on_study(
    parameters: Parameters, about: About, training: TrainingSet, known: Ints, tested: Ints
) -> Predictions:
    rules, _ = learn_rules(training, parameters, about)
    return in_new_laboratory(rules, parameters, about, training.cohort, known, tested)


def _estimator_on_study(
    in_fold: OnFold, training: TrainingSet, known: Ints, tested: Ints
) -> Predictions:
    """An estimator has no thresholds to move, so the new study is moved to its unit."""
    return in_fold(training.aligning(known) if len(known) else training, tested).predictions


def on_fold(method: str, run: TrainingRun) -> OnFold:
    """How one of the methods that `validate` offers learns and classifies in a fold."""
    seed, max_genes = run.parameters.seed, run.parameters.max_genes
    forest = FuzzyRandomForest(random_state=seed)
    steps = {
        "forest": [forest],
        "frf-fs": [FuzzyGeneSelector(max_genes=max_genes, random_state=seed), forest],
        "original trunk": [DecisionTrunk(procedure="original")],
        "damc": [DamcClassifier()],
    }
    if method in steps:
        return partial(_estimator_on_fold, steps[method])
    return partial(_rules_on_fold, run.parameters, run.about)


def _estimator_on_fold(steps: list[Any], training: TrainingSet, held_out: Ints) -> FoldResult:
    """Each estimator reads the genes that the one before it kept, and the last one classifies.

    It has no checks and no indeterminate zone, so every sample counts as called.
    """
    cohort, rows, kept = training.cohort, training.rows, training.columns
    for step in steps:
        read = kept
        fitted = clone(step).fit(training.to_unit(rows, read), cohort.labels[rows])
        kept = read[fitted.genes_]
    shares = fitted.predict_proba(training.to_unit(held_out, read))
    called = np.full(len(held_out), CALLED), np.zeros(shares.shape, bool), np.zeros_like(held_out)
    predictions = Predictions(cohort.labels[held_out], shares.argmax(axis=1), shares, *called)
    return FoldResult(predictions, [cohort.genes[column] for column in kept])
