"""A labelled cohort, and its training rows in the unit that is fitted to them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.cohort.alignment import GeneMap, share_a_scale
from generules.learn.cohort.examples import MANY_GENES, Examples, Matrix, Names, gather
from generules.learn.cohort.patients import Sampling, any_repeated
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
LIBRARY_STEP = 2  # At 2 reads per mille, up to 500 genes tell a library's share within 1 or 2%.
SILENT = 5  # With fewer reads of a gene in a class on average, a sample often has none.
SHALLOW = 0.05  # A library needs this share of the median one. Less accepts noisier counts.
DEEP_ENOUGH = 500_000  # This many reads always do, however deep the training libraries were.
LOWEST_PERCENTILE = 0.5  # Among the detected values, this is about the limit of detection.
USUAL_REACH = 2.5  # So many standard deviations span a cohort, and give away no patient's value.
LEVEL_MARGIN = 4.0  # A sample may have this many doublings more or less RNA than any in training.
MAX_INSPECTED = 2_000_000  # So many values give steady percentiles, and are quick to sort.

N_REFERENCE = 100  # More give finer ranks, and more genes that every laboratory must measure.
EXPRESSED_RANK = 40  # Lower genes are mostly background, which differs most between platforms.
EXPRESSED_SHARE = 0.05  # Few samples need reach that rank, so that a rare class keeps its markers.


@dataclass(frozen=True)
class Platform:
    """How one study was measured. Its `repr` is part of a training run's digest."""

    study: str = ""  # This name is saved with the model, so it is never a file's.
    transform: TransformName = "none"
    measurement: Measurement | None = None
    sizes_stated: bool = False  # A file gives library sizes, so it may hold only some genes.


@dataclass(frozen=True)
class Cohort:
    """Samples with their classes, patients and studies, each of which is numbered from 0.

    A sample's place is its position among all the rows of the tables that were read.
    """

    values: Floats  # These are the raw (samples, genes) values, with NaN for missing.
    genes: list[str]
    labels: Ints
    classes: list[str]
    eligible: Ints  # A model may use only these columns.
    patients: Ints
    studies: Ints
    platform: Platform = field(default_factory=Platform)  # With several, it is the first study's.
    platforms: Sequence[Platform] = ()  # This is empty unless there are several studies.
    library_size: Floats | None = None  # Only read counts have one.
    marked_train: Bools | None = None  # The labels' `split` column marks these samples.
    has_panel: bool = False
    batches: Sequence[Ints] = ()  # Each numbers one kind of batch, in which a signal must show.
    patient_digests: PatientDigests = field(default_factory=PatientDigests)
    notes: Mapping[str, GeneNote] = field(default_factory=dict)
    warnings: Sequence[ResultWarning] = ()  # These are saved with the model.
    reference: Sequence[int] = ()  # These columns were given as housekeepers or reference genes.
    settings: Mapping[str, object] = field(default_factory=dict)  # They overrule the fitted ones.
    included: Sequence[int] = ()  # The rules must have these columns.
    places: Ints | None = None
    failed: Mapping[int, str] = field(default_factory=dict)  # It says why a place was left out.
    replicates: Sequence[Sequence[int]] = ()  # The rows of each group are copies of one profile.

    @cached_property
    def digest(self) -> str:
        """Hash all that a model's results depend on."""
        digest = hashlib.sha256()
        for rows in blocks(len(self.values), 64):
            digest.update(np.ascontiguousarray(self.values[rows]).data)
        patients = self.patients if any_repeated(self.patients) else None
        arrays = self.labels, self.eligible, patients, self.library_size, *self.batches
        lists = [np.asarray(array).tolist() for array in arrays]
        rest = self.genes, self.classes, self.platform.transform, self.has_panel, lists
        given = *self.reference, *self.settings.items(), *self.included
        digest.update(repr(rest + given).encode())
        if self.platforms:
            digest.update(repr((self.studies.tolist(), self.platforms)).encode())
        return digest.hexdigest()

    @property
    def rows(self) -> Ints:
        return np.arange(len(self.labels))

    @property
    def portable(self) -> bool:
        return TRANSFORMS[self.platform.transform].portable

    def measured_as(self, study: int) -> Self:
        """Return the same matrix, to be read as one study was measured."""
        settings = self.settings if study == 0 else {}
        return replace(self, platform=self.platforms[study], settings=settings)

    def sampling(self, rows: Ints) -> Sampling:
        return Sampling(self.patients, self.batches).take(rows)

    def shuffled_patients(self, rows: Ints, seed: int) -> list[Ints]:
        """Return each class's patients among some rows, in a random order."""
        rng, patients, labels = np.random.default_rng(seed), self.patients[rows], self.labels[rows]
        return [rng.permutation(np.unique(patients[labels == c])) for c in range(len(self.classes))]

    def profiles(self, rows: Ints, genes: list[str]) -> Profiles:
        """Return some genes of some samples, as a user would send them."""
        column_of = {gene: column for column, gene in enumerate(self.genes)}
        values = self.values[rows[:, None], [column_of[gene] for gene in genes]]
        sizes = None if self.library_size is None else self.library_size[rows]
        return Profiles([""] * len(rows), genes, values, sizes)


