"""Checking the options of a training run, from the command line or from Python."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import get_args

import pandas as pd
from pydantic import ValidationError

from generules.learn.data.assembly import Choices
from generules.learn.data.classes import class_key
from generules.learn.data.cohort import Recipe
from generules.learn.data.frames import annotation_table
from generules.learn.data.labels import Columns
from generules.learn.estimators import check_choice
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.transforms import TRANSFORM_CHOICES
from generules.rules.format.schema import MAX_RULE_GENES, About, Primary

MAX_NAME = 200  # characters; a longer name would not fit a report's heading

PerClass = Mapping[str, object] | Iterable[str] | None


def about_of(
    name: str, intended_use: str | None, specimen: str | None, platform: str | None
) -> About:
    try:
        return About(name=name, intended_use=intended_use, specimen=specimen, platform=platform)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{str(fault['loc'][0]).replace('_', '-')}: {fault['msg']}.") from None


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


def recipe_of(max_genes: int | None, primary: Primary, seed: int) -> Recipe:
    check_choice("primary", primary, get_args(Primary))
    budget = None if max_genes is None else _whole("max_genes", max_genes, 1, MAX_RULE_GENES)
    return Recipe(budget, primary, _whole("seed", seed, 0, 2**32 - 1))


def choices_of(
    classes: Iterable[str] | str | None,
    genes: pd.DataFrame | Columns | None,
    panel: Iterable[str] | None,
    transform: str,
    portable: bool,
) -> Choices:
    check_choice("transform", transform, TRANSFORM_CHOICES)
    if isinstance(panel, str | PathLike):
        raise InputError("panel must be a list of genes, not a file's name.")
    wanted = [] if classes is None else [classes] if isinstance(classes, str) else classes
    listed = None if panel is None else list(map(str, panel))
    return Choices(list(map(str, wanted)), annotation_table(genes), listed, transform, portable)


def _whole(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(
            f"{name} must be a whole number from {lowest} to {highest}, not {value!r}."
        )
    return int(value)
