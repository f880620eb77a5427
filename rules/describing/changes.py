"""The smallest change to a sample that would alter its result."""

from dataclasses import dataclass

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.format.schema import Gene
from generules.rules.ruleset import RuleSet

STEPS_PER_GENE = 60  # More find a slightly smaller change, and slow each report.


@dataclass(frozen=True)
class Change:
    gene: Gene
    to: float  # in the declared unit


def smallest_change(rules: RuleSet, values: Floats) -> list[Change]:
    """Find the fewest genes whose values could withdraw a call, or make one where there is none.

    Of the single genes that would do, it takes the one that has to move least, in spreads. If none
    would, it moves the most telling gene all the way and looks again. Empty if nothing helps.
    """
    engine, genes = rules.engine, rules.file.genes
    start = engine.decide(values[:, None])
    was_called, leader = bool(start.called[0]), start.leader[0]
    free = [g for g in engine.checks.deciding.tolist() if not np.isnan(values[g])]
    accepted = engine.checks.accepted
    trials = {g: _trial_values(rules, genes[g], *accepted[g]) for g in free}
    free = [g for g in free if len(trials[g])]
    values, changes = values.copy(), list[Change]()
    while free:
        row = np.concatenate([np.full(len(trials[g]), g) for g in free])
        to = np.concatenate([trials[g] for g in free])
        moved = np.repeat(values[:, None], len(row), axis=1)
        moved[row, np.arange(len(row))] = to
        found = engine.decide(moved)
        altered = found.called != was_called
        if was_called:
            altered |= found.leader != leader
        distance = np.abs(to - values[row]) / [genes[g].spread for g in row]
        if altered.any():
            best = np.where(altered, distance, np.inf).argmin()
            return [*changes, Change(genes[row[best]], to[best])]
        # With the trunk in charge the points are flat between thresholds, and distance decides.
        lead = found.points[leader] - np.delete(found.points, leader, axis=0).max(axis=0)
        best = np.lexsort((distance, np.round(lead if was_called else -lead, 9)))[0]
        changes.append(Change(genes[row[best]], to[best]))
        values[row[best]] = to[best]
        free.remove(row[best])
    return []


def _trial_values(rules: RuleSet, gene: Gene, lowest: float, highest: float) -> Floats:
    """Round values that cover those of a gene's thresholds that a sample can reach."""
    edges = [x for corners in gene.terms.values() for x in corners if x is not None]
    edges += [rule.if_[0].value for rule in rules.file.trunk_rules if rule.if_[0].gene == gene.id]
    places = 1 - int(np.floor(np.log10(gene.spread)))
    around = np.add.outer(edges, np.array([-1, 0, 1]) * 10.0**-places).ravel()
    grid = np.linspace(min(edges), max(edges), STEPS_PER_GENE)
    values = np.unique(np.concatenate([grid, around]).clip(lowest, highest).round(places)) + 0.0
    return values[(lowest <= values) & (values <= highest)]
