"""Choosing the two lines of marker rules, their whole points, and the points that classes need."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.rounding import in_halves
from generules.learn.scorecard.markers import Candidates, Markers
from generules.learn.scorecard.search import TINY, Search, Step
from generules.rules.arrays import Bools, Floats, Ints

# More rules are a little more accurate, and make the sheet and each report longer.
FIRST_LINE, BOTH_LINES = 5, 15  # rules a class
IN_COMPARISON = 12  # rules of one class that may count against one rival
# The median rule gets the first number of points. Larger points lose less by rounding, and are
# harder to add up.
TYPICAL_POINTS, MOST_POINTS = 3, 9


@dataclass(frozen=True)
class Scorecard:
    """Both lines as arrays. A class's score is its points less the points that it needs."""

    markers: Markers
    points: Floats
    rivals: Bools  # (rules, classes); none for a rule of the first line
    needs: Floats  # of each class, in the first line
    second_needs: Floats  # [a, b]: what a needs in its second line against b
    worth: float  # of a point, in a unit that is the same in every fold
    has_valid_rule: bool  # False if no gene marks a class, and the best one stands in

    def totals(self, examples: Examples) -> tuple[Floats, Floats]:
        """The first line's (classes, examples) scores, and the second's (class, rival, examples).

        A missing value counts as halfway.
        """
        gains = np.nan_to_num(self.markers.strengths(examples), nan=0.5) * self.points[:, None]
        of_class = np.eye(len(self.needs))[self.markers.classes]
        first = (of_class.T * ~self.rivals.any(axis=1)) @ gains
        second = (of_class[:, :, None] * self.rivals[:, None]).transpose(1, 2, 0) @ gains
        return first - self.needs[:, None], second - self.second_needs[..., None]

    def with_lines(self, close: Bools, included: Ints) -> Self:
        """Keep the second lines of some (classes, classes), and those of the included genes."""
        wanted = np.isin(self.markers.genes, included)
        close = close | (
            np.eye(len(close), dtype=bool)[self.markers.classes[wanted]].T @ self.rivals[wanted]
        )
        close |= close.T
        rivals = self.rivals & close[self.markers.classes]
        kept = np.flatnonzero(rivals.any(axis=1) == self.rivals.any(axis=1))
        parts = {"points": self.points[kept], "rivals": rivals[kept]}
        return replace(
            self, markers=self.markers.take(kept), second_needs=self.second_needs * close, **parts
        )


def learn_lines(
    candidates: Candidates, examples: Examples, max_genes: int, included: Ints
) -> Scorecard:
    """Let the classes choose a rule each in turns. The first few turns make the first line."""
    markers, search = candidates.markers, Search(candidates, examples)
    others = np.arange(examples.n_classes) != markers.classes[:, None]
    lines = others & candidates.marks_against_all[:, None], candidates.marks_against
    in_first: list[bool] = []
    # No name of a class may matter, so equal classes go by the order of their samples.
    by_rows = np.argsort(np.minimum.reduceat(examples.rows, examples.class_starts[:-1]))

    def add_best(classes: Ints, first: bool, among: Bools | bool = True) -> bool:
        rivals = lines[0 if first else 1] & np.reshape(among, (-1, 1))
        steps = [search.best_step(c, *_open_to(search, c, rivals, max_genes)) for c in classes]
        if step := max(filter(None, steps), key=lambda step: step.gain, default=None):
            search.add(step)
            in_first.append(first)
        return step is not None

    for gene in included:
        if not add_best(by_rows, True, markers.genes == gene):
            add_best(by_rows, False, markers.genes == gene)
    for turn in range(BOTH_LINES):
        n_rules = np.bincount(markers.classes[search.chosen], minlength=examples.n_classes)
        confusion = search.confusion.sum(axis=1)[by_rows]
        for c in by_rows[np.argsort(-confusion.round(9), kind="stable")]:
            added = n_rules[c] <= turn and add_best(c[None], turn < FIRST_LINE)
            if added and examples.n_classes == 2:  # With more, one rule hardly moves the others.
                search.refit()
        if examples.n_classes > 2 and len(search.chosen) > n_rules.sum():
            search.refit()
        if turn == FIRST_LINE - 1:  # The first line must still be able to decide alone.
            search.least = search.weights
    if not (has_valid_rule := bool(in_first)):  # A rule file needs a rule. It will make no calls.
        search.add(Step(0, others[0], 0.0))
        in_first.append(True)
    search.refit()
    return _in_whole_points(search, np.array(in_first), included, has_valid_rule)


def _open_to(search: Search, c: int, rivals: Bools, max_genes: int) -> tuple[Ints, Bools]:
    """The markers that a class may still take, each with those of its `rivals` that have room."""
    markers = search.candidates.markers
    classes, genes = markers.classes[search.chosen], markers.genes[search.chosen]
    # These are the (rules, classes) in whose comparison with this class a rule counts.
    counting = search.rivals & (classes == c)[:, None]
    has_room = counting.sum(axis=0) < IN_COMPARISON
    counting[np.arange(len(classes)), classes] |= search.rivals[:, c]
    offered = np.flatnonzero((markers.classes == c) & rivals.any(axis=1))
    # A gene counts once between two classes, since its high in one is its low in the other.
    same_gene = markers.genes[offered, None] == genes
    usable = ~((same_gene @ counting) & rivals[offered]).any(axis=1)
    usable &= same_gene.any(axis=1) | (len(set(genes)) < max_genes)
    return offered[usable], rivals[offered[usable]] & has_room


def _in_whole_points(
    search: Search, in_first: Bools, included: Ints, has_valid_rule: bool
) -> Scorecard:
    """A rule that rounds to nothing is dropped, unless its gene was asked for or it is the best.

    Against a rival, a class needs the points of a sample that lies halfway between the two. The
    first line has one figure for all rivals, in which the most confusable ones count most.
    """
    markers, confusion = search.candidates.markers.take(search.chosen), search.confusion
    counting = search.weights[search.weights > 0]
    worth = float(np.median(counting)) / TYPICAL_POINTS if len(counting) else 1.0
    needed = np.isin(markers.genes, included)
    needed[search.weights.argmax()] = True
    points = np.round(search.weights / worth).clip(needed, MOST_POINTS)
    of_class = np.eye(len(confusion))[markers.classes].T
    halfway = points[:, None] * search.candidates.halfway[search.chosen] * search.rivals
    needs = in_halves(np.average(of_class * in_first @ halfway, 1, confusion + TINY))
    second_needs = in_halves(of_class @ halfway - needs[:, None]) * ~np.eye(len(needs), dtype=bool)
    kept, rivals = np.flatnonzero(points), search.rivals & ~in_first[:, None]
    rules = markers.take(kept), points[kept], rivals[kept]
    return Scorecard(*rules, needs, second_needs, worth, has_valid_rule)
