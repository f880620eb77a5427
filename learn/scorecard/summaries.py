"""What the training samples say of each gene: its ranges, its spread and each class's summary.

All come from means and standard deviations, since a percentile or an extreme is a patient's value.
"""

import numpy as np

from generules.learn.cohort.cohort import USUAL_REACH, TrainingSet
from generules.learn.cohort.examples import Examples
from generules.learn.cohort.labels import MIN_CLASS, SMALL_CLASS
from generules.learn.rounding import round_like
from generules.rules.arrays import Floats, Ints
from generules.rules.format.schema import LARGEST, SMALLEST, ClassSummary, Gene, Range

MIDDLE_90 = 1.645  # standard deviations
DAMPING = 0.4  # in typical spreads: chosen genes vary less in training than they will later
# Wider margins reject fewer clean samples, and miss smaller shifts and slips.
EXPECTED_MARGIN = 1.5  # in spreads
POSSIBLE_MARGIN = 2.0  # in widths of the expected range


def summarise_genes(training: TrainingSet, columns: Ints, typical_spread: float) -> list[Gene]:
    """Summarise some of the cohort's genes, without their terms or annotation."""
    ids, classes = [training.cohort.genes[column] for column in columns], training.cohort.classes
    examples = training.examples_of(columns)
    values = examples.values(np.arange(len(ids)))
    means, deviations, spread = class_summaries(values, examples, typical_spread)
    outward, unit = np.array([[-1.0], [1.0]]), training.transform
    summary = means[:, None] + MIDDLE_90 * np.array([[-1], [0], [1]]) * deviations[:, None]
    summary = summary.clip(unit.lowest, unit.highest)
    reach = USUAL_REACH * deviations
    usual = np.clip(
        [(means - reach).min(axis=0), (means + reach).max(axis=0)], unit.lowest, unit.highest
    )
    expected = usual + outward * EXPECTED_MARGIN * spread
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
            by_class={
                name: ClassSummary(low=low, median=median, high=high)
                for name, (low, median, high) in zip(
                    classes, summary[:, :, g].tolist(), strict=True
                )
            },
        )
        for g, gene in enumerate(ids)
    ]


def class_summaries(
    values: Floats, examples: Examples, typical_spread: float
) -> tuple[Floats, Floats, Floats]:
    """From (genes, examples), return (classes, genes) means and deviations, and each gene's spread.

    A class too small to hide its members gets the deviation, or also the mean, of all the classes.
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
