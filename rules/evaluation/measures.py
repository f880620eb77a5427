"""The scores that the checks compare with their limits. Arrays have one column per sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import look_up, ordered_sum
from generules.rules.evaluation.samples import class_medians
from generules.rules.evaluation.transforms import Housekeeping, transform_of
from generules.rules.format.schema import CentroidCorrelation, Range, RuleFile

FLAT = 1e-9  # A variance under this share of the mean square is rounding error.

# Whether a check measures each gene from the middle of the classes. That leaves only what tells
# the classes apart, where the genes' own levels say what kind of tissue it is.
FROM_MIDDLE = {"tissue": False, "confirmation": True}

# A class shows if more than one in so many of its measured markers pass their limits, and at
# least so many do. One alone may be a tumour's own oddity.
ONE_IN, FEWEST = 3, 2

DISTANCE_CAP = 4.0  # in spreads, so that no single gene decides the distance


@dataclass(frozen=True)
class Centroids:
    """What each class looks like on some genes."""

    origin: Floats  # (genes, 1)
    centres: Floats  # (genes, classes), from the origin
    spread: Floats  # (genes, 1)

    @classmethod
    def of(cls, key: str, medians: Floats, spread: Floats) -> Self:
        """`medians` is (genes, classes), and `spread` has one entry for each gene."""
        middle = ordered_sum(medians.T) / medians.shape[1]
        origin = (middle if FROM_MIDDLE[key] else np.zeros(len(medians)))[:, None]
        return cls(origin, medians - origin, spread[:, None])

    def correlation(self, values: Floats, classes: Ints) -> Floats:
        """Pearson's, weighted, of each sample with the given class over the measured genes."""
        missing = np.isnan(values)
        a, b = np.where(missing, 0.0, values - self.origin), look_up(self.centres, classes)
        w = np.where(missing, 0.0, 1 / (self.spread * self.spread))
        wa, wb = w * a, w * b
        total, sa, sb, aa, bb, ab = map(ordered_sum, (w, wa, wb, wa * a, wb * b, wa * b))
        total = np.where(total > 0, total, 1.0)
        va, vb = aa - sa * sa / total, bb - sb * sb / total
        varies = (va > FLAT * aa) & (vb > FLAT * bb)
        scale = np.sqrt(np.where(varies, va, 1.0)) * np.sqrt(np.where(varies, vb, 1.0))
        return np.where(varies, (ab - sa * sb / total) / scale, 0.0)

    def shortfall(self, values: Floats, classes: Ints) -> Floats:
        """By how many spreads the measured genes lie under the given class on average, or 0."""
        missing = np.isnan(values)
        under = (look_up(self.centres, classes) - (values - self.origin)) / self.spread
        total, measured = ordered_sum(np.where(missing, 0.0, under)), (~missing).sum(axis=0)
        return np.maximum(total / np.where(measured, measured, 1.0), 0.0)


@dataclass(frozen=True)
class CorrelationTest:
    """One of a rule file's correlation checks, laid out for evaluation."""

    rows: Ints  # among the file's genes
    centroids: Centroids
    limits: Floats  # for each class
    tumour_rows: Ints
    tumour_centroids: Centroids
    tumour_weight: float

    @classmethod
    def of(
        cls, key: str, correlation: CentroidCorrelation, file: RuleFile, medians: Floats
    ) -> Self:
        row_of = {gene.id: row for row, gene in enumerate(file.genes)}
        rows, tumour_rows = (
            np.array([row_of[gene] for gene in genes or ()], np.int64)
            for genes in (correlation.genes, correlation.tumour_genes)
        )
        spread = np.array([gene.spread for gene in file.genes])
        limits = np.array([correlation.min_correlation[name] for name in file.classes])
        return cls.on(key, rows, tumour_rows, medians, spread, limits, correlation.tumour_weight)

    @classmethod
    def on(
        cls,
        key: str,
        rows: Ints,
        tumour_rows: Ints,
        medians: Floats,
        spread: Floats,
        limits: Floats,
        tumour_weight: float,
    ) -> Self:
        """`medians` is (genes, classes), and `spread` has one entry for each of those genes."""
        whole, of_tumour = (Centroids.of(key, medians[r], spread[r]) for r in (rows, tumour_rows))
        return cls(rows, whole, limits, tumour_rows, of_tumour, tumour_weight)

    def score(self, values: Floats, classes: Ints) -> Floats:
        """The correlation with the given classes, lowered where the tumour genes fall short."""
        r = self.centroids.correlation(values[self.rows], classes)
        if len(self.tumour_rows) == 0:
            return r
        shortfall = self.tumour_centroids.shortfall(values[self.tumour_rows], classes)
        return r - self.tumour_weight * shortfall * (1.0 - r * r)

    def fails(self, values: Floats, classes: Ints) -> Bools:
        return self.score(values, classes) < look_up(self.limits, classes)


