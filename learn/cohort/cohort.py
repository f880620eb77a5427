"""A labelled cohort, and its training rows in the unit that is fitted to them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.cohort.alignment import lines_between, share_a_scale
from generules.learn.cohort.examples import Examples, Matrix, gather
from generules.learn.cohort.gene_map import GeneMap
from generules.learn.cohort.sampling import Sampling
from generules.learn.kernels import blocks
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import ranks_among
from generules.rules.evaluation.samples import WHOLE_LIBRARY, Profiles
from generules.rules.evaluation.transforms import (
    TRANSFORMS,
    USUAL_LIBRARY_SIZE,
    Housekeeping,
    Transform,
    transform_of,
)
from generules.rules.format.private import PatientDigests
from generules.rules.format.schema import (
    SMALLEST,
    UNITS,
    Input,
    Measurement,
    ResultWarning,
    TransformName,
)
from generules.rules.genes.matching import GeneNote
from generules.rules.text.wording import is_control_probe

FLOOR_PERCENTILE = 10  # A higher floor hides more background noise, and more faint markers.
LIBRARY_STEP = 2  # per mille of the reads; at 2, up to 500 genes tell a share to within 1 or 2%
SILENT = 5  # reads in a class, on average; with fewer, a sample often has none
SHALLOW = 0.05  # of the median training library; lower accepts noisier counts
DEEP_ENOUGH = 500_000  # reads, however deep the training libraries were
LOWEST_PERCENTILE = 0.5  # of the detected values: about the limit of detection
USUAL_REACH = 2.5  # standard deviations: the training range, without any one patient's value
LEVEL_MARGIN = 4.0  # doublings past the training range: 16 times more or less RNA
MAX_INSPECTED = 2_000_000  # values; enough for steady percentiles, and quick to sort
GENES_COMPARED = 2000  # enough to tell whether two studies share a scale

N_REFERENCE = 100  # More give finer ranks, and more genes that every laboratory must measure.
EXPRESSED_RANK = 40  # Lower genes are mostly background, which differs most between platforms.
EXPRESSED_SHARE = 0.05  # of the samples; low, so that the markers of a rare class stay


@dataclass(frozen=True)
class Platform:
    """How one study was measured."""

    study: str  # its name, which is never a file's
    transform: TransformName
    measurement: Measurement | None
    sizes_stated: bool


@dataclass(frozen=True)
class Cohort:
    """With several studies, its transform and measurement are those of the first."""

    values: Floats  # (samples, genes) raw values; NaN is missing
    genes: list[str]
    labels: Ints
    classes: list[str]
    eligible: Ints  # the columns that a model may use
    patients: Ints | None = None
    transform: TransformName = "none"
    library_size: Floats | None = None  # for counts
    studies: Ints | None = None  # each sample's, if there are several
    platforms: Sequence[Platform] = ()  # each study's, in the user's order
    marked_train: Bools | None = None  # by the labels' `split` column
    has_panel: bool = False
    batches: Sequence[Ints] = ()  # each sample's, for each kind within which a signal is judged
    patient_digests: PatientDigests = field(default_factory=PatientDigests)
    notes: Mapping[str, GeneNote] = field(default_factory=dict)
    warnings: Sequence[ResultWarning] = ()  # those that stay with its model
    reference: Sequence[int] = ()  # the columns of the reference genes, where they are given
    settings: Mapping[str, object] = field(default_factory=dict)  # of the transform, likewise
    included: Sequence[int] = ()  # the columns that the rules must have
    places: Ints | None = None  # each sample's among all the rows of the tables
    failed: Mapping[int, str] = field(default_factory=dict)  # why, by the places of those left out
    replicates: Sequence[Sequence[int]] = ()  # the rows that are copies of one profile
    measurement: Measurement | None = None  # that its files name
    sizes_stated: bool = False  # True if a file gives library sizes, so its genes may be only some

    @cached_property
    def digest(self) -> str:
        """A hash of all that a model's results depend on."""
        digest = hashlib.sha256()
        for rows in blocks(len(self.values), 64):
            digest.update(np.ascontiguousarray(self.values[rows]).data)
        arrays = self.labels, self.eligible, self.patients, self.library_size, *self.batches
        lists = [np.asarray(array).tolist() for array in arrays]
        rest = self.genes, self.classes, self.transform, self.has_panel, lists
        digest.update(
            repr((*rest, *self.reference, *self.settings.items(), *self.included)).encode()
        )
        if self.studies is not None:
            digest.update(repr((self.studies.tolist(), self.platforms)).encode())
        return digest.hexdigest()

    def measured_as(self, study: int) -> Self:
        """The same matrix, to be read as one study was measured."""
        platform = self.platforms[study]
        return replace(
            self,
            transform=platform.transform,
            measurement=platform.measurement,
            sizes_stated=platform.sizes_stated,
            settings=self.settings if study == 0 else {},
        )

    @property
    def patient_numbers(self) -> Ints:
        """Where no patient has several samples, each sample counts as one."""
        return np.arange(len(self.labels)) if self.patients is None else self.patients

    def sampling(self, rows: Ints) -> Sampling:
        return Sampling(self.patient_numbers, self.batches).take(rows)

    def profiles(self, rows: Ints, genes: list[str]) -> Profiles:
        """Some genes of some samples, as a user would send them."""
        column_of = {gene: column for column, gene in enumerate(self.genes)}
        values = self.values[rows[:, None], [column_of[gene] for gene in genes]]
        sizes = None if self.library_size is None else self.library_size[rows]
        return Profiles([""] * len(rows), genes, values, sizes)