@dataclass(frozen=True)
class TrainingSet:
    """Some rows of a cohort, with the transform that was fitted to them."""

    cohort: Cohort
    rows: Ints
    transform: Transform
    columns: Ints  # The learners see only these of the cohort's columns.
    reference: Ints  # The transform reads these columns, as housekeepers or reference genes.
    # A study on another scale has a set in its own unit, and the lines from this unit to that one.
    aligned: Mapping[int, tuple["TrainingSet", GeneMap]] = field(default_factory=dict)

    @classmethod
    def of(cls, cohort: Cohort, rows: Ints) -> "TrainingSet":
        """Fit the unit of the first study among the rows, and align the others with it."""
        if not cohort.platforms or cohort.portable:
            return cls.as_measured(cohort, rows)
        studies = cohort.studies[rows]
        alike = np.isin(studies, like_the_first(cohort, rows))
        training = cls.as_measured(cohort.measured_as(studies.min()), rows[alike])
        for study in np.unique(studies[~alike]):
            training = training.aligning(rows[studies == study])
        return replace(training, rows=rows)

    @classmethod
    def as_measured(cls, cohort: Cohort, rows: Ints) -> Self:
        """Fit the settings of the cohort's transform to some rows, and align nothing."""
        name, measurement = cohort.platform.transform, cohort.platform.measurement
        fitted = {"duplicates": TRANSFORMS[name].duplicates, **SETTINGS[name](cohort, rows)}
        settings = {"transform": name, "measurement": measurement, **fitted, **cohort.settings}
        given = cohort.reference if UNITS[name].needs_reference else ()
        columns, reference = cohort.eligible, np.array(given, np.int64)
        if cohort.portable and not cohort.reference:
            reference, expressed = _reference_genes(cohort.values, rows, columns)
            # Without a panel, nothing says that another laboratory can measure a faint gene.
            columns = columns[expressed | np.isin(columns, cohort.included) | cohort.has_panel]
        return cls(cohort, rows, transform_of(Input.model_validate(settings)), columns, reference)

    def aligning(self, known: Ints) -> Self:
        """Learn to read another study in this unit, from some of its labelled rows."""
        study = int(self.cohort.studies[known[0]])
        other = self.as_measured(self.cohort.measured_as(study), known)
        pair = self.beside(other, np.arange(len(self.cohort.genes)))
        lines = {study: (other, GeneMap.between(*pair))} if pair else {}
        return replace(self, aligned={**self.aligned, **lines})

    def beside(self, other: "TrainingSet", columns: Ints) -> list[Examples]:
        """Return both sets' examples of the classes that they share, or nothing if none is."""
        labels = self.cohort.labels
        shared = np.intersect1d(labels[self.rows], labels[other.rows])
        sets = (replace(s, rows=s.rows[np.isin(labels[s.rows], shared)]) for s in (self, other))
        return [each.examples_of(columns, shared) for each in sets if len(shared)]

    def is_native(self, rows: Ints) -> Bools:
        """Mark the rows whose raw values are on this set's own scale, and need no aligning."""
        return ~np.isin(self.cohort.studies[rows], list(self.aligned))

    @property
    def native_rows(self) -> Ints:
        """Whatever is learned of raw values is learned from these."""
        return self.rows[self.is_native(self.rows)]

    def to_unit(self, rows: Ints, columns: Ints) -> Floats:
        """Return any (rows, columns) part of the cohort in this set's unit."""
        if not self.aligned:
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
        """Return a model's genes in some samples, as this set's platform would measure them."""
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
        return Examples.of(Matrix((len(self.rows), len(columns)), read), labels, len(classes))

    @cached_property
    def examples(self) -> Examples:
        return self.examples_of(self.columns)

    @cached_property
    def names(self) -> Names:
        return Names([self.cohort.genes[c] for c in self.columns.tolist()], self.cohort.classes)

    @cached_property
    def reference_genes(self) -> set[str]:
        return {self.cohort.genes[column] for column in self.reference}

    def fit_for_checks(self) -> Bools:
        """Mark the columns that a check can rely on.

        A control probe says only how an array was run. A gene that is silent in every class has
        counts that are mostly chance, and many programs then write no row for it.
        """
        fit = ~np.array(list(map(is_control_probe, self.names.genes)), bool)
        if not self.transform.needs_library_size:
            return fit
        cohort, reads = self.cohort, np.zeros((len(self.cohort.classes), len(self.columns)))
        for row in self.native_rows:
            reads[cohort.labels[row]] += np.nan_to_num(cohort.values[row, self.columns] - SILENT)
        return fit & (reads > 0).any(axis=0)