@dataclass(frozen=True)
class MixtureTest:
    """A rule file's mixtures as (other class, marker, host class) arrays."""

    rows: Ints  # among the file's genes
    limits: Floats
    listed: Bools  # False where an array is padded

    @classmethod
    def of(cls, file: RuleFile) -> Self | None:
        if not (mixtures := file.checks.mixtures):
            return None
        row_of, n = {gene.id: row for row, gene in enumerate(file.genes)}, len(file.classes)
        shape = n, max(len(mixture.limits) for mixture in mixtures), n
        rows, limits, listed = np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape, bool)
        for mixture in mixtures:
            at = (
                file.classes.index(mixture.other),
                slice(len(mixture.limits)),
                file.classes.index(mixture.host),
            )
            rows[at], listed[at] = [row_of[gene] for gene in mixture.limits], True
            limits[at] = list(mixture.limits.values())
        return cls(rows, limits, listed)

    @property
    def genes(self) -> Ints:
        return np.unique(self.rows[self.listed])

    def scores(self, values: Floats, hosts: Ints) -> dict[str, np.ndarray]:
        """Score the markers of the other classes, in samples whose nearest classes are `hosts`.

        `other_markers` is the highest share of one class's measured markers that pass their limits.
        `other_class` is the first class that shows by the most markers, or -1. `hidden_classes`
        counts the classes that could not show, because too few of their markers have a value.
        """
        n_classes, width, _ = self.rows.shape
        rows = look_up(self.rows.reshape(-1, n_classes), hosts)
        x = np.take_along_axis(values, rows, 0).reshape(n_classes, width, -1)
        listed = look_up(self.listed, hosts)
        over = (listed & (x > look_up(self.limits, hosts))).sum(axis=1)
        measured, n_listed = (listed & ~np.isnan(x)).sum(axis=1), listed.sum(axis=1)
        shares = over * (over >= FEWEST) / np.where(measured, measured, 1.0)
        shows = shares > 1 / ONE_IN
        hidden = (n_listed > 0) & ((2 * measured < n_listed) | (measured < FEWEST))
        return {
            "other_markers": shares.max(axis=0),
            "other_class": np.where(shows.any(axis=0), (over * shows).argmax(axis=0), -1),
            "hidden_classes": hidden.sum(axis=0),
        }


