"""The one training pipeline, which the command, the estimator and every fold run."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from generules.learn.damc import damc_file
from generules.learn.data.cohort import Aim, Recipe
from generules.learn.data.frames import labelled_frame
from generules.learn.data.labels import Columns
from generules.learn.data.splits import Splits
from generules.learn.data.training_set import TrainingSet
from generules.learn.estimators import generator
from generules.learn.given.fitting import fit_given
from generules.learn.job import Job
from generules.learn.listener import Listener
from generules.learn.options import PerClass, Wishes
from generules.learn.panels.choosing import on_panel, places_for_rules, with_room
from generules.learn.scorecard.checks import fit_checks
from generules.learn.scorecard.learners import Learned, calibrate_trunks, learn_fuzzy_rules
from generules.learn.scorecard.lines import Limits
from generules.learn.scorecard.rule_file import freeze, gene_selection, without_calls
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.learn.validation.cross_validation import FoldResult, cross_validate
from generules.learn.validation.folds import repeated_folds
from generules.learn.validation.metrics import Predictions
from generules.learn.validation.suspects import suspect_labels
from generules.rules.arrays import Ints
from generules.rules.describing.reach import never_called
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.checks import MIN_GENES
from generules.rules.evaluation.engine import PURE
from generules.rules.format.schema import MAX_RULE_GENES, About, Primary
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet


def train(
    X: pd.DataFrame,
    y: Any = None,
    *,
    label_column: str | None = None,
    classes: Iterable[str] | str | None = None,
    genes: pd.DataFrame | Columns | None = None,
    panel: Iterable[str] | None = None,
    include: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str | None = None,
    max_genes: int | None = None,
    transform: str = "auto",
    portable: bool = False,
    primary: Primary = "fuzzy",
    name: str = "model",
    intended_use: str | None = None,
    specimen: str | None = None,
    platform: str | None = None,
    class_name: PerClass = None,
    no_validate: bool = False,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str | None = None,
    housekeeping: Iterable[str] | str | None = None,
    sensitivity: PerClass = None,
    prevalence: PerClass = None,
    rules: RuleSet | str | PathLike[str] | None = None,
    accept_confounding: bool = False,
    decline: Iterable[str] | str | None = None,
    min_tumour_content: float | None = None,
) -> Model:
    """Learn and validate the model that `generules train` writes.

    Parameters
    ----------
    X : (n_samples, n_genes) raw values, with NaN for missing. A column named `library_size` is
        no gene.
    y : each sample's class, or a table like a label file, which may have a `patient` column too.
        It is matched to X by name, or by position if either has no names.
    genes : a table of the genes' ids and any of `name`, `description` and `aliases`.
    panel : the only genes that the model may use.
    include, exclude : genes that the rules must have, and genes that the model must not read.
    decline : classes that are learned and never called.
    class_name, sensitivity, prevalence : a mapping from classes, or "CLASS=VALUE" strings.
    rules : a rule file, or a RuleSet, whose logic is kept.

    The other keywords are the command's options. A fault in the input raises ValueError, and
    whatever the command warns of is a UserWarning.

    Returns
    -------
    A model with `rules` (a RuleSet), `validation` (None with `no_validate`) and `save(folder)`.
    """
    wishes = Wishes(**{key: value for key, value in locals().items() if key not in ("X", "y")})
    listener = Listener()
    with listener.collecting() as warnings:
        table = labelled_frame(X, y, label_column, warnings)
    return fit_model(wishes.job([table], listener))


def fit_model(job: Job) -> Model:
    cohort, recipe, listener = job.cohort, job.recipe, job.listener
    design = repeated_folds(cohort, seed=job.seed) if job.validate else None
    with listener.step("Learning the rules (the first run also compiles its kernels)"):
        run = recipe.run_on(cohort)
        about = job.about.model_copy(update={"training_run": run})
        whole = TrainingSet.of(cohort, np.arange(len(cohort.labels)))
        rules, training = learn_rules(whole, recipe, about, job.n_jobs)
        damc = damc_file(training, run, job.n_jobs)
    check_markers(rules, job)
    for name in never_called(rules) if recipe.aim != Aim() or recipe.given else ():
        listener.warn(f"No sample can reach the probability that a call of {quoted(name)} needs.")
    if len(rules.engine.checks.ranged) < MIN_GENES:
        listener.warn(f"The checks on a sample need {MIN_GENES} genes, so no sample gets a call.")
    if design is None:
        return Model(rules, damc)
    held_out = cross_validate(
        job, design, "rules", partial(rules_on_fold, recipe), needs_signal=True
    )
    if n := int(suspect_labels(held_out).sum()):
        listener.tell(
            f"Suspect labels: {n}, which held-out predictions firmly contradict. `generules "
            "validate --out DIR` on the same files names them."
        )
    figures = held_out.figures
    rules = rules if figures.signal else without_calls(rules)
    return Model(rules, damc, figures.model_copy(update={"fingerprint": rules.fingerprint}))


def check_markers(rules: RuleSet, job: Job) -> None:
    """Say where the cohort is too weak for the rules that were promised, or asked for."""
    cohort, listed = job.cohort, rules.file.fuzzy_rules
    named = {test.gene for rule in listed for test in rule.if_}
    true = "that matches most of a class, and matches it twice as often as another"
    if lacking := [cohort.genes[g] for g in cohort.included if cohort.genes[g] not in named]:
        raise InputError(
            f"--include: {listing(lacking)} does not part the classes, or found no place within "
            f"the limit on genes. It gives no rule {true}. Leave it out."
        )
    marked = {rule.then for rule in listed if not rule.against}
    if job.recipe.given:
        return
    if not rules.file.about.signal:
        job.listener.warn(
            f"The cohort is too weak for marker rules: no gene gives a lasting rule {true}."
        )
    elif len(rules.classes) > 2 and (unmarked := [c for c in rules.classes if c not in marked]):
        job.listener.warn(
            f"The first line has no marker for {listing(unmarked)}, only a starting point."
        )


def learn_rules(
    training: TrainingSet, recipe: Recipe, about: About, n_jobs: int | None = None
) -> tuple[RuleSet, TrainingSet]:
    """Every step that sees labels. Validation repeats all of them inside each fold.

    Also returns the training set, narrowed to the genes that the model may read.
    """

    def split(training: TrainingSet) -> Splits:
        return Splits.of(training.examples, training.patients, generator(recipe.seed), n_jobs)

    if size := recipe.panel_size:
        training = with_room(training, size)
    splits, selection = split(training), None
    if recipe.given:
        learned, trunks = fit_given(training, recipe.given, recipe.primary)
    else:
        learned = learn_scorecard(training, splits, recipe.max_genes, n_jobs, size)
        if about.training_run:  # A fold's rules have none, and no reviewer.
            selection = gene_selection(splits.whole, learned.rules, training.names, n_jobs)
        if size:
            training, learned = on_panel(training, learned, splits.whole.moments, size)
            splits = split(training)
        trunks = fit_trunks(training.examples, training.names, TrunkOptions(), n_jobs)
        if recipe.primary == "trunk":
            learned = replace(learned, calibration=calibrate_trunks(splits, training.names, n_jobs))
    genes, checks = fit_checks(training, learned.rules, trunks, splits)
    return freeze(training, recipe, about, learned, selection, trunks, genes, checks), training


def learn_scorecard(
    training: TrainingSet,
    splits: Splits,
    max_genes: int | None,
    n_jobs: int | None,
    panel_size: int | None = None,
) -> Learned:
    """Choose the two lines of rules, and calibrate them on inner folds."""
    included = np.flatnonzero(np.isin(training.columns, training.cohort.included))
    max_genes = min(max_genes or MAX_RULE_GENES, places_for_rules(training, panel_size))
    limits = Limits.of(
        training.examples.n_classes, max_genes, included, training.transform.portable
    )
    return learn_fuzzy_rules(splits, training.names, limits, n_jobs)


def rules_on_fold(recipe: Recipe, training: TrainingSet, held_out: Ints) -> FoldResult:
    (rules, _), cohort = learn_rules(training, recipe, About(name="fold")), training.cohort
    found = rules.engine.assess([cohort.profiles(held_out, rules.genes)], PURE)
    other = {"The trunk": found.verdict.trunk.points.argmax(axis=0)}
    other = other if recipe.primary == "fuzzy" else {"The fuzzy rules": found.verdict.fuzzy.leader}
    return FoldResult(Predictions.of(found, cohort.labels[held_out]), rules.deciding_genes, other)