@dataclass(frozen=True)
class Names:
    """What the matrix's columns and the class numbers are called."""

    genes: Sequence[object]
    classes: Sequence[str]


@dataclass(frozen=True)
class TrainingSet:
    cohort: Cohort
    rows: Ints
    transform: Transform
    columns: Ints  # those of the cohort that are learned from
    reference: Ints  # those of the reference genes, if the transform has any
    # For each study on another scale: a set in its own unit, and the lines from this unit to that.
    aligned: Mapping[int, tuple["TrainingSet", GeneMap]] = field(default_factory=dict)

    @classmethod
    def of(cls, cohort: Cohort, rows: Ints) -> "TrainingSet":
        """Fit the unit of the first study among the rows, and align the others with it."""
        if cohort.studies is None or TRANSFORMS[cohort.transform].portable:
            return cls._as_measured(cohort, rows)
        studies = cohort.studies[rows]
        alike = np.isin(studies, like_the_first(cohort, rows))
        training = cls._as_measured(cohort.measured_as(studies.min()), rows[alike])
        for study in np.unique(studies[~alike]):
            training = training.aligning(rows[studies == study])
        return replace(training, rows=rows)

    @classmethod
    def _as_measured(cls, cohort: Cohort, rows: Ints) -> Self:
        transform = transform_of(fit_input(cohort, rows))
        given = cohort.reference if UNITS[cohort.transform].needs_reference else ()
        columns, reference = cohort.eligible, np.array(given, np.int64)
        if transform.portable and not cohort.reference:
            positions, expressed = pick_reference(cohort.values, rows, columns)
            reference = columns[positions]
            # Without a panel, nothing says that another laboratory can measure a faint gene.
            expressed |= np.isin(columns, cohort.included)
            columns = columns if cohort.has_panel else columns[expressed]
        return cls(cohort, rows, transform, columns, reference)

    def aligning(self, known: Ints) -> Self:
        """Learn to read another study in this unit, from some of its labelled rows."""
        assert self.cohort.studies is not None
        study = int(self.cohort.studies[known[0]])
        other = TrainingSet._as_measured(self.cohort.measured_as(study), known)
        pair = self.beside(other, np.arange(len(self.cohort.genes)))
        lines = {study: (other, lines_between(*pair))} if pair else {}
        return replace(self, aligned={**self.aligned, **lines})

    def beside(self, other: "TrainingSet", columns: Ints) -> list[Examples]:
        """Both sets' examples of the classes that they share, or nothing if they share none."""
        labels = self.cohort.labels
        shared = np.intersect1d(labels[self.rows], labels[other.rows])
        sets = (replace(s, rows=s.rows[np.isin(labels[s.rows], shared)]) for s in (self, other))
        return [each.examples_of(columns, shared) for each in sets if len(shared)]

    def is_native(self, rows: Ints) -> Bools:
        """Marks the rows whose raw values are on this set's own scale."""
        studies = self.cohort.studies
        return (
            np.ones(len(rows), bool)
            if studies is None
            else ~np.isin(studies[rows], [*self.aligned])
        )

    @property
    def native_rows(self) -> Ints:
        """Whatever is learned of raw values is learned from these."""
        return self.rows[self.is_native(self.rows)]

    def to_unit(self, rows: Ints, columns: Ints) -> Floats:
        """Return any (rows, columns) part of the cohort in this set's unit."""
        if not self.aligned or self.cohort.studies is None:
            return self._transformed(rows, columns)
        part, native = np.empty((len(rows), len(columns))), self.is_native(rows)
        part[native] = self._transformed(rows[native], columns)
        for study, (other, lines) in self.aligned.items():
            members = self.cohort.studies[rows] == study
            moved = lines.back(other.to_unit(rows[members], columns).T, columns)
            part[members] = moved.T.clip(self.transform.lowest)
        return part

    def _transformed(self, rows: Ints, columns: Ints) -> Floats:
        values, sizes = self.cohort.values, self.cohort.library_size
        raw, reference = (gather(values, rows, genes).T for genes in (columns, self.reference))
        return self.transform.apply(raw, reference, None if sizes is None else sizes[rows]).T

    def profiles(self, rows: Ints, genes: list[str]) -> Profiles:
        """A model's genes in some samples, as this set's platform would have measured them."""
        profiles, foreign = self.cohort.profiles(rows, genes), ~self.is_native(rows)
        if foreign.any():
            columns = np.array(list(map(self.cohort.genes.index, genes)))
            reference = np.flatnonzero(np.isin(columns, self.reference))
            values = self.to_unit(rows[foreign], columns).T
            profiles.values[foreign] = self.transform.undo(values, reference).T
            if profiles.library_size is not None:
                profiles.library_size[foreign] = USUAL_LIBRARY_SIZE
        return profiles

    def examples_of(self, columns: Ints, classes: Ints | None = None) -> Examples:
        """If the rows have only some `classes`, those are numbered afresh."""

        def read(rows: Ints, genes: Ints) -> Floats:
            return self.to_unit(self.rows[rows], columns[genes])

        classes = np.arange(len(self.cohort.classes)) if classes is None else classes
        labels = classes.searchsorted(self.cohort.labels[self.rows])
        return Examples.of(Matrix(len(self.rows), len(columns), read), labels, len(classes))

    @cached_property
    def examples(self) -> Examples:
        return self.examples_of(self.columns)

    @cached_property
    def names(self) -> Names:
        return Names([self.cohort.genes[c] for c in self.columns.tolist()], self.cohort.classes)

    @cached_property
    def reference_genes(self) -> set[str]:
        return {self.cohort.genes[column] for column in self.reference}

    @property
    def biological(self) -> Bools:
        """The columns that a check can rely on.

        A control probe says only how an array was run. A gene that is silent in every class has
        counts that are mostly chance, and many counters then write no row for it.
        """
        fit = np.array([not is_control_probe(str(gene)) for gene in self.names.genes])
        if not self.transform.needs_library_size:
            return fit
        cohort, reads = self.cohort, np.zeros((len(self.cohort.classes), len(self.columns)))
        for row in self.native_rows:
            reads[cohort.labels[row]] += np.nan_to_num(cohort.values[row, self.columns] - SILENT)
        return fit & (reads > 0).any(axis=0)

    @property
    def patients(self) -> Ints | None:
        return None if self.cohort.patients is None else self.cohort.patients[self.rows]

    @property
    def studies(self) -> Ints | None:
        return None if self.cohort.studies is None else self.cohort.studies[self.rows]


