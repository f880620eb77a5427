"""Evaluating fuzzy rules. Values are (genes, samples) arrays in the declared unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import VALUE_LIMIT, look_up, ordered_sum, pick
from generules.rules.format.schema import FuzzyRule, Term

Terms = Mapping[Term, Sequence[float | None]]

_OPEN = (-2e30, -1e30, 1e30, 2e30)  # An open side is a ramp beyond the limit on values.


@dataclass(frozen=True)
class Tally:
    """The points of each class, for each sample."""

    leader: Ints  # (samples,)
    points: Floats  # (classes, samples); with genes missing, the worst case for the leader
    best_case: Floats  # the same, but the best case
    parted: Bools  # (classes, samples): the rivals whose second line with the leader was counted


@dataclass(frozen=True)
class Totals:
    """Sums of points, with a missing gene's membership at 0 and at 1."""

    least: Floats
    most: Floats


def settle(
    first: Totals,
    second: Totals | None = None,
    min_lead: float = 0.0,
    complete: Bools | bool = True,
) -> Tally:
    """Find the leader from the first line's (classes, samples), and the (class, rival, samples).

    `complete` marks the samples that lack none of the rules' genes.
    """
    least, most = first.least, first.most
    middle, classes = least + most, np.arange(len(least))[:, None]
    leader, worst, best = middle.argmax(axis=0), most, least
    parted = np.full_like(least, False, bool)
    if second is not None:
        may_remain, itself = most > least.max(axis=0) - min_lead, classes[:, None] == classes
        remains = ((least[:, None] > most - min_lead) | itself).all(axis=1)
        both_lines = middle[:, None] + (second.least + second.most)
        holds_against = (both_lines >= both_lines.transpose(1, 0, 2)) | ~may_remain
        unbeaten = may_remain & holds_against.all(axis=1)
        leader = np.where(unbeaten.any(axis=0), unbeaten.argmax(axis=0), leader)
        # What each rival gains on the leader in their second line, at most and at least.
        gain = pick(second.most.transpose(1, 0, 2), leader) - pick(second.least, leader)
        hope = pick(second.least.transpose(1, 0, 2), leader) - pick(second.most, leader)
        surely, rivals = remains & pick(remains, leader), may_remain & (classes != leader)
        parted = rivals & (surely | (gain > 0))
        worst, best = most + gain * parted, least + hope * (rivals & (surely | (hope < 0)))
        # The classes that were out stay as far behind the nearest rival as they were.
        was, now = (np.where(rivals, totals, -VALUE_LIMIT).max(axis=0) for totals in (most, worst))
        drop = np.maximum(was - now, 0.0) * complete * ~may_remain
        worst, best = worst - drop, best - drop
    # A rival that could overtake the leader is shown level with it, never ahead.
    points = np.minimum(worst, pick(least, leader))
    best_case = np.minimum(np.where(classes == leader, most, best), pick(most, leader))
    return Tally(leader, points, best_case, parted)


class FuzzyRules:
    """A list of rules laid out for evaluation."""

    def __init__(
        self,
        rules: Sequence[FuzzyRule],
        terms: Mapping[str, Terms],
        baseline: Mapping[str, float],
        min_lead: float | None = None,
        head_starts: Mapping[str, Mapping[str, float]] | None = None,
    ) -> None:
        """`terms` has the genes in the order of the values' rows, and `baseline` the classes."""
        row_of = {gene: row for row, gene in enumerate(terms)}
        # Repeating a rule's first condition pads it without changing its minimum.
        width = max(len(rule.if_) for rule in rules)
        conditions = [[(rule.if_ * width)[k] for rule in rules] for k in range(width)]
        self.rows = np.array([[row_of[c.gene] for c in slot] for slot in conditions])
        self._genes = np.unique(self.rows)
        corners = np.array(
            [[terms[c.gene][c.is_] for c in slot] for slot in conditions], dtype=float
        )
        a, b, c, d = np.moveaxis(np.where(np.isnan(corners), _OPEN, corners), 2, 0)[..., None]
        self.a, self.rise, self.d, self.fall = a, b - a, d, d - c
        self.min_lead, classes = min_lead or 0.0, list(baseline)
        # A total is kept for each class, and then for each side of each second line.
        members: dict[tuple[str, str | None], list[int]] = {(name, None): [] for name in classes}
        for r, rule in enumerate(rules):
            for rival in rule.against or (None,):
                members.setdefault((rule.then, rival), []).append(r)
                members.setdefault((rival, rule.then) if rival else (rule.then, None), [])
        self.totals = list(members)
        self.starts = np.array(
            [
                [(head_starts or {}).get(c, {}).get(rival, 0.0) if rival else baseline[c]]
                for c, rival in members
            ]
        )
        # Totals with fewer rules are padded with weight 0.
        self.members = np.zeros((max(map(len, members.values())), len(members)), np.int64)
        self.weights = np.zeros((*self.members.shape, 1))
        for k, positions in enumerate(members.values()):
            self.members[: len(positions), k] = positions
            self.weights[: len(positions), k, 0] = [rules[r].weight for r in positions]
        # The total of each [class, rival], or -1 where they have no second line.
        place = {total: k for k, total in enumerate(members)}
        self.lines = np.array([[place.get((c, rival), -1) for rival in classes] for c in classes])

    def memberships(self, values: Floats) -> Floats:
        """Return (conditions, rules, samples) memberships, NaN where the gene is missing."""
        x = values[self.rows]
        degree = np.minimum((x - self.a) / self.rise, (self.d - x) / self.fall)
        return np.clip(degree, 0.0, 1.0)

    def firing(self, values: Floats) -> Floats:
        """Return how strongly each rule fires: (rules, samples), NaN if a gene is missing."""
        return self.memberships(values).min(axis=0)

    def sums(self, firing: Floats) -> Floats:
        """(totals, samples), of which the first line's come first."""
        return self.starts + ordered_sum(firing[self.members] * self.weights)

    def by_line(self, sums: Floats) -> tuple[Floats, Floats]:
        """The first line's (classes, samples), and the second lines' (class, rival, samples)."""
        return sums[: len(self.lines)], sums[self.lines] * (self.lines >= 0)[..., None]

    def bounds(self, values: Floats) -> tuple[Floats, Floats]:
        """The sums with a missing gene's memberships at 0, and at 1."""
        memberships = self.memberships(values)
        least, most = np.fmax(memberships, 0.0), np.fmin(memberships, 1.0)
        return self.sums(least.min(axis=0)), self.sums(most.min(axis=0))

    def tally(self, values: Floats) -> Tally:
        """Add up the points. A missing gene may have any membership, from 0 to 1."""
        least, most = self.bounds(values)
        if not self.min_lead:
            return settle(Totals(least[: len(self.lines)], most[: len(self.lines)]))
        first, second = map(Totals, self.by_line(least), self.by_line(most))
        tally = settle(first, second, self.min_lead, ~np.isnan(values[self._genes]).any(axis=0))
        return replace(tally, parted=tally.parted & look_up(self.lines >= 0, tally.leader))
