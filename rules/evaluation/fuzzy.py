"""Evaluating fuzzy rules. Values are (genes, samples) arrays in the model's unit.

The first line's rules give every class a score. The classes that are then within `min_lead` of the
best score remain, and the second line of the leader and each remaining rival is added. This is
step 4 of docs/specification.md, which uses the same names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import VALUE_LIMIT, look_up, ordered_sum, pick
from generules.rules.format.schema import FuzzyRule, Term

Terms = Mapping[Term, Sequence[float | None]]

# A trapezoid's open side gets these corners, which lie beyond any value, so it needs no branch.
_OPEN = (-2e30, -1e30, 1e30, 2e30)


class Bounds(NamedTuple):
    """Scores with each missing gene's membership at 0, and at 1. They are equal if none is."""

    least: Floats
    most: Floats


@dataclass(frozen=True)
class Tally:
    """Each sample's leading class, and (classes, samples) arrays that show how it leads."""

    leader: Ints
    points: Floats  # If genes are missing, these are the worst case for the leader.
    best_case: Floats  # These are the points if the missing genes all favour the leader.
    second_line_used: Bools  # It marks the rivals whose second line with the leader was counted.


def combine_lines(
    first: Bounds, second: Bounds | None, min_lead: float, complete: Bools | bool = True
) -> Tally:
    """Find each sample's leader, and every class's final points.

    `first` is (classes, samples), and `second` is (classes, rivals, samples). `complete` marks the
    samples that have a value for every gene of the rules.
    """
    least, most = first
    middle, classes = least + most, np.arange(len(least))[:, None]
    leader, worst, best = middle.argmax(axis=0), most, least
    used = np.full_like(least, False, bool)
    if second is not None:
        # If genes are missing, a class may remain with some of their values and not with others.
        may_remain, itself = most > least.max(axis=0) - min_lead, classes[:, None] == classes
        must_remain = ((least[:, None] > most - min_lead) | itself).all(axis=1)
        # The leader is the first remaining class that no other beats, on both lines together.
        both_lines = middle[:, None] + (second.least + second.most)
        holds_against = (both_lines >= both_lines.transpose(1, 0, 2)) | ~may_remain
        unbeaten = may_remain & holds_against.all(axis=1)
        leader = np.where(unbeaten.any(axis=0), unbeaten.argmax(axis=0), leader)
        # A rival's gain is its score in its second line with the leader, less the leader's score.
        most_gain = pick(second.most.transpose(1, 0, 2), leader) - pick(second.least, leader)
        least_gain = pick(second.least.transpose(1, 0, 2), leader) - pick(second.most, leader)
        # Where a second line may or may not count, the worst case counts it only if it hurts the
        # leader, and the best case only if it helps.
        rivals = may_remain & (classes != leader)
        both_remain = must_remain & pick(must_remain, leader)
        used = rivals & (both_remain | (most_gain > 0))
        worst = most + most_gain * used
        best = least + least_gain * (rivals & (both_remain | (least_gain < 0)))
        # If the second lines set the closest rival back, the classes that did not remain are set
        # back as far. Otherwise one of those could become the runner-up, and hide the lead.
        was, now = (np.where(rivals, totals, -VALUE_LIMIT).max(axis=0) for totals in (most, worst))
        setback = np.maximum(was - now, 0.0) * complete * ~may_remain
        worst, best = worst - setback, best - setback
    # A rival that could overtake the leader is shown level with it, never ahead.
    points = np.minimum(worst, pick(least, leader))
    best_case = np.minimum(np.where(classes == leader, most, best), pick(most, leader))
    return Tally(leader, points, best_case, used)