def like_the_first(cohort: Cohort, rows: Ints) -> list[int]:
    """Return the first study among the rows, and those that were measured on its scale."""
    studies = cohort.studies[rows]
    first, *others = np.unique(studies).tolist()
    pool = TrainingSet.as_measured(cohort.measured_as(first), rows[studies == first])
    alike, columns = [first], cohort.eligible[:: 1 + len(cohort.eligible) // MANY_GENES]
    # A study gets a second turn, since it may share no class with those that came before it.
    for study in others * 2:
        platforms = [cohort.platforms[k] for k in (*alike, study)]
        named = {platform.measurement for platform in platforms} - {None}
        if study in alike or platforms[-1].transform != platforms[0].transform or len(named) > 1:
            continue
        pair = pool.beside(replace(pool, rows=rows[studies == study]), columns)
        if pair and share_a_scale(*pair):
            alike.append(study)
            pool = replace(pool, rows=rows[np.isin(studies, alike)])
    return alike


def fewest_reads(library_sizes: Floats) -> float:
    return float(f"{np.clip(SHALLOW * np.median(library_sizes), 1, DEEP_ENOUGH):.1g}")


def _floor(cohort: Cohort, rows: Ints) -> dict[str, float]:
    values = inspected(cohort.values, rows)
    floor = np.percentile(values[values > 0], FLOOR_PERCENTILE) if (values > 0).any() else 1.0
    return {"floor": max(float(f"{floor:.3g}"), SMALLEST)}


def _library(cohort: Cohort, rows: Ints) -> dict[str, object]:
    """List the genes by which a model can tell whether a file holds most of a library.

    The genes are sorted by their mean share of the reads, and one is listed at every step of the
    running total. An abundant gene then stands for itself, and a faint one for its neighbours too.
    """
    assert cohort.library_size is not None
    sizes, shares = np.maximum(cohort.library_size, 1), np.zeros(len(cohort.genes))
    for row in rows:
        shares += np.fmax(cohort.values[row], 0) / sizes[row] / len(rows)
    unnamed = np.array(cohort.genes, object) == ""  # No later file could be matched to such rows.
    total = max(shares.sum(), float(cohort.platform.sizes_stated)) - shares[unnamed].sum()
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
    kind = TRANSFORMS[cohort.platform.transform]
    assert issubclass(kind, Housekeeping)
    level = kind.level(cohort.values[rows[:, None], cohort.reference].T)
    step = 1 + len(rows) * len(cohort.genes) // MAX_INSPECTED
    above = kind.direction * (kind.logged(cohort.values[rows[::step]]) - level[::step, None])
    reach = USUAL_REACH * level.std() + LEVEL_MARGIN
    low, high = np.round([level.mean() - reach, level.mean() + reach], 1).tolist()
    lowest = float(np.floor(np.nanpercentile(above, LOWEST_PERCENTILE)))
    return {"lowest": lowest, "housekeeping": {"low": low, "high": high}}


SETTINGS: dict[TransformName, Callable[[Cohort, Ints], Mapping[str, object]]] = {
    "none": lambda *_: {},
    "log2": _floor,
    "log2-cpm": _library,
    "rank": lambda *_: {},
    "delta-ct": _housekeeping,
    "log2-housekeeping": _housekeeping,
}


def inspected(matrix: Floats, rows: Ints | None = None) -> Floats:
    """Return the measured values of the rows, or of evenly spaced ones if there are very many."""
    rows = np.arange(len(matrix)) if rows is None else rows
    values = matrix[rows[:: 1 + len(rows) * matrix.shape[1] // MAX_INSPECTED]].ravel()
    values = values[~np.isnan(values)]
    return values if len(values) else np.zeros(1)


def _reference_genes(matrix: Floats, rows: Ints, columns: Ints) -> tuple[Ints, Bools]:
    """Pick columns at evenly spaced levels, among those that are measured most often.

    Also marks which of the `columns` are well expressed.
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
    return columns[[band[len(band) // 2] for band in bands]], expressed >= EXPRESSED_SHARE * count
