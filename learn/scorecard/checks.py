"""Fitting the checks on a sample: the genes that they read, and their limits."""

from collections.abc import Sequence

import numpy as np

from generules.learn.cohort.cohort import TrainingSet, inspected
from generules.learn.cohort.quality import MAX_MISSING
from generules.learn.cohort.screening import Moments, strongest
from generules.learn.cohort.splits import Splits
from generules.learn.scorecard.learning import RuleList
from generules.learn.scorecard.mixtures import fit_mixtures
from generules.learn.scorecard.summaries import summarise_genes
from generules.learn.scorecard.tissue import fit_tissue, tissue_genes
from generules.learn.trunks.rules import TrunkList
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.measures import FEWEST, class_distance
from generules.rules.format.schema import SMALLEST, Checks, Gene, Range

# More genes make the checks steadier, and the model longer to measure. Low genes are noisier.
HIGH_CHECK_GENES = 16
LOW_CHECK_GENES = 8
# Shares of the genes. Lower limits notice smaller shifts, and reject more unusual tumours.
MAX_ONE_SIDED = 0.3
MAX_UNUSUAL = 0.25
FEWEST_READS = 3  # that a gene must be expected to have, before a count of 0 is beyond chance
RARE = 0.001  # the share of training values at or under 0 that may be stray ones
MAX_DISTANCE = 1.5  # in spreads; a lower limit rejects true samples from a study's later batches
# The limit also lies this far past this percentile of the training samples, which are nearer their
# own medians than new ones will be.
DISTANCE_MARGIN, USUAL_PERCENTILE = 1.15, 95
MANY_NEGATIVE = 0.15  # of a sample's values; log ratios have more, and other units fewer
HOUSEKEEPER_MARGIN = 1.0  # doublings past its expected range; an invalid one shifts every gene
N_SCRAMBLED = 1000  # enough for a steady 1st percentile


def fit_checks(
    training: TrainingSet, fuzzy: RuleList, trunks: TrunkList, splits: Splits
) -> tuple[list[Gene], Checks]:
    """Return the summary of every gene that the model reads, and the checks' limits."""
    moments = splits.whole.moments
    in_rules = np.concatenate([fuzzy.columns, trunks.columns])
    allowed = training.biological
    tissue = fit_tissue(training, splits, allowed)
    mixtures = fit_mixtures(training, moments, allowed)
    others = training.reference
    if not training.transform.portable:
        allowed[in_rules] = False
        others = np.r_[others, training.columns[control_genes(moments, allowed)]]
    ranged = np.array(list(dict.fromkeys([*training.columns[in_rules], *others])))
    genes, checks = _ranges(training, ranged, moments)
    listed = {gene for mixture in mixtures or () for gene in mixture.limits}
    listed.update([*tissue.genes, *(tissue.tumour_genes or ())] if tissue else ())
    further = training.columns[[str(gene) in listed for gene in training.names.genes]]
    profile = summarise_genes(training, np.setdiff1d(further, ranged), moments.typical_spread)
    genes += [gene.updated(profile_only=True) for gene in profile]
    controls = np.flatnonzero(~np.isin(ranged, training.columns[fuzzy.columns])).tolist()
    if len(controls) < LOW_CHECK_GENES and not training.transform.portable:
        # With so few to show a shift, their ranges are narrower, and half of them suffice.
        for k in controls:
            genes[k] = _narrowed(genes[k])
        share = (max(len(controls) / 2, FEWEST) - 0.5) / len(ranged)
        checks = checks.updated(max_one_sided=round(min(checks.max_one_sided, share), 3))
    return genes, checks.updated(tissue=tissue, mixtures=mixtures)


def _narrowed(gene: Gene) -> Gene:
    usual = gene.by_class.values()
    low, high = min(summary.low for summary in usual), max(summary.high for summary in usual)
    return gene.updated(expected=Range(low=low, high=high))


def _ranges(training: TrainingSet, columns: Ints, moments: Moments) -> tuple[list[Gene], Checks]:
    genes = summarise_genes(training, columns, moments.typical_spread)
    raw = training.cohort.values[np.ix_(training.native_rows, columns)].T
    values = training.to_unit(training.rows, columns).T
    if training.transform.portable:
        # Where genes have no usual order, only their signs tell log ratios from Ct values.
        signs = _min_negative(raw) if _reversible(moments) else 0.0
        return portable_limits(genes, values, _scrambled(training, columns), signs)
    genes = as_the_unit_allows(genes, training)
    return genes, range_limits(genes, raw, values, training.is_native(training.rows))


def as_the_unit_allows(genes: list[Gene], training: TrainingSet) -> list[Gene]:
    """Fit the possible ranges to what a 0, an undetected gene or a housekeeper means."""
    transform = training.transform
    if not transform.needs_housekeepers:
        return excluding_zero(genes, training)

    def possible(gene: Gene) -> Range:
        if gene.id not in training.reference_genes:
            return Range(low=min(gene.possible.low, transform.lowest), high=gene.possible.high)
        low, high = gene.expected.low - HOUSEKEEPER_MARGIN, gene.expected.high + HOUSEKEEPER_MARGIN
        return Range(low=round(low, 1), high=round(high, 1))

    return [gene.updated(possible=possible(gene)) for gene in genes]


