"""Fitting each gene's ranges, and the limits by which a sample's measurement is judged sound.

The ranges come from means and standard deviations, since a percentile or an extreme would be a
patient's value. The rule file's `median`, `low` and `high` are therefore those of a normal curve.
"""

from collections.abc import Sequence

import numpy as np

from generules.learn.cohort.cohort import USUAL_REACH, TrainingSet, inspected
from generules.learn.cohort.examples import Examples, Moments, strongest
from generules.learn.cohort.labels import MIN_CLASS, SMALL_CLASS
from generules.learn.cohort.quality import MAX_MISSING
from generules.learn.rounding import round_like
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.measures import MIN_MIXTURE_MARKERS, class_distance
from generules.rules.evaluation.transforms import Transform
from generules.rules.format.schema import LARGEST, SMALLEST, Checks, ClassSummary, Gene, Range

# Chosen genes vary less in training than they will later, so this share of the typical spread is
# added to each one's. More makes the checks more lenient.
DAMPING = 0.4
# The expected range passes the usual values by so many spreads, and the possible range passes that
# by so many of its widths. Wider margins reject fewer clean samples, and miss smaller mistakes.
EXPECTED_MARGIN, POSSIBLE_MARGIN = 1.5, 2.0
# A faulty housekeeper shifts every gene, so it may pass its expected range by only these doublings.
HOUSEKEEPER_MARGIN = 1.0
# A model reads this many control genes that are low, and twice as many high ones, which are less
# noisy. More make the checks steadier, and the model longer to measure.
LOW_CONTROLS = 8
# Lower limits notice smaller shifts, and reject more unusual tumours and later batches.
USUAL_LIMITS = Checks(
    max_missing=MAX_MISSING, max_one_sided=0.3, max_unusual=0.25, max_distance=1.5
)
# Training samples lie nearer their own classes than new ones will. So the limit on distance is at
# least this many times that of this percentile of them. More rejects fewer samples.
DISTANCE_MARGIN, USUAL_PERCENTILE = 1.15, 95
RARE = 0.001  # Up to this share of the training values may be at or under 0 by mistake.
MANY_NEGATIVE = 0.15  # Log ratios have more than this share of negative values, and others fewer.


def summarise_genes(training: TrainingSet, columns: Ints, typical_spread: float) -> list[Gene]:
    """Summarise some of the cohort's genes, without their terms or annotation."""
    ids, classes = [training.cohort.genes[column] for column in columns], training.cohort.classes
    examples = training.examples_of(columns)
    values = examples.values(np.arange(len(ids)))
    means, deviations, spread = class_summaries(values, examples, typical_spread)
    outward, unit = np.array([[-1.0], [1.0]]), training.transform
    summary = middle_90(means, deviations).clip(unit.lowest, unit.highest)
    reach = USUAL_REACH * deviations
    usual = np.array([(means - reach).min(axis=0), (means + reach).max(axis=0)])
    expected = usual.clip(unit.lowest, unit.highest) + outward * EXPECTED_MARGIN * spread
    possible = expected + outward * POSSIBLE_MARGIN * np.diff(expected, axis=0)
    summary, expected, possible, spread = (
        np.clip(round_like(numbers, spread), -LARGEST, LARGEST)
        for numbers in (summary, expected, possible, spread)
    )
    return [
        Gene(
            id=gene,
            expected=Range(low=expected[0, g], high=expected[1, g]),
            possible=Range(low=possible[0, g], high=possible[1, g]),
            spread=spread[g],
            by_class=dict(
                zip(classes, map(class_summary, summary[:, :, g].T.tolist()), strict=True)
            ),
        )
        for g, gene in enumerate(ids)
    ]


def middle_90(means: Floats, deviations: Floats) -> Floats:
    """Stack the 5th, 50th and 95th percentiles of some normal curves."""
    return np.array([means - 1.645 * deviations, means, means + 1.645 * deviations])


def class_summary(numbers: Floats | list[float]) -> ClassSummary:
    return ClassSummary(low=numbers[0], median=numbers[1], high=numbers[2])


def class_summaries(
    values: Floats, examples: Examples, typical_spread: float
) -> tuple[Floats, Floats, Floats]:
    """From (genes, examples), return (classes, genes) means and deviations, and each gene's spread.

    A small class gets the deviation of all the classes, and one with hardly any measured value
    their mean too, since its own would give away its patients' values.
    """
    known, in_class = ~np.isnan(values), np.eye(examples.n_classes)[examples.labels]
    counts, totals = known @ in_class, np.nan_to_num(values) @ in_class
    measured = np.maximum(known.sum(axis=1, keepdims=True), 1)
    overall = totals.sum(axis=1, keepdims=True) / measured * (measured >= MIN_CLASS)
    # A fold's class may be smaller than any that is saved, and still needs its own mean.
    enough = counts >= np.minimum(in_class.sum(axis=0), MIN_CLASS).clip(min=1)
    means = np.where(enough, totals / np.maximum(counts, 1), overall)
    residuals = np.nan_to_num(values - means[:, examples.labels])
    squares = residuals**2 @ in_class
    pooled = squares.sum(axis=1, keepdims=True) / np.maximum(measured - examples.n_classes, 1)
    variances = np.where(counts >= SMALL_CLASS, squares / np.maximum(counts - 1, 1), pooled)
    spread = np.abs(residuals).sum(axis=1) / measured[:, 0] + DAMPING * typical_spread
    return means.T, np.sqrt(variances).T, np.maximum(spread, SMALLEST)


