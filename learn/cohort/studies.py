"""Telling a cohort's studies apart, and looking over each one by itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from generules.learn.cohort.annotation import housekeepers_of
from generules.learn.cohort.cohort import Cohort, Platform, like_the_first
from generules.learn.cohort.labels import Labelled
from generules.learn.cohort.patients import Groups, replicates
from generules.learn.cohort.quality import failed_samples
from generules.learn.cohort.transforms import chosen_transform, measurement_of, suits
from generules.learn.listener import Listener, Warn
from generules.learn.parameters import Parameters
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.transforms import TRANSFORMS

MIN_STUDY = 5  # Files with fewer samples are parts of one study.
MAX_STUDY_NAME = 100  # More characters would not fit a table's row.


class Study:
    """One source of samples: its platform, `why` it has its transform, and its rows' `places`."""

    def __init__(
        self, name: str, parts: Sequence[Labelled], places: Ints, parameters: Parameters, warn: Warn
    ) -> None:
        measurement = None if parameters.portable else measurement_of(parts)
        transform, self.why = chosen_transform(parts, parameters, warn)
        self.places, self.kind = places, TRANSFORMS[transform]
        tables, named = [part.profiles for part in parts], parameters.housekeeping
        sizes = (table.library_size for table in tables if table.library_size is not None)
        stated = any(np.isfinite(own).any() for own in sizes)
        self.platform = Platform(name, transform, measurement, stated)
        self.housekeepers = housekeepers_of(parts, named) if self.kind.needs_housekeepers else []
        failed = failed_samples(parts, self.kind, self.housekeepers, warn)
        self.failed = {int(places[k]): cause for k, cause in failed.items()}
        # A table of several studies has columns for genes that some of them never measured.
        self.unmeasured = set(tables[0].genes if name else ())
        for table in tables if name else ():
            measured = ~np.isnan(np.fmax.reduce(table.values))
            self.unmeasured -= set(compress(table.genes, measured))


def studies_of(
    parts: Sequence[Labelled], parameters: Parameters, warn: Warn, as_one: bool
) -> list[Study]:
    """Return the studies in the user's order. A study that is alone has no name.

    A transform that the user chose is for the studies that it suits, or else for all.
    """
    names = _study_names(parts)
    marks = {name: np.array(names, object) == name for name in dict.fromkeys(names) if name}
    if as_one or len(marks) < 2:
        return [Study("", parts, np.arange(len(names)), parameters, warn)]
    chosen = [suits(parameters.transform, [*_tables(parts, marked)]) for marked in marks.values()]
    chosen[0] |= bool(parameters.rules)  # Written thresholds are in the first study's unit.
    automatic = parameters.updated(transform="auto", housekeeping=[])
    own = [automatic if any(chosen) and not fits else parameters for fits in chosen]
    return [
        Study(name, [*_tables(parts, marked)], np.flatnonzero(marked), own[k], warn)
        for k, (name, marked) in enumerate(marks.items())
    ]


def _study_names(parts: Sequence[Labelled]) -> list[str]:
    """Name the study of each row of the tables, or give "" if the row has no label."""
    names = [
        (label.study[:MAX_STUDY_NAME] or f"file {f + 1}") if label else ""
        for f, part in enumerate(parts)
        for label in part.labels
    ]
    spelled = {name.casefold(): name for name in reversed(names)}
    names = [spelled[name.casefold()] for name in names]
    sizes = Counter(filter(None, names))
    small = {name: n for name, n in sizes.items() if n < MIN_STUDY}
    large = [name for name in sizes if name not in small]
    joined = large[0] if large and sum(small.values()) < MIN_STUDY else "the other samples"
    return [joined if name in small else name for name in names]


def _tables(parts: Sequence[Labelled], marked: Bools) -> Iterator[Labelled]:
    """Yield the marked rows of each table that has any."""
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


def replicates_across(values: Floats, labels: Ints, studies: Ints) -> Groups:
    """Find the profiles that several studies have.

    Pairs within one study are ignored here, since beside other platforms any two may look alike.
    """
    groups, sizes = replicates(values, labels), np.bincount(studies)
    shares = (np.bincount(studies[rows], minlength=len(sizes)) / sizes for rows in groups)
    # Most of a small study is no set of replicates, but a cluster of its platform.
    return [g for g, s in zip(groups, shares, strict=True) if np.ptp(studies[g]) and s.max() <= 0.5]


def checked_for_alignment(cohort: Cohort, listener: Listener) -> Cohort:
    """Say how each study reaches the first one's scale, and refuse one that cannot."""
    if not cohort.platforms or cohort.portable:
        return cohort
    alike, first = like_the_first(cohort, cohort.rows), cohort.platform
    for k, platform in enumerate(cohort.platforms):
        name, pooled = quoted(platform.study), k in alike
        lacking = listing(_lacking(cohort, [k]))
        if lacking and (not pooled or _lacking(cohort, alike)):
            units = {(each.transform, each.measurement) for each in cohort.platforms}
            if cohort.warnings and len(units) == 1:  # The user accepted that they are confounded.
                return replace(cohort, studies=np.zeros_like(cohort.studies), platforms=())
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
    present = cohort.labels[np.isin(cohort.studies, studies)]
    return [name for c, name in enumerate(cohort.classes) if c not in present]