class FuzzyRules:
    """A list of rules as arrays, so that a whole batch is evaluated at once."""

    def __init__(
        self,
        rules: Sequence[FuzzyRule],
        terms: Mapping[str, Terms],
        baseline: Mapping[str, float],
        min_lead: float | None,
        head_starts: Mapping[str, Mapping[str, float]] | None,
    ) -> None:
        """`terms` has the genes in the order of the values' rows. The rest is as in `Decision`."""
        row_of = {gene: row for row, gene in enumerate(terms)}
        # A shorter rule is padded by repeating its conditions, which keeps their minimum.
        width = max(len(rule.if_) for rule in rules)
        conditions = [[(rule.if_ * width)[k] for rule in rules] for k in range(width)]
        self.rows = np.array([[row_of[c.gene] for c in slot] for slot in conditions])
        self._genes = np.unique(self.rows)
        corners = np.array([[terms[c.gene][c.is_] for c in slot] for slot in conditions], float)
        a, b, c, d = np.moveaxis(np.where(np.isnan(corners), _OPEN, corners), 2, 0)[..., None]
        self.a, self.rise, self.d, self.fall = a, b - a, d, d - c
        self.min_lead, classes = min_lead or 0.0, list(baseline)
        # A total is one class's score in one line. Its key is (class, None) in the first line, and
        # (class, rival) in a second. Both classes of a second line have one, even with no rule.
        members: dict[tuple[str, str | None], list[int]] = {(name, None): [] for name in classes}
        for r, rule in enumerate(rules):
            for rival in rule.against or (None,):
                members.setdefault((rule.then, rival), []).append(r)
                members.setdefault((rival, rule.then) if rival else (rule.then, None), [])
        self.totals, second = list(members), head_starts or {}
        # Each total starts from minus the points that its class needs.
        starts = [second.get(a, {}).get(b, 0.0) if b else baseline[a] for a, b in members]
        self.starts = np.array(starts)[:, None]
        # Each column lists the rules of one total. A shorter column is padded with weights of 0.
        self.members = np.zeros((max(map(len, members.values())), len(members)), np.int64)
        self.weights = np.zeros((*self.members.shape, 1))
        for k, positions in enumerate(members.values()):
            self.members[: len(positions), k] = positions
            self.weights[: len(positions), k, 0] = [rules[r].weight for r in positions]
        # lines[class, rival] is the position of that total, or -1 if the two have no second line.
        place = {total: k for k, total in enumerate(members)}
        self.lines = np.array([[place.get((c, rival), -1) for rival in classes] for c in classes])

    def memberships(self, values: Floats) -> Floats:
        """Return (conditions, rules, samples) memberships, with NaN where the gene is missing."""
        x = values[self.rows]
        return np.clip(np.minimum((x - self.a) / self.rise, (self.d - x) / self.fall), 0.0, 1.0)

    def firing(self, values: Floats) -> Floats:
        """Return (rules, samples) strengths, with NaN where one of a rule's genes is missing."""
        return self.memberships(values).min(axis=0)

    def sums(self, firing: Floats) -> Floats:
        """Add the rules' points up as (totals, samples). The first line's totals come first."""
        return self.starts + ordered_sum(firing[self.members] * self.weights)

    def by_line(self, sums: Floats) -> tuple[Floats, Floats]:
        """Split totals into the first line's and the second lines', as `combine_lines` takes."""
        return sums[: len(self.lines)], sums[self.lines] * (self.lines >= 0)[..., None]

    def bounds(self, values: Floats) -> Bounds:
        """Give each total's range, since a missing gene may have any membership from 0 to 1."""
        memberships = self.memberships(values)
        least, most = np.fmax(memberships, 0.0), np.fmin(memberships, 1.0)
        return Bounds(self.sums(least.min(axis=0)), self.sums(most.min(axis=0)))

    def tally(self, values: Floats) -> Tally:
        bounds = self.bounds(values)
        if not self.min_lead:  # Then there is no second line, and all totals are of the first.
            return combine_lines(bounds, None, 0.0)
        first, second = map(Bounds, *map(self.by_line, bounds))
        complete = ~np.isnan(values[self._genes]).any(axis=0)
        tally = combine_lines(first, second, self.min_lead, complete)
        has_line = look_up(self.lines >= 0, tally.leader)
        return replace(tally, second_line_used=tally.second_line_used & has_line)
