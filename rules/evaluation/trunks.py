"""Evaluating trunk rules. Values are (genes, samples) arrays in the model's unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import look_up
from generules.rules.format.schema import TrunkRule, group_trunks


@dataclass(frozen=True)
class Descent:
    """Where each sample stopped on its way down each trunk, and the points that it got there."""

    stop: Ints  # For (trunks, samples), the rule's position, or the trunk's length if none held.
    blocked: Bools  # It marks the samples for which a trunk stopped at a missing gene.
    points: Floats  # They are (classes, samples), and all 0 unless a rule fired in every trunk.
    answer: Ints  # This is the leading class if it has positive points, and else -1.


def signed_weight(rule: TrunkRule, name: str) -> float:
    """Return the points that a rule gives a class when it fires."""
    if rule.then is None:
        return -rule.weight if rule.trunk == name else 0.0
    return rule.weight if rule.then == name else 0.0


class TrunkRules:
    """The trunks of a model as (positions, trunks) arrays."""

    def __init__(self, rules: Sequence[TrunkRule], genes: Sequence[str], classes: Sequence[str]):
        self.trunks = group_trunks(rules) or [[]]
        row_of = {gene: row for row, gene in enumerate(genes)}
        # Every trunk ends in padding that always holds and never counts as an answer.
        shape = max(map(len, self.trunks)) + 1, len(self.trunks)
        self.rows = np.zeros(shape, np.int64)
        self.signs, self.bounds = np.ones((*shape, 1)), np.full((*shape, 1), -np.inf)
        self.points = np.zeros((*shape, len(classes)))
        for t, trunk in enumerate(self.trunks):
            for r, rule in enumerate(trunk):
                test = rule.if_[0]
                # With its sign reversed, an "at most" test reads as an "at least" test.
                sign = 1.0 if test.is_ == "at_least" else -1.0
                self.rows[r, t], self.signs[r, t] = row_of[test.gene], sign
                self.bounds[r, t] = sign * test.value
                self.points[r, t] = [signed_weight(rule, name) for name in classes]
        self.lengths = np.array([[len(trunk)] for trunk in self.trunks])

    def descend(self, values: Floats) -> Descent:
        x = values[self.rows]
        stop = (~(x * self.signs < self.bounds)).argmax(axis=0)  # A missing value stops there too.
        inside = stop < self.lengths
        blocked = (np.isnan(np.take_along_axis(x, stop[None], 0)[0]) & inside).any(axis=0)
        # Each class gets points from one trunk only, so the order of this sum does not matter.
        by_rule = self.points.reshape(-1, self.points.shape[2]).T
        gains = look_up(by_rule, stop * len(self.trunks) + np.arange(len(self.trunks))[:, None])
        points = gains.sum(axis=1) * (inside.all(axis=0) & ~blocked)
        answer = np.where(points.max(axis=0) > 0, points.argmax(axis=0), -1)
        return Descent(stop, blocked, points, answer)