def control_genes(moments: Moments, allowed: Bools) -> Ints:
    """Pick high and low genes that vary little. A wrong scale or scrambled ids show in them."""
    level = moments.means.mean(axis=0)
    variation = moments.variation + moments.typical_spread / 2
    usable = allowed & moments.usable & (moments.spread > 0)
    offset = level - np.median(level)
    score = (np.abs(offset) + level.std() + moments.typical_spread) / variation
    high, low = np.flatnonzero(usable & (offset > 0)), np.flatnonzero(usable & (offset <= 0))
    best_high = high[strongest(score[high], 2 * LOW_CONTROLS)]
    return np.r_[best_high, low[strongest(score[low], LOW_CONTROLS)]]


def fit_ranges(
    training: TrainingSet, columns: Ints, is_control: Bools, typical_spread: float
) -> tuple[list[Gene], Checks]:
    """Return the genes with their ranges, and the limits, for a model that is not portable."""
    genes = with_possible_values(summarise_genes(training, columns, typical_spread), training)
    raw = training.cohort.values[np.ix_(training.native_rows, columns)].T
    values = training.to_unit(training.rows, columns).T
    checks = range_limits(genes, raw, values, training.transform)
    if is_control.sum() >= LOW_CONTROLS:
        return genes, checks
    # With so few control genes to show a shift, their ranges are narrower, and half of them do.
    for k in np.flatnonzero(is_control):
        usual = genes[k].by_class.values()
        low, high = min(summary.low for summary in usual), max(summary.high for summary in usual)
        genes[k] = genes[k].updated(expected=Range(low=low, high=high))
    share = (max(int(is_control.sum()) / 2, MIN_MIXTURE_MARKERS) - 0.5) / len(columns)
    return genes, checks.updated(max_one_sided=round(min(checks.max_one_sided, share), 3))


def fit_portable_ranges(
    training: TrainingSet, columns: Ints, reversible: bool, typical_spread: float
) -> tuple[list[Gene], Checks]:
    """Another platform may put a gene at any rank, so reject only what looks scrambled.

    If the genes' order is `reversible`, only their signs can tell log ratios from Ct values.
    """
    genes, any_rank = summarise_genes(training, columns, typical_spread), Range(low=0, high=100)
    rng, values = np.random.default_rng(0), training.cohort.values
    rows = rng.choice(training.rows, 1000)  # So many scrambled samples give a steady percentile.
    drawn = values[rows, rng.integers(values.shape[1], size=(len(columns), len(rows)))]
    scrambled = training.transform.apply(drawn, drawn[np.isin(columns, training.reference)], None)
    by_chance = round(np.percentile(_distances(genes, scrambled), 1), 2)
    usual = farthest_usual(genes, training.to_unit(training.rows, columns).T)
    return [gene.updated(expected=any_rank, possible=any_rank) for gene in genes], Checks(
        max_missing=MAX_MISSING,
        max_one_sided=1.0,
        max_unusual=1.0,
        max_distance=max(usual, by_chance, SMALLEST),
        min_negative=_min_negative(values[np.ix_(training.rows, columns)].T) if reversible else 0.0,
    )


def with_possible_values(genes: list[Gene], training: TrainingSet) -> list[Gene]:
    """Allow for what an undetected gene, a housekeeper or a 0 means in the model's unit.

    A 0 can only be a missing value that was filled in if its gene stays clear of 0, or if the
    platform's unlogged values hardly ever reach it. Such genes are marked as `positive`.
    """
    transform = training.transform

    def possible(gene: Gene) -> Range:
        if gene.id not in training.reference_genes:
            return Range(low=min(gene.possible.low, transform.lowest), high=gene.possible.high)
        low, high = gene.expected.low - HOUSEKEEPER_MARGIN, gene.expected.high + HOUSEKEEPER_MARGIN
        return Range(low=round(low, 1), high=round(high, 1))

    if transform.needs_housekeepers:
        return [gene.updated(possible=possible(gene)) for gene in genes]
    values = inspected(training.cohort.values, training.native_rows)
    if transform.settings.floor and np.mean(values <= 0) <= RARE:
        return [gene.updated(positive=True) for gene in genes]
    if not transform.inexact and np.mean(values < 0) > RARE:  # A log ratio may well be 0.
        return genes
    # A count of 0 is beyond chance only where the shallowest library would expect three reads.
    faint = np.array([3.0 if transform.needs_library_size else 0.0])
    (zero,) = transform.apply(faint, np.empty(0), np.array([transform.settings.fewest_reads]))
    return [gene.updated(positive=True) if gene.expected.low > zero else gene for gene in genes]


def range_limits(
    genes: Sequence[Gene], raw: Floats, values: Floats, transform: Transform
) -> Checks:
    """Set the limits from the (genes, samples) training values, before and after the transform."""
    return USUAL_LIMITS.updated(
        min_negative=0.0 if transform.inexact else _min_negative(raw),
        max_negative=1.0 if (raw < 0).any() else MANY_NEGATIVE,
        max_distance=max(USUAL_LIMITS.max_distance, farthest_usual(genes, values)),
    )


def _min_negative(values: Floats) -> float:
    """Ask for some negative values if nearly all training samples had many."""
    measured = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    negative = (values < 0).sum(axis=0) / measured
    return RARE if np.percentile(negative, 100 - USUAL_PERCENTILE) >= MANY_NEGATIVE else 0.0


def farthest_usual(genes: Sequence[Gene], values: Floats) -> float:
    """Return the distance from the nearest class that samples like these hardly ever pass."""
    usual = np.percentile(_distances(genes, values), USUAL_PERCENTILE)
    return round(DISTANCE_MARGIN * float(usual), 2)


def _distances(genes: Sequence[Gene], values: Floats) -> Floats:
    centres = np.array([[summary.median for summary in g.by_class.values()] for g in genes])
    spread = np.array([[gene.spread] for gene in genes])
    measured = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    return class_distance(values, centres, spread) / measured
