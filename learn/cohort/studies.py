"""Telling a cohort's studies apart, and looking over each one by itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from generules.learn.cohort.cohort import Cohort, Platform, like_the_first
from generules.learn.cohort.labels import Labelled
from generules.learn.cohort.patients import Groups, replicates
from generules.learn.cohort.quality import housekeepers_of, without_failures
from generules.learn.cohort.transforms import chosen_transform, measurement_of, suits
from generules.learn.listener import Listener, Warn
from generules.learn.parameters import Parameters
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.transforms import TRANSFORMS

MIN_STUDY = 5  # Smaller files are parts of one study.
MAX_NAME = 100  # characters of a study's name, so that it fits a table's row


@dataclass(frozen=True)
class Source:
    """What one study's tables show. A place is a row's among those of all the tables."""

    platform: Platform
    why: str  # it has its transform
    housekeepers: list[str]
    failed: dict[int, str]  # the cause, by place
    unmeasured: set[str]  # the genes that it has no value of, in a table that it shares


def number_studies(parts: Sequence[Labelled]) -> tuple[Ints, list[str]]:
    """Each place's study, or -1 if it has no label, and the studies' names in the user's order."""
    names = [
        (label.study[:MAX_NAME] or f"file {f + 1}") if label else ""
        for f, part in enumerate(parts)
        for label in part.labels
    ]
    spelled = {name.casefold(): name for name in reversed(names) if name}
    names = [name and spelled[name.casefold()] for name in names]
    sizes = Counter(filter(None, names))
    small = {name: n for name, n in sizes.items() if n < MIN_STUDY}
    large = [name for name in sizes if name not in small]
    host = large[0] if large and sum(small.values()) < MIN_STUDY else "the other samples"
    names = [host if name in small else name for name in names]
    number = {name: k for k, name in enumerate(dict.fromkeys(filter(None, names)))}
    return np.array([number[name] if name else -1 for name in names], np.int64), list(number)


def sources_of(
    parts: Sequence[Labelled], studies: Ints, names: list[str], parameters: Parameters, warn: Warn
) -> list[Source]:
    """A transform that the user chose is for the studies that it suits, or else for all."""
    if len(names) < 2:
        return [_source(parts, np.arange(len(studies)), "", parameters, warn)]
    marks = [studies == k for k in range(len(names))]
    chosen = [suits(parameters.transform, list(_tables(parts, marked))) for marked in marks]
    chosen[0] |= bool(parameters.rules)  # Written thresholds are in the first study's unit.
    automatic = parameters.updated(transform="auto", housekeeping=[]) if any(chosen) else parameters
    return [
        _source(list(_tables(parts, marked)), np.flatnonzero(marked), name, own, warn)
        for name, marked, fits in zip(names, marks, chosen, strict=True)
        for own in [parameters if fits else automatic]
    ]


def _tables(parts: Sequence[Labelled], marked: Bools) -> Iterator[Labelled]:
    """The marked places of each table that has any."""
    ends = np.cumsum([len(part.labels) for part in parts])
    for part, marks in zip(parts, np.split(marked, ends[:-1]), strict=True):
        if marks.all():
            yield part
        elif rows := np.flatnonzero(marks).tolist():
            table = part.profiles
            profiles = replace(
                table,
                samples=[table.samples[row] for row in rows],
                values=table.values[rows],
                library_size=None if table.library_size is None else table.library_size[rows],
                warnings={k: table.warnings.get(row, ()) for k, row in enumerate(rows)},
            )
            yield replace(part, profiles=profiles, labels=[part.labels[row] for row in rows])


def _source(
    parts: Sequence[Labelled], places: Ints, name: str, parameters: Parameters, warn: Warn
) -> Source:
    measurement = None if parameters.portable else measurement_of(parts)
    transform, why = chosen_transform(parts, parameters, warn)
    kind, tables = TRANSFORMS[transform], [part.profiles for part in parts]
    housekeepers = (
        housekeepers_of(parts, parameters.housekeeping) if kind.needs_housekeepers else []
    )
    _, failed = without_failures(parts, kind, housekeepers, warn)
    stated = any(t.library_size is not None and np.isfinite(t.library_size).any() for t in tables)
    unmeasured = set(tables[0].genes if name else ())
    for table in tables if name else ():
        unmeasured -= {*np.array(table.genes, object)[~np.isnan(np.fmax.reduce(table.values))]}
    causes = {int(places[k]): cause for k, cause in failed.items()}
    return Source(
        Platform(name, transform, measurement, stated), why, housekeepers, causes, unmeasured
    )


def replicates_across(values: Floats, labels: Ints, studies: Ints) -> Groups:
    """The profiles that several studies have. Within one, pooling can make any two look alike."""
    groups, sizes = replicates(values, labels), np.bincount(studies)
    shares = (np.bincount(studies[rows], minlength=len(sizes)) / sizes for rows in groups)
    # Most of a small study is no set of replicates, but a cluster of its platform.
    return [g for g, s in zip(groups, shares, strict=True) if np.ptp(studies[g]) and s.max() <= 0.5]


def checked_for_alignment(cohort: Cohort, listener: Listener) -> Cohort:
    """Say how each study reaches the first one's scale, and refuse one that cannot."""
    if cohort.studies is None or TRANSFORMS[cohort.transform].portable:
        return cohort
    alike, first = like_the_first(cohort, np.arange(len(cohort.labels))), cohort.platforms[0]
    for k, platform in enumerate(cohort.platforms):
        name, pooled = quoted(platform.study), k in alike
        lacking = listing(_lacking(cohort, [k]))
        if lacking and (not pooled or _lacking(cohort, alike)):
            units = {(each.transform, each.measurement) for each in cohort.platforms}
            if cohort.warnings and len(units) == 1:  # The user accepted that they are confounded.
                return replace(cohort, studies=None, platforms=())
            raise InputError(
                f"The study {name} has no sample of {lacking}, so it cannot be aligned with the "
                "others, and the studies' scales differ. Leave it out, keep the classes that every "
                "study has with `classes`, or use `portable`."
            )
        if lacking:
            listener.warn(
                f"The study {name} has no sample of {lacking}, so it cannot be aligned. It is used "
                "as measured, since its other classes are on the first study's scale."
            )
        elif k:
            how = "is already on" if pooled else "is aligned, gene by gene, with"
            listener.tell(f"The study {name} {how} the scale of {quoted(first.study)}.")
    return cohort


def _lacking(cohort: Cohort, studies: list[int]) -> list[str]:
    assert cohort.studies is not None
    present = cohort.labels[np.isin(cohort.studies, studies)]
    return [name for c, name in enumerate(cohort.classes) if c not in present]
