"""The one training pipeline, which the command, the estimator and every fold run."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from generules.learn.compiling.calibration import calibrate
from generules.learn.compiling.checks import fit_checks
from generules.learn.compiling.learners import FuzzyLearner, TrunkLearner
from generules.learn.compiling.rule_file import Scorecard, freeze
from generules.learn.damc import damc_file
from generules.learn.data.assembly import assemble
from generules.learn.data.cohort import Recipe
from generules.learn.data.frames import labelled_tables
from generules.learn.data.labels import Columns, Labelled
from generules.learn.data.training_set import TrainingSet
from generules.learn.estimators import generator
from generules.learn.fuzzy.frf_fs import gene_budget
from generules.learn.listener import Listener
from generules.learn.options import about_of, choices_of, recipe_of, with_class_names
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
    del training  # Each fold makes its own copy of the values.
    if design is None:
        return Model(rules, damc)

    on_fold = partial(rules_on_fold, recipe)
    figures = cross_validate(cohort, design, "rules", on_fold, n_jobs, scheduler, listener)
    return Model(rules, damc, figures.model_copy(update={"fingerprint": rules.fingerprint}))


def learn_rules(
    training: TrainingSet, recipe: Recipe, about: About, n_jobs: int | None = None
) -> RuleSet:
    """Every step that sees labels. Validation repeats all of them inside each fold."""
    scorecard = learn_scorecard(training, recipe, n_jobs)
    trunks = TrunkLearner(training.names).learn(training.examples, n_jobs)
    seed = int(generator(recipe.seed).integers(2**31))
    genes, checks = fit_checks(training, scorecard.rules, trunks, seed, n_jobs)
    return freeze(training, recipe, about, scorecard, trunks, genes, checks)


def learn_scorecard(training: TrainingSet, recipe: Recipe, n_jobs: int | None) -> Scorecard:
    """Select genes by FRF-fs, compile them into rules, and calibrate on inner folds."""
    examples, portable, rng = training.examples, training.transform.portable, generator(recipe.seed)
    budget = gene_budget(recipe.max_genes, examples.n_classes, portable)
    fuzzy = FuzzyLearner(training.names, budget, portable)
    selection, rules = fuzzy.learn(examples, rng, n_jobs)
    primary = fuzzy if recipe.primary == "fuzzy" else TrunkLearner(training.names)
    calibration = calibrate(primary.score_fold, examples, training.patients, rng, n_jobs)
    return Scorecard(selection, rules, calibration)


def rules_on_fold(recipe: Recipe, training: TrainingSet, held_out: Ints) -> FoldResult:
    rules, cohort = learn_rules(training, recipe, About(name="fold")), training.cohort
    found = rules.engine.assess([cohort.profiles(held_out, rules.genes)])
    genes = [rules.genes[g] for g in rules.engine.checks.deciding]
    return FoldResult(Predictions.of(found, cohort.labels[held_out]), genes)