def control_genes(moments: Moments, allowed: Bools) -> Ints:
    """Genes that vary little, high and low. A wrong scale or scrambled ids show most in them."""
    level = moments.means.mean(axis=0)
    variation = moments.variation + moments.typical_spread / 2
    usable = allowed & (moments.usable > 0) & (moments.spread > 0)
    offset = level - np.median(level)
    score = (np.abs(offset) + level.std() + moments.typical_spread) / variation
    chosen = []
    for side, n in ((offset > 0, HIGH_CHECK_GENES), (offset <= 0, LOW_CHECK_GENES)):
        pool = np.flatnonzero(usable & side)
        chosen.append(pool[strongest(score[pool], n)] if len(pool) else pool)
    return np.concatenate(chosen)


def excluding_zero(genes: list[Gene], training: TrainingSet) -> list[Gene]:
    """Mark the genes for which a 0 can only be a missing value that was filled in.

    Those are the genes that stay clear of 0, and all unlogged ones on a platform that hardly ever
    reaches it. A shallow library lacks many genes, so counts are judged at the least depth.
    """
    transform, values = training.transform, inspected(training.cohort.values, training.native_rows)
    if transform.settings.floor and np.mean(values <= 0) <= RARE:
        return [gene.updated(positive=True) for gene in genes]
    if not transform.inexact and np.mean(values < 0) > RARE:  # A log ratio may well be 0.
        return genes
    faint = np.array([FEWEST_READS if transform.needs_library_size else 0.0])
    (zero,) = transform.apply(faint, np.empty(0), np.array([transform.settings.fewest_reads]))
    return [gene.updated(positive=True) if gene.expected.low > zero else gene for gene in genes]


def range_limits(
    genes: Sequence[Gene], raw: Floats, values: Floats, native: Bools | slice = slice(None)
) -> Checks:
    """Set the limits from the (genes, samples) training values, before and after the transform.

    `raw` has only the `native` samples, which were measured on the model's own platform.
    """
    untransformed = np.array_equal(raw, values[:, native], equal_nan=True)
    return Checks(
        max_missing=MAX_MISSING,
        max_one_sided=MAX_ONE_SIDED,
        max_unusual=MAX_UNUSUAL,
        min_negative=_min_negative(raw) if untransformed else 0.0,
        max_negative=1.0 if (raw < 0).any() else MANY_NEGATIVE,
        max_distance=max(MAX_DISTANCE, farthest_usual(genes, values)),
    )


def portable_limits(
    genes: Sequence[Gene], ranks: Floats, scrambled: Floats, min_negative: float
) -> tuple[list[Gene], Checks]:
    """Another platform may put a gene at any rank, so reject only what looks scrambled."""
    random = np.percentile(distances(genes, scrambled), 1)
    any_rank = Range(low=0, high=100)
    opened = [gene.updated(expected=any_rank, possible=any_rank) for gene in genes]
    return opened, Checks(
        max_missing=MAX_MISSING,
        max_one_sided=1.0,
        max_unusual=1.0,
        max_distance=max(farthest_usual(genes, ranks), round(random, 2), SMALLEST),
        min_negative=min_negative,
    )


def _reversible(moments: Moments) -> bool:
    """Whether one class with its order reversed would look like another to the tissue check."""
    genes = tissue_genes(moments, moments.usable > 0)
    centred = moments.means[:, genes] - moments.means[:, genes].mean(axis=1, keepdims=True)
    return bool((centred @ centred.T).min() < 0)


def _min_negative(values: Floats) -> float:
    """Ask for some negative values if nearly all training samples had many."""
    measured = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    negative = (values < 0).sum(axis=0) / measured
    return RARE if np.percentile(negative, 100 - USUAL_PERCENTILE) >= MANY_NEGATIVE else 0.0


def _scrambled(training: TrainingSet, columns: Ints) -> Floats:
    """Training samples with their values shuffled among the genes, as (genes, samples)."""
    rng, values = np.random.default_rng(0), training.cohort.values
    rows = rng.choice(training.rows, N_SCRAMBLED)
    drawn = values[rows, rng.integers(values.shape[1], size=(len(columns), N_SCRAMBLED))]
    return training.transform.apply(drawn, drawn[np.isin(columns, training.reference)], None)


def farthest_usual(genes: Sequence[Gene], values: Floats) -> float:
    """The distance from the nearest class that samples like these hardly ever pass."""
    usual = np.percentile(distances(genes, values), USUAL_PERCENTILE)
    return round(DISTANCE_MARGIN * float(usual), 2)


def distances(genes: Sequence[Gene], values: Floats) -> Floats:
    medians = np.array([[[summary.median] for summary in g.by_class.values()] for g in genes])
    spread = np.array([gene.spread for gene in genes])[:, None, None]
    measured = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    return class_distance(values, medians, spread) / measured
