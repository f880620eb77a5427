"""A training run that is ready to start: its parameters, checked against its cohort."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from generules.learn.cohort.assembly import assemble
from generules.learn.cohort.cohort import Cohort
from generules.learn.cohort.labels import (
    MAX_CLASS_NAME,
    Labelled,
    class_key,
    named_classes,
    patients_per_class,
)
from generules.learn.listener import Listener
from generules.learn.parameters import Parameters, as_pairs
from generules.learn.scorecard.calibration import samples_needed
from generules.learn.scorecard.written import cohort_for, parameters_for
from generules.rules.errors import InputError, listing, quoted
from generules.rules.format.schema import About, RuleFile
from generules.rules.software import VERSION

RAREST = 1e-6  # A share that is nearer 0 or 1 would be worth an absurd number of points.
_DESCRIBED = "intended_use", "specimen", "platform"

# A saved model has a mapping from classes, and the parameters have "CLASS=VALUE" pairs.
ByClass = Mapping[str, object] | Sequence[str] | None


@dataclass(frozen=True)
class TrainingRun:
    cohort: Cohort
    parameters: Parameters
    about: About  # The rule file will say this of itself. It holds the operating point.
    listener: Listener

    @classmethod
    def of(cls, tables: Sequence[Labelled], parameters: Parameters, listener: Listener) -> Self:
        if not (written := parameters.rules):
            return cls.on(assemble(tables, parameters, listener), parameters, listener, None)
        parameters = parameters_for(written, parameters)
        cohort = cohort_for(written, assemble(tables, parameters, listener))
        return cls.on(cohort, parameters, listener, written.rules.file)

    @classmethod
    def on(
        cls, cohort: Cohort, parameters: Parameters, listener: Listener, file: RuleFile | None
    ) -> Self:
        """What the parameters leave open is taken from a written `file`, or a bridge's parent."""
        earlier, checks = (file.about, file.checks) if file else (About(name="model"), None)
        about = About(
            name=parameters.name,
            **{key: getattr(parameters, key) or getattr(earlier, key) for key in _DESCRIBED},
            class_names=_class_names(parameters.class_name or earlier.class_names, cohort.classes),
            prevalence=_prevalence(parameters.prevalence, cohort.classes) or earlier.prevalence,
            sensitivity=_sensitivity(parameters.sensitivity or earlier.sensitivity, cohort),
            warnings=list(cohort.warnings) or None,
            software=f"generules {VERSION}",
            seed=parameters.seed,
        )
        if about.prevalence and parameters.primary == "trunk":
            raise InputError("`prevalence` cannot be used with `primary=trunk`.")
        inherited = (checks.declined if checks else None) or ()
        declined = named_classes("decline", cohort.classes, [*parameters.decline, *inherited])
        if len(declined) == len(cohort.classes):
            raise InputError("`decline`: no class would be left to call.")
        parameters = parameters.updated(
            decline=declined,
            min_tumour_content=parameters.min_tumour_content
            or (checks and checks.min_tumour_content),
            jobs=parameters.jobs or -1,
            genes=None,  # The cohort has the annotation now, and no fold needs a copy.
        )
        return cls(cohort, parameters, about, listener)

    @cached_property
    def digest(self) -> str:
        """Identify the run. Only values are hashed, so renaming a parameter changes nothing."""
        chosen, about = self.parameters, self.about
        parts = self.cohort.digest, chosen.max_genes, chosen.primary, chosen.seed
        optional = about.prevalence, about.sensitivity, chosen.panel_size, chosen.rules
        further = filter(None, [*optional, chosen.decline, chosen.min_tumour_content])
        return hashlib.sha256(" ".join(map(str, [*parts, *further])).encode()).hexdigest()[:32]


def _shares(parameter: str, pairs: ByClass, classes: Sequence[str]) -> dict[str, float]:
    shares = {}
    for name, text in _by_class(parameter, pairs, classes).items():
        try:
            share = float(text.rstrip("% ").replace(",", ".")) / (100 if "%" in text else 1)
        except ValueError:
            share = math.nan
        if not RAREST <= share <= 1 - RAREST:
            raise InputError(f"`{parameter}`: {quoted(text)} is not a share, such as 0.95 or 95%.")
        shares[name] = round(share, 9)
    return shares


def _prevalence(pairs: ByClass, classes: Sequence[str]) -> dict[str, float] | None:
    """The classes that are not named share the rest equally."""
    if not (shares := _shares("prevalence", pairs, classes)):
        return None
    total, unnamed = math.fsum(shares.values()), len(classes) - len(shares)
    if (1 - total < RAREST * unnamed) if unnamed else (abs(total - 1) > 0.011):
        raise InputError(
            f"`prevalence`: the shares add up to {total:g}. They must add up to 1, or leave some "
            "for the classes that are not named."
        )
    return {name: shares.get(name) or round((1 - total) / unnamed, 9) for name in classes}


def _sensitivity(pairs: ByClass, cohort: Cohort) -> dict[str, float] | None:
    shares = _shares("sensitivity", pairs, cohort.classes)
    sizes = patients_per_class(cohort.labels, cohort.patients, len(cohort.classes))
    for name, share in shares.items():
        if (n := sizes[cohort.classes.index(name)]) < (needed := samples_needed(share)):
            confident = math.ceil(math.log(0.05) / math.log(share))
            raise InputError(
                f"`sensitivity`: {n} patients of {quoted(name)} are too few to show {share:g}. "
                f"That takes {needed} patients, and {confident} to show it with "
                f"95% confidence. These can show {math.floor(100 * n / (n + 1)) / 100:g}."
            )
    return shares or None


def _class_names(pairs: ByClass, classes: Sequence[str]) -> dict[str, str] | None:
    names = _by_class("class_name", pairs, classes)
    if len(set(map(class_key, ({c: c for c in classes} | names).values()))) < len(classes):
        raise InputError("`class_name`: two classes would have the same name.")
    if not all(0 < len(name) <= MAX_CLASS_NAME and name.isprintable() for name in names.values()):
        raise InputError(f"`class_name`: a name needs 1 to {MAX_CLASS_NAME} printable characters.")
    return names or None


def _by_class(parameter: str, pairs: ByClass, classes: Sequence[str]) -> dict[str, str]:
    """Read CLASS=VALUE pairs. A class may be spelled in another case, and may hold "=" itself."""
    known, values = {class_key(name): name for name in classes}, dict[str, str]()
    for pair in as_pairs(pairs):
        splits = [(class_key(pair[:k]), pair[k + 1 :]) for k, c in enumerate(pair) if c == "="]
        fitting = [(known[key], value.strip()) for key, value in splits if key in known]
        if not fitting:
            raise InputError(
                f"`{parameter}`: {quoted(pair)} does not give one of the classes with its value. "
                f"The classes are {listing(classes, 30)}."
            )
        name, value = fitting[-1]
        if values.setdefault(name, value) != value:
            raise InputError(f"`{parameter}`: {quoted(name)} is given twice.")
    return values
