"""Checking the options of a training run, from the command line or from Python."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from os import PathLike
from typing import get_args

import numpy as np
import pandas as pd
from pydantic import ValidationError

from generules.learn.data.assembly import assemble
from generules.learn.data.choices import Choices
from generules.learn.data.classes import class_key, declined_classes
from generules.learn.data.cohort import Aim, Cohort, Recipe
from generules.learn.data.frames import annotation_table
from generules.learn.data.labels import Columns, Labelled
from generules.learn.estimators import check_choice
from generules.learn.given.file import GivenRules
from generules.learn.job import Job
from generules.learn.listener import Listener
from generules.learn.scorecard.operating_point import samples_needed
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.transforms import TRANSFORM_CHOICES
from generules.rules.format.schema import MAX_RULE_GENES, About, Checks, Primary
from generules.rules.ruleset import RuleSet

MAX_NAME = 200  # characters; a longer name would not fit a report's heading
RAREST = 1e-6
_DESCRIBED = "intended_use", "specimen", "platform"

PerClass = Mapping[str, object] | Iterable[str] | None


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """The keywords of `train`, as they were given."""

    label_column: str | None = None
    classes: Iterable[str] | str | None = None
    genes: pd.DataFrame | Columns | None = None
    panel: Iterable[str] | None = None
    include: Iterable[str] | str | None = None
    exclude: Iterable[str] | str | None = None
    max_genes: int | None = None
    transform: str = "auto"
    portable: bool = False
    primary: Primary = "fuzzy"
    name: str = "model"
    intended_use: str | None = None
    specimen: str | None = None
    platform: str | None = None
    class_name: PerClass = None
    no_validate: bool = False
    seed: int = 0
    jobs: int = -1
    scheduler: str | None = None
    housekeeping: Iterable[str] | str | None = None
    sensitivity: PerClass = None
    prevalence: PerClass = None
    rules: RuleSet | str | PathLike[str] | None = None
    accept_confounding: bool = False
    decline: Iterable[str] | str | None = None
    min_tumour_content: float | None = None

    def job(self, tables: Sequence[Labelled], listener: Listener) -> Job:
        recipe, choices = self.recipe(), self.choices()
        if not (given := recipe.given):
            return self.job_on(assemble(tables, choices, listener), recipe, listener)
        cohort = given.adopt(assemble(tables, given.choices(choices), listener))
        return self.job_on(
            cohort, recipe, listener, given.rules.file.about, given.rules.file.checks
        )

    def job_on(
        self,
        cohort: Cohort,
        recipe: Recipe,
        listener: Listener,
        earlier: About | None = None,
        checks: Checks | None = None,
    ) -> Job:
        """What is not wished for anew is taken over from an `earlier` model, and its `checks`."""
        earlier = earlier or About(name=self.name)
        texts = {key: getattr(self, key) or getattr(earlier, key) for key in _DESCRIBED}
        try:
            about = About(name=self.name, **texts)
        except ValidationError as error:
            fault = error.errors()[0]
            flag = str(fault["loc"][0]).replace("_", "-")
            raise InputError(f"--{flag}: {fault['msg']}.") from None
        about = with_class_names(about, self.class_name or earlier.class_names, cohort.classes)
        aim = Aim(
            _prevalence(self.prevalence, cohort.classes) or earlier.prevalence,
            _sensitivity(self.sensitivity or earlier.sensitivity, cohort),
        )
        if aim.prevalence and recipe.primary == "trunk":
            raise InputError("--prevalence moves the starting points, and a trunk has none.")
        declined = declined_classes(
            cohort.classes, [*_texts(self.decline), *_texts(checks.declined if checks else None)]
        )
        if len(declined) == len(cohort.classes):
            raise InputError("--decline: no class would be left to call.")
        least = _percent(self.min_tumour_content) or (checks.min_tumour_content if checks else None)
        recipe = replace(recipe, declined=declined or None, min_tumour_content=least)
        how = int(self.seed), not self.no_validate, self.jobs or -1, self.scheduler, listener
        return Job(cohort, replace(recipe, aim=aim), about, *how)

    def recipe(self) -> Recipe:
        check_choice("primary", self.primary, get_args(Primary))
        budget = self.max_genes
        budget = None if budget is None else _whole("max_genes", budget, 1, MAX_RULE_GENES)
        recipe = Recipe(budget, self.primary, _whole("seed", self.seed, 0, 2**32 - 1))
        if self.rules is None:
            return recipe
        given = GivenRules.load(self.rules)
        primary = "trunk" if self.primary == "trunk" else given.rules.file.decision.primary
        if budget or self.include:
            raise InputError(
                "--rules has its genes already, so leave out --max-genes and --include."
            )
        if primary == "trunk" and not given.rules.file.trunk_rules:
            raise InputError("--primary trunk: the file of --rules has no trunk rules.")
        return replace(recipe, primary=primary, given=given)

    def choices(self) -> Choices:
        check_choice("transform", self.transform, TRANSFORM_CHOICES)
        if isinstance(self.panel, str | PathLike):
            raise InputError("panel must be a list of genes, not a file's name.")
        return Choices(
            _texts(self.classes),
            annotation_table(self.genes),
            None if self.panel is None else _texts(self.panel),
            self.transform,
            self.portable,
            _genes(self.housekeeping),
            self.accept_confounding,
            _genes(self.include),
            _genes(self.exclude),
            _texts(self.decline),
        )


def _texts(given: Iterable[str] | str | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(map(str, given))


def _genes(given: Iterable[str] | str | None) -> list[str]:
    names = (name.strip() for entry in _texts(given) for name in re.split("[,;]", entry))
    return list(filter(None, names))


def _shares(flag: str, given: PerClass, classes: Sequence[str]) -> dict[str, float]:
    shares = {}
    for name, text in per_class(flag, given, classes).items():
        try:
            shares[name] = float(text.rstrip("% ").replace(",", ".")) / (100 if "%" in text else 1)
        except ValueError:
            shares[name] = math.nan
        if not RAREST <= shares[name] <= 1 - RAREST:
            raise InputError(f"{flag}: {quoted(text)} is not between 0 and 1, as 0.95 or 95% is.")
    return {name: round(share, 9) for name, share in shares.items()}


def _prevalence(given: PerClass, classes: Sequence[str]) -> dict[str, float] | None:
    """The classes that are not named share the rest equally."""
    if not (shares := _shares("--prevalence", given, classes)):
        return None
    total, unnamed = math.fsum(shares.values()), len(classes) - len(shares)
    if (1 - total < RAREST * unnamed) if unnamed else (abs(total - 1) > 0.011):
        raise InputError(
            f"--prevalence: the shares add up to {total:g}. They must add up to 1, or leave some "
            "for the classes that are not named."
        )
    return {name: shares.get(name) or round((1 - total) / unnamed, 9) for name in classes}


def _sensitivity(given: PerClass, cohort: Cohort) -> dict[str, float] | None:
    shares = _shares("--sensitivity", given, cohort.classes)
    units = np.arange(len(cohort.labels)) if cohort.patients is None else cohort.patients
    for name, share in shares.items():
        n = len(np.unique(units[cohort.labels == cohort.classes.index(name)]))
        if n < (needed := samples_needed(share)):
            confident = math.ceil(math.log(0.05) / math.log(share))
            raise InputError(
                f"--sensitivity: {n} samples of {quoted(name)} are too few to show {share:g}. That "
                f"takes {needed} samples from different patients, and {confident} to show it with "
                f"95% confidence. These can show {math.floor(100 * n / (n + 1)) / 100:g}."
            )
    return shares or None


def with_class_names(about: About, given: PerClass, classes: Sequence[str]) -> About:
    names = per_class("--class-name", given, classes)
    if len(set(map(class_key, ({c: c for c in classes} | names).values()))) < len(classes):
        raise InputError("--class-name: two classes would have the same name.")
    if any(not 0 < len(name) <= MAX_NAME or not name.isprintable() for name in names.values()):
        raise InputError(f"--class-name: a name needs 1 to {MAX_NAME} printable characters.")
    return about.model_copy(update={"class_names": names or None})


def per_class(flag: str, given: PerClass, classes: Sequence[str]) -> dict[str, str]:
    """Read CLASS=VALUE pairs. A class may be spelled in another case, and may hold "=" itself."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    known, found = {class_key(name): name for name in classes}, dict[str, str]()
    for pair in [given] if isinstance(given, str) else given or ():
        splits = [(class_key(pair[:k]), pair[k + 1 :]) for k, c in enumerate(pair) if c == "="]
        fitting = [(known[key], value.strip()) for key, value in splits if key in known]
        if not fitting:
            raise InputError(
                f"{flag}: {quoted(pair)} does not begin with a class and '='. "
                f"The classes are {listing(classes, 30)}."
            )
        name, value = fitting[-1]
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag}: {quoted(name)} is given twice.")
    return found


def _percent(given: object) -> float | None:
    """Up to 1 is refused, since it may be meant as a share."""
    if given is not None and not (isinstance(given, Real) and 1 < float(given) <= 100):
        raise InputError(
            f"--min-tumour-content is in percent, over 1 and up to 100, not {given!r}."
        )
    return None if given is None else float(given)


def _whole(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(
            f"{name} must be a whole number from {lowest} to {highest}, not {value!r}."
        )
    return int(value)
