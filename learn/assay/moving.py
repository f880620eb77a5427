"""Moving a parent's rule file into a new unit, along a straight line for each gene."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from generules.learn.cohort.alignment import GeneMap
from generules.learn.cohort.cohort import USUAL_REACH, TrainingSet
from generules.learn.rounding import round_like
from generules.learn.scorecard.calibration import without_prevalence
from generules.learn.scorecard.checks import MIN_TISSUE_GENES, can_show_a_class
from generules.learn.scorecard.ranges import (
    EXPECTED_MARGIN,
    POSSIBLE_MARGIN,
    class_summary,
    middle_90,
    range_limits,
    with_possible_values,
)
from generules.learn.trunks.rules import exclusive
from generules.rules.arrays import Floats
from generules.rules.format.schema import (
    FORMAT_VERSION,
    SMALLEST,
    Decision,
    Gene,
    Range,
    RuleFile,
    TrunkRule,
)
from generules.rules.ruleset import RuleSet

# A portable parent allows any rank, so its genes get a range of so many spreads beyond the classes.
OPEN_RANGE = 4.0
STEADIEST = 0.25  # A few samples may understate a housekeeper's spread, so it is at least this.


def class_profiles(file: RuleFile) -> tuple[Floats, Floats]:
    """Return a model's (genes, classes) means, and each gene's variance within the classes."""
    by_class = ([gene.by_class[name] for name in file.classes] for gene in file.genes)
    summaries = np.array([[[s.low, s.median, s.high] for s in row] for row in by_class])
    # These are Pearson and Tukey's mean and deviation, from the 5th, 50th and 95th percentiles.
    means, within = summaries @ [0.185, 0.63, 0.185], summaries @ [-1, 0, 1] / 3.25
    least = np.array([gene.spread for gene in file.genes]) ** 2 / 16
    return means, np.maximum((within**2).mean(axis=1), least)


class Line(NamedTuple):
    """One gene's way to the new unit. Calling it moves some values, and rounds them."""

    offset: float
    slope: float
    error: float
    spread: float  # The gene has this spread in the new unit.

    def __call__(self, *values: float, digits: int = 2) -> list[float]:
        moved = self.offset + self.slope * np.array(values)
        return list(map(float, round_like(moved, self.spread, digits)))

    def above(self, limit: float) -> float:
        """Move an upper limit, with room for the line's own error."""
        return self(limit + self.error / self.slope)[0]


def moved_file(
    parent: RuleSet, training: TrainingSet, lines: GeneMap, new: Floats, lost: Container[str]
) -> tuple[RuleFile, Floats]:
    """`new` has the bridging samples' values of the parent's genes.

    Also returns their values of the new file's genes, among which the housekeepers come last.
    """
    file, cohort, rows = parent.file, training.cohort, training.rows
    spreads = np.hypot(lines.slope * [gene.spread for gene in file.genes], lines.error / 2)
    each = map(Line, lines.offset, lines.slope, lines.error, spreads.clip(SMALLEST).tolist())
    line = dict(zip(parent.genes, each, strict=True))
    kept = [g for g, gene in enumerate(parent.genes) if gene not in lost]
    portable = parent.engine.transform.portable
    genes = [_gene(file.genes[g], line[parent.genes[g]], new[g], portable) for g in kept]
    housekeepers = training.to_unit(rows, training.reference).T
    for column, seen in zip(training.reference, housekeepers, strict=True):
        genes.append(_housekeeper(cohort.genes[column], file.classes, seen))
    ranged = [k for k, gene in enumerate(genes) if not gene.profile_only]
    values = np.r_[new[kept], housekeepers]
    raw = cohort.values[rows].T if training.transform.inexact else values[ranged]
    correlation_checks = {
        key: check.updated(
            genes=left, tumour_genes=[g for g in check.tumour_genes or () if g not in lost] or None
        )
        for key, check in file.checks.correlation_checks.items()
        if len(left := [gene for gene in check.genes if gene not in lost]) >= MIN_TISSUE_GENES
    }
    mixtures = [
        mixture.updated(limits=limits)
        for mixture in file.checks.mixtures or ()
        for limits in [{g: line[g].above(x) for g, x in mixture.limits.items() if g not in lost}]
        if can_show_a_class(limits)
    ]
    checks = range_limits([genes[k] for k in ranged], raw, values[ranged], training.transform)
    branches = [rule for rule in file.trunk_rules if rule.if_[0].gene not in lost]
    moved = file.updated(
        format_version=FORMAT_VERSION,
        input=training.transform.settings,
        fuzzy_rules=[
            rule.updated(evidence=None)
            for rule in file.fuzzy_rules
            if not any(test.gene in lost for test in rule.if_)
        ],
        trunk_rules=exclusive([_branch(rule, line[rule.if_[0].gene]) for rule in branches]),
        decision=_decision(parent, lost),
        checks=checks.updated(**correlation_checks, mixtures=mixtures or None),
        genes=with_possible_values(genes, training),
        selection=None,
    )
    return moved, values


