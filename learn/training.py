"""The one training pipeline, which the command, the estimator and every fold run."""

from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from generules.learn import estimators
from generules.learn.assay.bridge import bridged
from generules.learn.assay.panels import on_panel, with_fewer_reference_genes
from generules.learn.cohort.annotation import aliases_of
from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.frames import labelled_frame
from generules.learn.cohort.splits import Splits
from generules.learn.damc.divide import divide
from generules.learn.listener import Listener
from generules.learn.parameters import OPTIONS, Parameters
from generules.learn.run import TrainingRun
from generules.learn.scorecard.learning import calibrate_trunks, learn_scorecard
from generules.learn.scorecard.rule_file import as_validated, freeze, with_usual_scores
from generules.learn.scorecard.written import fit_written
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.learn.validation.baselines import with_alternatives
from generules.learn.validation.cross_validation import (
    FoldResult,
    HeldOut,
    OnFold,
    Scheme,
    cross_validate,
    repeated_folds,
    with_studies,
)
from generules.learn.validation.metrics import Predictions
from generules.rules.arrays import Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.checks import MIN_GENES
from generules.rules.evaluation.codes import CALLED, REJECTED
from generules.rules.evaluation.engine import PURE
from generules.rules.format.schema import About
from generules.rules.model import Model
from generules.rules.review.warnings import never_called
from generules.rules.ruleset import RuleSet

NO_ROWS = np.zeros(0, np.int64)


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


# This signature makes help() list the keywords.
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
        studies = [platform.study for platform in cohort.platforms] or None
        about = run.about.updated(training_run=run.digest, studies=studies)
        whole = TrainingSet.of(cohort, cohort.rows)
        rules, training = learn_rules(whole, parameters, about, parameters.jobs)
        rules = with_usual_scores(rules, training)
        damc, _ = divide(training.examples, training.names, n_jobs=parameters.jobs)
    aliases = {gene: names for gene, names in aliases_of(damc.genes, cohort.notes).items() if names}
    damc = damc.updated(training_run=run.digest, aliases=aliases)
    _check_markers(rules, run)
    may_be_unreachable = about.prevalence or about.sensitivity or parameters.rules
    for name in never_called(rules) if may_be_unreachable else ():
        listener.warn(f"No sample can reach the lead that a call of {quoted(name)} needs.")
    if len(rules.engine.layout.ranged) < MIN_GENES:
        listener.warn(f"The checks on a sample need {MIN_GENES} genes, so no sample gets a call.")
    if scheme is None:
        return Model(rules, damc, patients=[cohort.patient_digests])
    held_out = validated(run, scheme)
    if n := int(held_out.suspects.sum()):
        listener.tell(
            f"Suspect labels: {n}, which held-out predictions firmly contradict. To name them, run "
            "generules validate `out=DIR` on the same files."
        )
    rules, metrics = as_validated(rules, held_out.metrics)
    return Model(rules, damc, metrics, patients=[cohort.patient_digests])


def _check_markers(rules: RuleSet, run: TrainingRun) -> None:
    """Say where the cohort is too weak for the rules that were promised, or asked for."""
    included = (run.cohort.genes[column] for column in run.cohort.included)
    valid = "that matches most of a class, and matches it twice as often as another"
    if lacking := [gene for gene in included if gene not in rules.file.fuzzy_genes]:
        raise InputError(
            f"`include`: {listing(lacking)} does not part the classes, or found no place within "
            f"the limit on genes. It gives no rule {valid}. Leave it out."
        )
    marked = {rule.then for rule in rules.file.fuzzy_rules if not rule.against}
    if run.parameters.rules:
        return
    if not rules.file.about.signal:
        run.listener.warn(
            f"The cohort is too weak for marker rules: no gene gives a lasting rule {valid}."
        )
    elif len(rules.classes) > 2 and (unmarked := [c for c in rules.classes if c not in marked]):
        run.listener.warn(f"The first line has no marker for {listing(unmarked)}.")