class Layout:
    """Positions are those of the file's `genes`. Arrays end in an axis of 1, for the samples."""

    def __init__(self, file: RuleFile) -> None:
        genes = file.genes
        self.file, self.limits, self.transform = file, file.checks, transform_of(file.input)
        named = file.trunk_genes if file.decision.primary == "trunk" else file.fuzzy_genes
        self.deciding = np.flatnonzero([gene.id in named for gene in genes])
        self.reference = np.flatnonzero([bool(gene.reference) for gene in genes])
        self.lowest, self.highest = _bounds([gene.possible for gene in genes])
        self.positive = np.array([[bool(gene.positive)] for gene in genes])
        medians = class_medians(file)
        self.correlation_checks = {
            key: CorrelationTest.of(key, correlation, file, medians)
            for key, correlation in file.checks.correlation_checks.items()
        }
        self.mixture = MixtureTest.of(file)
        # The checks on ranges and scale read only these genes, so their arrays have no others.
        self.ranged = np.flatnonzero([not gene.profile_only for gene in genes])
        self.low, self.high = _bounds([genes[g].expected for g in self.ranged])
        self.medians = medians[self.ranged, :, None]
        self.spread = np.array([genes[g].spread for g in self.ranged])[:, None, None]
        # A rule's gene may lie anywhere between its classes, so a check relies on its other genes.
        listed = {"ranges": self.ranged} | {
            key: np.r_[test.rows, test.tumour_rows] for key, test in self.correlation_checks.items()
        }
        if self.mixture:
            further = listed.get("confirmation", self.mixture.genes)
            listed["confirmation"] = np.union1d(further, self.mixture.genes)
        self.controls = {key: np.setdiff1d(rows, self.deciding) for key, rows in listed.items()}
        # The score `missing_<name>` counts the genes of each of these lists that a sample lacks.
        self.gene_lists = {"deciding": self.deciding, "reference": self.reference}
        self.gene_lists |= {f"for_{key}": rows for key, rows in self.controls.items()}
        for key, test in self.correlation_checks.items():
            self.gene_lists |= {key: test.rows, f"{key}_tumour": test.tumour_rows}

    def extreme(self, values: Floats, rows: Ints | slice) -> Bools:
        """Mark the values of some genes that lie outside their possible ranges."""
        return (values[rows] < self.lowest[rows]) | (values[rows] > self.highest[rows])

    def impossible(self, raw: Floats, values: Floats, rows: Ints | slice = slice(None)) -> Bools:
        """Also mark a 0 that was filled in. A floor would hide it, so the raw value is tested."""
        return self.extreme(values, rows) | self.positive[rows] & (raw[rows] <= 0)

    @cached_property
    def accepted(self) -> Floats:
        """The lowest and highest value that each gene can have without rejecting the sample."""
        bounds = np.hstack([self.lowest, self.highest])
        return np.clip(bounds, self.transform.lowest, self.transform.highest)


def _bounds(ranges: list[Range]) -> Floats:
    return np.array([[limits.low, limits.high] for limits in ranges]).T[..., None]


def scores(layout: Layout, raw: Floats, values: Floats, nearest: Ints) -> dict[str, np.ndarray]:
    """Work out the scores that come from a sample's values. The specification defines each."""
    missing, ranged_raw, ranged = np.isnan(raw), raw[layout.ranged], values[layout.ranged]
    under, over = (ranged < layout.low).sum(axis=0), (ranged > layout.high).sum(axis=0)
    # Unlike minimum and maximum, fmin and fmax pass over a missing value.
    lowest, highest = np.fmin(ranged_raw, np.inf), np.fmax(ranged_raw, -np.inf)
    found = {
        "nearest": nearest,
        "n": len(layout.ranged) - missing[layout.ranged].sum(axis=0),
        "under": under,
        "over": over,
        "unusual": under + over,
        "negative": (ranged_raw < 0).sum(axis=0),  # A floor would hide the sign.
        "constant": lowest.min(axis=0) == highest.max(axis=0),
        "impossible": layout.impossible(raw, values, layout.deciding).sum(axis=0),
        "distance": class_distance(ranged, layout.medians, layout.spread),
        "other_class": np.full_like(nearest, -1),
    }
    for name, rows in layout.gene_lists.items():
        found[f"missing_{name}"] = missing[rows].sum(axis=0)
    for key, test in layout.correlation_checks.items():
        found[key] = test.score(values, nearest)
    if isinstance(transform := layout.transform, Housekeeping):
        level, extreme = transform.level(raw[layout.reference]), layout.extreme
        usual = (level >= transform.levels.low) & (level <= transform.levels.high)
        found["bad_housekeepers"] = ~usual | extreme(values, layout.reference).any(axis=0)
    return found | (layout.mixture.scores(values, nearest) if layout.mixture else {})


def class_distance(values: Floats, medians: Floats, spread: Floats) -> Floats:
    """Sum, over the measured genes, the capped distance to the nearest class's medians.

    `medians` is (genes, classes, 1) and `spread` is (genes, 1, 1).
    """
    measured = ~np.isnan(values)[:, None]
    distances = np.abs(np.where(measured, values[:, None], 0.0) - medians) / spread
    return ordered_sum(np.clip(distances, 0.0, DISTANCE_CAP) * measured).min(axis=0)
