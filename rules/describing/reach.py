"""The classes that no sample could be called, and the rules that none could fire."""

import math
from collections.abc import Iterator

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.ruleset import RuleSet


def never_called(rules: RuleSet) -> list[str]:
    """Give each class its greatest lead over every rival at once, so a warning is never false."""
    decision = rules.file.decision
    if not rules.file.about.signal:  # Its own warning says that it calls nothing.
        return []
    leads, possible = _by_trunk(rules) if decision.primary == "trunk" else _by_fuzzy_rules(rules)
    best = probabilities(-leads.T, decision.scale, decision.doubt).diagonal()
    reached = possible & (best >= rules.engine.thresholds)
    return [name for name, can in zip(rules.classes, reached, strict=True) if not can]


def _by_fuzzy_rules(rules: RuleSet) -> tuple[Floats, np.ndarray]:
    """The greatest [a, b] lead of a over b, and whether each class can reach its `min_points`."""
    file, fuzzy, n = rules.file, rules.engine.fuzzy, len(rules.classes)
    # A gene's points are greatest at a corner of one of its terms, or at an end of its range.
    corners = np.zeros((len(file.genes), 14))
    for row, gene in zip(corners, file.genes, strict=True):
        edges = [x for term in gene.terms.values() for x in term if x is not None]
        row[: len(edges) + 2] = [-np.inf, np.inf, *edges]
    firing = fuzzy.firing(corners.clip(*rules.engine.checks.accepted.T[..., None]))
    points, joint = np.zeros((len(corners), n + 1, corners.shape[1])), np.zeros(n)
    for rule, row, strength in zip(file.fuzzy_rules, fuzzy.rows[0], firing, strict=True):
        if rule.against:
            continue
        if len(rule.if_) == 1:
            points[row, rules.classes.index(rule.then)] += rule.weight * strength
        else:  # taken to fire for its own class only
            joint[rules.classes.index(rule.then)] += rule.weight
    start = np.append(fuzzy.starts[:n], 0)  # The last "class" has no points, so a lead is a total.
    leads = np.array([(points[:, [a]] - points).max(axis=2).sum(axis=0) for a in range(n)])
    leads += (start[:n] + joint)[:, None] - start
    np.fill_diagonal(leads, 0)
    rules_on = np.ones((len(file.fuzzy_rules), 1)) * [1, 0]
    full, empty = np.moveaxis(fuzzy.by_line(fuzzy.sums(rules_on))[1], 2, 0)
    leads[:, :n] += (full - empty.T).max(axis=1, keepdims=True) * (1 - np.eye(n))
    return leads[:, :n], leads[:, n] >= rules.engine.min_points


def _by_trunk(rules: RuleSet) -> tuple[Floats, np.ndarray]:
    points, idle = rules.engine.trunks.points.copy(), {*never_firing(rules)}
    for t, trunk in enumerate(rules.engine.trunks.trunks):  # (positions, trunks, classes)
        points[[r for r, rule in enumerate(trunk) if rule.id in idle], t] = 0
    leads = (points[..., None] - points[:, :, None]).max(axis=0).sum(axis=0)
    return leads, points.max(axis=(0, 1)) > 0


def never_firing(rules: RuleSet) -> Iterator[str]:
    """Narrow each gene's possible range by the conditions, and see whether anything is left."""
    for rule in rules.file.fuzzy_rules:
        left = {test.gene: _possible(rules, test.gene) for test in rule.if_}
        for test in rule.if_:
            a, _, _, d = rules.gene_by_id[test.gene].terms[test.is_]
            low, high = left[test.gene]
            left[test.gene] = (
                max(low, -math.inf if a is None else a),
                min(high, math.inf if d is None else d),
            )
        if any(low >= high for low, high in left.values()):
            yield rule.id
    for trunk in rules.engine.trunks.trunks:
        left = {branch.if_[0].gene: _possible(rules, branch.if_[0].gene) for branch in trunk}
        for branch in trunk:
            gene, value = branch.if_[0].gene, branch.if_[0].value
            at_most, (low, high) = branch.if_[0].is_ == "at_most", left[gene]
            unreached = any(low >= high for low, high in left.values())
            if unreached or (value <= low if at_most else value >= high):
                yield branch.id
            left[gene] = (max(low, value), high) if at_most else (low, min(high, value))


def _possible(rules: RuleSet, gene: str) -> tuple[float, float]:
    """The values that a gene can take, as an open interval."""
    low, high = rules.engine.checks.accepted[rules.genes.index(gene)]
    return math.nextafter(low, -math.inf), math.nextafter(high, math.inf)