def learn_rules(
    training: TrainingSet, parameters: Parameters, about: About, n_jobs: int | None = None
) -> tuple[RuleSet, TrainingSet]:
    """Run every step that sees labels. Validation repeats all of them inside each fold.

    Also returns the training set, narrowed to the genes that the model may read.
    """
    if size := parameters.panel_size:
        training = with_fewer_reference_genes(training, size)
    splits = Splits(training, parameters.seed, n_jobs)
    if parameters.rules:
        learned, trunks = fit_written(training, parameters.rules, parameters.primary)
    else:
        learned = learn_scorecard(training, splits, parameters, n_jobs)
        if size:
            training, learned = on_panel(training, learned, splits.whole.moments, size)
            splits = Splits(training, parameters.seed, n_jobs)
        trunks = fit_trunks(training.examples, training.names, TrunkOptions(), n_jobs)
        if parameters.primary == "trunk":
            learned = replace(learned, calibration=calibrate_trunks(training.names, splits, n_jobs))
    return freeze(training, splits, parameters, about, learned, trunks), training


def validated(
    run: TrainingRun, scheme: Scheme, method: str = "rules", beside_others: bool = False
) -> HeldOut:
    """Validate by a scheme and, if the cohort has several studies, by leaving each one out."""
    alone = on_fold(method, run)
    work = partial(with_alternatives, alone) if beside_others else alone
    held_out = cross_validate(run, scheme, method, work)
    return with_studies(run, held_out, alone) if run.cohort.platforms else held_out


def on_fold(method: str, run: TrainingRun) -> OnFold:
    """Return how one of the methods that `validate` offers learns and classifies in a fold."""
    seed, max_genes = run.parameters.seed, run.parameters.max_genes
    forest = estimators.FuzzyRandomForest(random_state=seed)
    steps = {
        "forest": [forest],
        "frf-fs": [estimators.FuzzyGeneSelector(max_genes=max_genes, random_state=seed), forest],
        "original trunk": [estimators.DecisionTrunk(procedure="original")],
        "damc": [estimators.DamcClassifier()],
    }
    if method in steps:
        return partial(_estimator_on_fold, steps[method])
    return partial(_rules_on_fold, run.parameters, run.about)


def _rules_on_fold(
    parameters: Parameters, about: About, training: TrainingSet, tested: Ints, known: Ints = NO_ROWS
) -> FoldResult:
    """Bridge on any `known` rows of a new study. If that is refused, every sample is rejected."""
    (rules, _), cohort, refused = learn_rules(training, parameters, about), training.cohort, False
    try:
        rules = bridged(rules, parameters, about, cohort, known) if len(known) else rules
    except InputError:
        refused = True
    evaluation = rules.engine.assess([training.profiles(tested, rules.genes)], PURE)
    predictions = Predictions.of(evaluation, cohort.labels[tested])
    if refused:
        predictions = replace(predictions, status=np.full(len(tested), REJECTED))
    if parameters.primary == "fuzzy":
        other = {"The trunk": evaluation.verdict.trunk.points.argmax(axis=0)}
    else:
        other = {"The fuzzy rules": evaluation.verdict.fuzzy.leader}
    return FoldResult(predictions, rules.deciding_genes, other)


def _estimator_on_fold(
    steps: list[Any], training: TrainingSet, tested: Ints, known: Ints = NO_ROWS
) -> FoldResult:
    """Each estimator reads the genes that the one before it kept, and the last one classifies.

    It has no thresholds to bridge, so a new study is moved to its unit by the `known` rows. It has
    no checks and no indeterminate zone either, so every sample counts as called.
    """
    training = training.aligning(known) if len(known) else training
    cohort, rows, kept = training.cohort, training.rows, training.columns
    for step in steps:
        read = kept
        fitted = clone(step).fit(training.to_unit(rows, read), cohort.labels[rows])
        kept = read[fitted.genes_]
    shares = fitted.predict_proba(training.to_unit(tested, read))
    called = np.full(len(tested), CALLED), np.zeros(shares.shape, bool), np.zeros_like(tested)
    predictions = Predictions(cohort.labels[tested], shares.argmax(axis=1), shares, *called)
    return FoldResult(predictions, [cohort.genes[column] for column in kept])
