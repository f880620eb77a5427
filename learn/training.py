"""The one training pipeline, which the command, the estimator and every fold run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from generules.learn.compiling.checks import fit_checks
from generules.learn.compiling.learners import Learned, calibrate_trunks, learn_fuzzy_rules
from generules.learn.compiling.rule_file import freeze
from generules.learn.compiling.sizes import sizes_to_try
from generules.learn.damc import damc_file
from generules.learn.data.assembly import assemble
from generules.learn.data.cohort import Recipe
from generules.learn.data.frames import labelled_tables
from generules.learn.data.labels import Columns, Labelled
from generules.learn.data.splits import Splits
from generules.learn.data.training_set import TrainingSet
from generules.learn.estimators import generator
from generules.learn.listener import Listener
from generules.learn.options import about_of, choices_of, recipe_of, with_class_names
from generules.learn.trunks.growth import TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.learn.validation.cross_validation import FoldResult, cross_validate
from generules.learn.validation.folds import repeated_folds
from generules.learn.validation.metrics import Predictions
from generules.rules.arrays import Ints
from generules.rules.format.schema import About, Primary
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet


def train(
    X: pd.DataFrame | Iterator[Labelled],
    y: Any = None,
    *,
    label_column: str | None = None,
    classes: Iterable[str] | str | None = None,
    genes: pd.DataFrame | Columns | None = None,
    panel: Iterable[str] | None = None,
    max_genes: int | None = None,
    transform: str = "auto",
    portable: bool = False,
    primary: Primary = "fuzzy",
    name: str = "model",
    intended_use: str | None = None,
    specimen: str | None = None,
    platform: str | None = None,
    class_name: Mapping[str, str] | Iterable[str] | None = None,
    no_validate: bool = False,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str | None = None,
    _listener: Listener | None = None,
) -> Model:
    """Learn and validate the model that `generules train` writes.

    Parameters
    ----------
    X : (n_samples, n_genes) raw values, with NaN for missing. A column named `library_size` is
        no gene. (The command passes the tables that it has read, which hold their labels.)
    y : each sample's class, or a table like a label file, which may have a `patient` column too.
        It is matched to X by name, or by position if either has no names.
    genes : a table of the genes' ids and any of `name`, `description` and `aliases`.
    panel : the only genes that the model may use.
    class_name : each class's full name for the reports, as a mapping or as "CLASS=TEXT" strings.

    The other keywords are the command's options. A fault in the input raises ValueError, and
    whatever the command warns of is a UserWarning.

    Returns
    -------
    A model with `rules` (a RuleSet), `validation` (None with `no_validate`) and `save(folder)`.
    """
    listener, n_jobs = _listener or Listener(), jobs or -1
    about = about_of(name, intended_use, specimen, platform)
    recipe = recipe_of(max_genes, primary, seed)
    choices = choices_of(classes, genes, panel, transform, portable)
    cohort = assemble(labelled_tables(X, y, label_column, listener), choices, listener)
    about = with_class_names(about, class_name, cohort.classes)
    design = None if no_validate else repeated_folds(cohort, seed=seed)

    with listener.step("Learning the rules (the first run also compiles its kernels)"):
        run = recipe.run_on(cohort)
        training = TrainingSet.of(cohort, np.arange(len(cohort.labels)))
        rules = learn_rules(
            training, recipe, about.model_copy(update={"training_run": run}), n_jobs
        )
        damc = damc_file(training, run, n_jobs)
    if design is None:
        return Model(rules, damc)

    on_fold = partial(rules_on_fold, recipe)
    figures = cross_validate(cohort, design, "rules", on_fold, n_jobs, scheduler, listener)
    return Model(rules, damc, figures.model_copy(update={"fingerprint": rules.fingerprint}))


def learn_rules(
    training: TrainingSet, recipe: Recipe, about: About, n_jobs: int | None = None
) -> RuleSet:
    """Every step that sees labels. Validation repeats all of them inside each fold."""
    splits = Splits.of(training.examples, training.patients, generator(recipe.seed), n_jobs)
    learned = learn_scorecard(training, splits, recipe.max_genes, n_jobs)
    trunks = fit_trunks(training.examples, training.names, TrunkOptions(), n_jobs)
    if recipe.primary == "trunk":
        learned = replace(learned, calibration=calibrate_trunks(splits, training.names, n_jobs))
    genes, checks = fit_checks(training, learned.rules, trunks, splits)
    return freeze(training, recipe, about, learned, trunks, genes, checks)


def learn_scorecard(
    training: TrainingSet, splits: Splits, max_genes: int | None, n_jobs: int | None
) -> Learned:
    """Select genes by FRF-fs, compile them into rules, and size and calibrate on inner folds."""
    portable = training.transform.portable
    sizes = sizes_to_try(max_genes, training.examples.n_classes, portable)
    return learn_fuzzy_rules(splits, training.names, sizes, portable, n_jobs)


def rules_on_fold(recipe: Recipe, training: TrainingSet, held_out: Ints) -> FoldResult:
    rules, cohort = learn_rules(training, recipe, About(name="fold")), training.cohort
    found = rules.engine.assess([cohort.profiles(held_out, rules.genes)])
    genes = [rules.genes[g] for g in rules.engine.checks.deciding]
    return FoldResult(Predictions.of(found, cohort.labels[held_out]), genes)