def _gene(gene: Gene, line: Line, seen: Floats, open_ranges: bool) -> Gene:
    """`seen` has the bridging samples' values, which the expected range takes in."""
    low, high = gene.expected.low, gene.expected.high
    if open_ranges:
        low = min(summary.low for summary in gene.by_class.values()) - OPEN_RANGE * gene.spread
        high = max(summary.high for summary in gene.by_class.values()) + OPEN_RANGE * gene.spread
    ends = np.array(line(low, high)) + np.array([-2, 2]) * line.error
    return gene.updated(
        terms={term: _trapezoid(corners, line) for term, corners in gene.terms.items()},
        by_class={
            c: class_summary(line(s.low, s.median, s.high)) for c, s in gene.by_class.items()
        },
        reference=None,
        positive=None,  # What a 0 means is for the new platform to say.
        **_ranges(np.r_[ends, _usual(seen)], line.spread),
    )


def _housekeeper(name: str, classes: list[str], seen: Floats) -> Gene:
    spread = float(np.hypot(seen.std(), STEADIEST))
    summary = class_summary(round_like(middle_90(seen.mean(), seen.std()), spread))
    ends = _usual(seen) + np.array([-2, 2]) * EXPECTED_MARGIN * spread
    by_class = dict.fromkeys(classes, summary)
    return Gene(id=name, reference=True, by_class=by_class, **_ranges(ends, spread))


def _usual(seen: Floats) -> Floats:
    """Return the bridging samples' usual range. Their extremes would be two patients' values."""
    seen = seen[~np.isnan(seen)]
    return seen.mean() + USUAL_REACH * seen.std() * np.r_[-1, 1] if len(seen) > 2 else np.empty(0)


def _branch(rule: TrunkRule, line: Line) -> TrunkRule:
    (value,) = line(rule.if_[0].value, digits=3)
    return rule.updated(if_=[rule.if_[0].updated(value=value)], evidence=None)


def _decision(parent: RuleSet, lost: Container[str]) -> Decision:
    """A lost rule is taken to fire as it does on average, so that no boundary moves."""
    file, decision = parent.file, without_prevalence(parent.file)
    baseline, needed = dict(decision.baseline), dict(decision.min_points)
    second = {name: dict((decision.head_starts or {}).get(name, {})) for name in file.classes}
    lines = set[frozenset[str]]()
    for rule, firing in zip(file.fuzzy_rules, parent.typical_strengths, strict=True):
        gains, name = rule.weight * firing, rule.then
        if not any(test.gene in lost for test in rule.if_):
            lines |= {frozenset((name, rival)) for rival in rule.against or ()}
        elif rule.against:
            for rival in rule.against:
                halfway = gains[[file.classes.index(name), file.classes.index(rival)]].mean()
                second[name][rival] = round(second[name].get(rival, 0.0) + float(halfway), 2)
        else:
            baseline[name] = round(baseline[name] + float(gains.mean()), 2)
            if needed:  # Its own class earned more than the mean, so it may now show fewer points.
                rest = float(gains[file.classes.index(name)] - gains.mean())
                needed[name] = round(needed[name] - rest / 2, 2)
    kept = {
        c: {rival: n for rival, n in by_rival.items() if {c, rival} in lines}
        for c, by_rival in second.items()
    }
    return decision.updated(
        baseline=baseline,
        min_points=needed,
        head_starts={c: by_rival for c, by_rival in kept.items() if by_rival} or None,
        min_lead=decision.min_lead if lines else None,
    )


def _trapezoid(corners: list[float | None], line: Line) -> list[float | None]:
    """Move a term's corners, with as few digits as keep different corners apart."""
    distinct = sorted({corner for corner in corners if corner is not None})
    for digits in range(3, 16):
        if len(set(moved := line(*distinct, digits=digits))) == len(distinct):
            break
    return [None if corner is None else moved[distinct.index(corner)] for corner in corners]


def _ranges(reached: Floats, spread: float) -> dict[str, Any]:
    expected = np.array([np.nanmin(reached), np.nanmax(reached)])
    possible = expected + np.array([-1, 1]) * POSSIBLE_MARGIN * np.ptp(expected)
    (a, b), (c, d) = round_like(np.array([expected, possible]), spread).tolist()
    rounded = float(round_like(np.array(spread), spread))
    return {"expected": Range(low=a, high=b), "possible": Range(low=c, high=d), "spread": rounded}
