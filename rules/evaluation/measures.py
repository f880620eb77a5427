"""The scores that the checks compare with their limits. Arrays have one column per sample.

A row is a gene's position in the rule file. A class's centre is its typical value of a gene. The
file stores it under the key `median`, although from format version 3 it is the mean.
"""

from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import look_up, ordered_sum
from generules.rules.evaluation.transforms import Housekeeping, transform_of
from generules.rules.format.schema import Range, RuleFile

FLAT = 1e-9  # A variance under this share of the mean square is only rounding error.

# A second class shows in a sample if more than this share of its measured markers are over their
# limits, and at least this many are. One high marker alone may be the tumour's own oddity.
MIXTURE_SHARE, MIN_MIXTURE_MARKERS = 1 / 3, 2

DISTANCE_CAP = 4.0  # A gene adds at most this many spreads, so that none decides a distance alone.


def class_centres(file: RuleFile) -> Floats:
    """Return a typical sample of each class, as (genes, classes) in the model's unit."""
    return np.array([[gene.by_class[name].median for name in file.classes] for gene in file.genes])


class CorrelationTest:
    """Scores how closely a sample follows a class's centres on the genes of `rows`."""

    def __init__(
        self,
        rows: Ints,
        tumour_rows: Ints,
        centres: Floats,
        spread: Floats,
        tumour_weight: float,
        relative: bool = False,
    ) -> None:
        """`centres` is (genes, classes), and `spread` has one entry for each of those genes.

        The genes' own levels say what kind of tissue a sample is. A `relative` test subtracts each
        gene's mean over the classes first, which leaves only what tells the classes apart.
        """
        self.rows, self.tumour_rows, self.tumour_weight = rows, tumour_rows, tumour_weight
        self.centres, self.spread, self.relative = centres, spread[:, None], relative
        self._origin = (ordered_sum(centres[rows].T) / centres.shape[1] * relative)[:, None]

    @classmethod
    def of(cls, key: str, file: RuleFile, centres: Floats) -> Self:
        """Build the test that a rule file's checks have under a key, such as "tissue"."""
        check, spread = file.checks.correlation_checks[key], [gene.spread for gene in file.genes]
        rows = file.rows_of(check.genes), file.rows_of(check.tumour_genes or ())
        return cls(*rows, centres, np.array(spread), check.tumour_weight, key == "confirmation")

    def score(self, values: Floats, classes: Ints) -> Floats:
        """Correlate each sample with its given class, less a penalty for low tumour genes."""
        r, rows = self._correlation(values[self.rows], classes), self.tumour_rows
        if len(rows) == 0:
            return r
        # The shortfall is how many spreads the measured tumour genes lie under the class's centres.
        under = (look_up(self.centres[rows], classes) - values[rows]) / self.spread[rows]
        missing = np.isnan(under)
        total, measured = ordered_sum(np.where(missing, 0.0, under)), (~missing).sum(axis=0)
        shortfall = np.maximum(total / np.where(measured, measured, 1.0), 0.0)
        return r - self.tumour_weight * shortfall * (1.0 - r * r)

    def _correlation(self, values: Floats, classes: Ints) -> Floats:
        """Return Pearson's weighted correlation over the measured genes, or 0 if nothing varies."""
        missing, spread = np.isnan(values), self.spread[self.rows]
        a = np.where(missing, 0.0, values - self._origin)
        b = look_up(self.centres[self.rows] - self._origin, classes)
        w = np.where(missing, 0.0, 1 / (spread * spread))
        wa, wb = w * a, w * b
        total, sa, sb, aa, bb, ab = map(ordered_sum, (w, wa, wb, wa * a, wb * b, wa * b))
        total = np.where(total > 0, total, 1.0)
        va, vb = aa - sa * sa / total, bb - sb * sb / total
        varies = (va > FLAT * aa) & (vb > FLAT * bb)
        scale = np.sqrt(np.where(varies, va, 1.0)) * np.sqrt(np.where(varies, vb, 1.0))
        return np.where(varies, (ab - sa * sb / total) / scale, 0.0)


class MixtureTest:
    """Looks for the markers of a second class in a sample whose nearest class is the host."""

    def __init__(self, file: RuleFile) -> None:
        mixtures, index = file.checks.mixtures or [], file.classes.index
        # The arrays are (other class, marker, host class). `listed` is False where one is padded.
        shape = len(file.classes), max(len(pair.limits) for pair in mixtures), len(file.classes)
        self.rows, self.limits = np.zeros(shape, np.int64), np.zeros(shape)
        self.listed = np.zeros(shape, bool)
        for pair in mixtures:
            at = index(pair.other), slice(len(pair.limits)), index(pair.host)
            self.rows[at], self.limits[at] = file.rows_of(pair.limits), [*pair.limits.values()]
            self.listed[at] = True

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
        shares = over * (over >= MIN_MIXTURE_MARKERS) / np.where(measured, measured, 1.0)
        shows = shares > MIXTURE_SHARE
        hidden = (n_listed > 0) & ((2 * measured < n_listed) | (measured < MIN_MIXTURE_MARKERS))
        return {
            "other_markers": shares.max(axis=0),
            "other_class": np.where(shows.any(axis=0), (over * shows).argmax(axis=0), -1),
            "hidden_classes": hidden.sum(axis=0),
        }