def like_the_first(cohort: Cohort, rows: Ints) -> list[int]:
    """The first study among the rows, and those that are on its scale as they were measured."""
    assert cohort.studies is not None
    studies = cohort.studies[rows]
    first, *others = np.unique(studies).tolist()
    cohort, alike = cohort.measured_as(first), [first]
    pool = TrainingSet.of(replace(cohort, studies=None), rows[studies == first])
    columns = cohort.eligible[:: 1 + len(cohort.eligible) // GENES_COMPARED]
    # A study gets a second turn, since it may share no class with those that came before it.
    for study in others * 2:
        platform = cohort.platforms[study]
        named = {cohort.platforms[k].measurement for k in (*alike, study)} - {None}
        if study in alike or platform.transform != cohort.transform or len(named) > 1:
            continue
        pair = pool.beside(replace(pool, rows=rows[studies == study]), columns)
        if pair and share_a_scale(*pair):
            alike.append(study)
            pool = replace(pool, rows=rows[np.isin(studies, alike)])
    return alike


def fit_input(cohort: Cohort, rows: Ints) -> Input:
    """Freeze the settings of a cohort's transform from the given training rows."""
    name = cohort.transform
    fitted = {"measurement": cohort.measurement, **SETTINGS[name](cohort, rows)}
    return Input.model_validate(
        {"transform": name, "duplicates": TRANSFORMS[name].duplicates, **fitted, **cohort.settings}
    )


def fewest_reads(library_sizes: Floats) -> float:
    return float(f"{np.clip(SHALLOW * np.median(library_sizes), 1, DEEP_ENOUGH):.1g}")


def _floor(cohort: Cohort, rows: Ints) -> dict[str, float]:
    values = inspected(cohort.values, rows)
    floor = np.percentile(values[values > 0], FLOOR_PERCENTILE) if (values > 0).any() else 1.0
    return {"floor": max(float(f"{floor:.3g}"), SMALLEST)}


def _library(cohort: Cohort, rows: Ints) -> dict[str, object]:
    """Line the genes up by their mean share of the reads, and list the gene at every step along it.

    An abundant gene then stands for itself, and a faint one for its neighbours too.
    """
    assert cohort.library_size is not None
    sizes, shares = np.maximum(cohort.library_size, 1), np.zeros(len(cohort.genes))
    for row in rows:
        shares += np.fmax(cohort.values[row], 0) / sizes[row] / len(rows)
    unnamed = np.array(cohort.genes, object) == ""  # No later file could be matched to such rows.
    total = max(shares.sum(), float(cohort.sizes_stated)) - shares[unnamed].sum()
    per_mille = np.where(unnamed, 0, 1000 * shares / max(total, SMALLEST)).round(9)
    order = np.argsort(-per_mille, kind="stable")
    reached = np.cumsum(per_mille[order])
    steps = np.diff(np.round(reached / LIBRARY_STEP), prepend=0).astype(int)
    listed = {cohort.genes[order[k]]: LIBRARY_STEP * int(steps[k]) for k in np.flatnonzero(steps)}
    return {
        "profile_genes": int(np.searchsorted(reached, WHOLE_LIBRARY - LIBRARY_STEP / 2)) + 1,
        "library_genes": [
            {"id": gene, "name": cohort.notes.get(gene, GeneNote()).name, "per_mille": share}
            for gene, share in listed.items()
        ],
        "min_library_size": fewest_reads(cohort.library_size[rows]),
    }


def _housekeeping(cohort: Cohort, rows: Ints) -> dict[str, object]:
    kind = TRANSFORMS[cohort.transform]
    assert issubclass(kind, Housekeeping)
    level = kind.level(cohort.values[rows[:, None], cohort.reference].T)
    step = 1 + len(rows) * len(cohort.genes) // MAX_INSPECTED
    above = kind.direction * (kind.logged(cohort.values[rows[::step]]) - level[::step, None])
    reach = USUAL_REACH * level.std() + LEVEL_MARGIN
    low, high = np.round([level.mean() - reach, level.mean() + reach], 1).tolist()
    return {
        "lowest": float(np.floor(np.nanpercentile(above, LOWEST_PERCENTILE))),
        "housekeeping": {"low": low, "high": high},
    }


SETTINGS: dict[TransformName, Callable[[Cohort, Ints], Mapping[str, object]]] = {
    "none": lambda *_: {},
    "log2": _floor,
    "log2-cpm": _library,
    "rank": lambda *_: {},
    "delta-ct": _housekeeping,
    "log2-housekeeping": _housekeeping,
}


def inspected(matrix: Floats, rows: Ints) -> Floats:
    """The measured values of the rows, or of evenly spaced ones if there are very many."""
    values = matrix[rows[:: 1 + len(rows) * matrix.shape[1] // MAX_INSPECTED]].ravel()
    values = values[~np.isnan(values)]
    return values if len(values) else np.zeros(1)


def pick_reference(matrix: Floats, rows: Ints, columns: Ints) -> tuple[Ints, Bools]:
    """Pick genes at evenly spaced levels, among those that are measured most often.

    Returns their positions among `columns`, and which of the columns are well expressed.
    """
    count, total, expressed = np.zeros((3, len(columns)))
    for row in rows[:: 1 + len(rows) // 200]:
        values = matrix[row, columns]
        ranks = np.nan_to_num(ranks_among(values, np.sort(values)[:: 1 + len(values) // 500]))
        count += ~np.isnan(values)
        total += ranks
        expressed += ranks >= EXPRESSED_RANK
    pool = np.flatnonzero(count >= np.median(count))
    pool = pool[np.argsort(total[pool] / np.maximum(count[pool], 1), kind="stable")]
    bands = np.array_split(pool, min(N_REFERENCE, len(pool)))
    return np.array([band[len(band) // 2] for band in bands]), expressed >= EXPRESSED_SHARE * count