class Layout:
    """Which of a rule file's genes play which part, with their ranges as arrays."""

    def __init__(self, file: RuleFile) -> None:
        self.file, self.transform, genes = file, transform_of(file.input), file.genes
        # The deciding genes are those of the rules that make the call.
        named = file.trunk_genes if file.decision.primary == "trunk" else file.fuzzy_genes
        self.deciding, self.reference = np.sort(file.rows_of(named)), file.reference_rows
        # A value outside its possible range, from `lowest` to `highest`, can reject a sample alone.
        self.lowest, self.highest = _ends([gene.possible for gene in genes])
        self.positive = np.array([[bool(gene.positive)] for gene in genes])
        self.centres, self.spread = class_centres(file), np.array([[g.spread] for g in genes])
        # The checks on ranges and scale count the ranged genes, whose expected ranges these are.
        self.ranged = np.flatnonzero([not gene.profile_only for gene in genes])
        self.low, self.high = _ends([genes[g].expected for g in self.ranged])
        self.correlation_checks = {
            key: CorrelationTest.of(key, file, self.centres)
            for key in file.checks.correlation_checks
        }
        self.mixture = MixtureTest(file) if file.checks.mixtures else None
        # The score `missing_<name>` counts the genes of each of these lists that a sample lacks.
        self.gene_lists = {"deciding": self.deciding, "reference": self.reference}
        read = {"ranges": self.ranged}
        for key, test in self.correlation_checks.items():
            self.gene_lists |= {key: test.rows, f"{key}_tumour": test.tumour_rows}
            read[key] = np.r_[test.rows, test.tumour_rows]
        if self.mixture:
            markers = self.mixture.rows[self.mixture.listed]
            read["confirmation"] = np.r_[read.get("confirmation", markers), markers]
        # The list `for_<key>` has the genes that a check relies on. Those are all that it reads but
        # the deciding genes, which may lie anywhere between the classes in a sound sample.
        for key, rows in read.items():
            self.gene_lists[f"for_{key}"] = np.setdiff1d(rows, self.deciding)

    def extreme(self, values: Floats, rows: Ints | slice) -> Bools:
        """Mark the values of some genes that lie outside their possible ranges."""
        return (values[rows] < self.lowest[rows]) | (values[rows] > self.highest[rows])

    def impossible(self, raw: Floats, values: Floats, rows: Ints | slice = slice(None)) -> Bools:
        """Mark extreme values, and zeros that stand for missing ones, which a floor would hide."""
        return self.extreme(values, rows) | self.positive[rows] & (raw[rows] <= 0)

    def scores(self, raw: Floats, values: Floats, nearest: Ints) -> dict[str, np.ndarray]:
        """Work out the scores that come from a sample's values. The specification defines each."""
        missing, ranged_raw, ranged = np.isnan(raw), raw[self.ranged], values[self.ranged]
        under, over = (ranged < self.low).sum(axis=0), (ranged > self.high).sum(axis=0)
        # These replace NaN by an infinity, so that min and max pass over a missing value.
        lowest, highest = np.fmin(ranged_raw, np.inf), np.fmax(ranged_raw, -np.inf)
        found = {
            "nearest": nearest,
            "n": len(self.ranged) - missing[self.ranged].sum(axis=0),
            "under": under,
            "over": over,
            "unusual": under + over,
            "negative": (ranged_raw < 0).sum(axis=0),  # A floor would hide the sign.
            "constant": lowest.min(axis=0) == highest.max(axis=0),
            "impossible": self.impossible(raw, values, self.deciding).sum(axis=0),
            "distance": class_distance(ranged, self.centres[self.ranged], self.spread[self.ranged]),
            "other_class": np.full_like(nearest, -1),
        }
        for name, rows in self.gene_lists.items():
            found[f"missing_{name}"] = missing[rows].sum(axis=0)
        for key, test in self.correlation_checks.items():
            found[key] = test.score(values, nearest)
        if isinstance(self.transform, Housekeeping):
            level, levels = self.transform.level(raw[self.reference]), self.transform.levels
            usual = (level >= levels.low) & (level <= levels.high)
            found["bad_housekeepers"] = ~usual | self.extreme(values, self.reference).any(axis=0)
        return found | (self.mixture.scores(values, nearest) if self.mixture else {})


def _ends(ranges: list[Range]) -> Floats:
    """Return a column of the ranges' low ends, and one of their high ends."""
    return np.array([[each.low, each.high] for each in ranges]).T[..., None]


def class_distance(values: Floats, centres: Floats, spread: Floats) -> Floats:
    """Add up each measured gene's capped distance from a class's centre, and take the closest.

    `centres` is (genes, classes) and `spread` is (genes, 1).
    """
    measured = ~np.isnan(values)[:, None]
    apart = np.abs(np.where(measured, values[:, None], 0.0) - centres[..., None])
    return ordered_sum(np.clip(apart / spread[..., None], 0.0, DISTANCE_CAP) * measured).min(axis=0)
