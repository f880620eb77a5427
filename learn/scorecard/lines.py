"""FRF-fs's wrapper for a scorecard: forward selection of two lines of rules, and of their points.

Each training example is compared with each class that it is not. Its own class should lead that
rival, where each rule counts from halfway between the two classes. The loss of one comparison is
log(1 + exp(variance / 2 - lead)), which is the logistic loss with an allowance for the variance
that noise in the genes would give the lead. That allowance keeps the weights finite where the
classes do not overlap, and favours the markers that part them most widely. The loss is convex.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from generules.learn.cohort.examples import Examples
from generules.learn.kernels import summing_kernel
from generules.learn.rounding import TINY, in_halves
from generules.learn.scorecard.markers import Candidates, Markers
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.format.schema import SMALLEST

# A class may have so many rules in the first line, in both lines, and against any one rival. More
# are a little more accurate, and make the sheet and each report longer.
FIRST_LINE, BOTH_LINES, AGAINST_ONE = 5, 15, 12
# The median rule gets these points. More lose less by rounding, and are harder to add up.
TYPICAL_POINTS = 3
# The gain of a gene that is low counts by this share. A marker that is present says more of a
# tumour than one that is absent, as it is in most other tissues too.
ABSENCE = 0.7


@dataclass(frozen=True)
class Scorecard:
    """Both lines as arrays. A class's score is its points less the points that it needs."""

    markers: Markers
    points: Floats
    rivals: Bools  # A second-line rule counts against these classes. A first-line rule has none.
    needs: Floats  # Each class needs these points in the first line.
    second_needs: Floats  # Class a needs [a, b] more in its second line against b.
    worth: float  # One point stands for this weight, whose unit is the same in every fold.
    has_valid_rule: bool  # If no gene marks a class, the best one only stands in for a rule.

    def totals(self, examples: Examples) -> tuple[Floats, Floats]:
        """Return the first line's (class, example) scores and the second's (class, rival, example).

        A missing value earns half of its rule's points.
        """
        gains = np.nan_to_num(self.markers.strengths(examples), nan=0.5) * self.points[:, None]
        of_class = np.eye(len(self.needs))[self.markers.classes]
        first = (of_class.T * ~self.rivals.any(axis=1)) @ gains
        second = (of_class[:, :, None] * self.rivals[:, None]).transpose(1, 2, 0) @ gains
        return first - self.needs[:, None], second - self.second_needs[..., None]

    def with_lines(self, close: Bools, included: Ints) -> Self:
        """Keep a second line only for two classes that are `close`, or that a named gene parts."""
        wanted, classes = np.isin(self.markers.genes, included), self.markers.classes
        close = close | (np.eye(len(close), dtype=bool)[classes[wanted]].T @ self.rivals[wanted])
        close |= close.T
        rivals = self.rivals & close[classes]
        kept = np.flatnonzero(rivals.any(axis=1) == self.rivals.any(axis=1))
        rules = self.markers.take(kept), self.points[kept], rivals[kept]
        needs = self.needs, self.second_needs * close
        return type(self)(*rules, *needs, self.worth, self.has_valid_rule)


def learn_lines(
    candidates: Candidates, examples: Examples, max_genes: int, included: Ints
) -> Scorecard:
    """Let the classes choose a rule each in turns. The first few turns make the first line."""
    markers, search = candidates.markers, _Search(candidates, examples, max_genes)
    # No name of a class may matter, so classes that tie go by the order of their samples.
    by_rows = np.argsort(np.minimum.reduceat(examples.rows, examples.class_starts[:-1]))
    for gene in included:
        if not search.add_best(by_rows, first=True, among=markers.genes == gene):
            search.add_best(by_rows, first=False, among=markers.genes == gene)
    for turn in range(BOTH_LINES):
        n_rules = np.bincount(markers.classes[search.chosen], minlength=examples.n_classes)
        confusion = search.confusion.sum(axis=1)[by_rows]
        for c in by_rows[np.argsort(-confusion.round(9), kind="stable")]:
            added = n_rules[c] <= turn and search.add_best(c[None], first=turn < FIRST_LINE)
            if added and examples.n_classes == 2:  # With more, one rule hardly moves the others.
                search.refit()
        if examples.n_classes > 2 and len(search.chosen) > n_rules.sum():
            search.refit()
        if turn == FIRST_LINE - 1:  # The first line must still be able to decide alone.
            search.least = search.weights
    if not (has_valid_rule := len(search.chosen) > 0):  # A rule file needs a rule, even so.
        search.add(_Step(0, candidates.others[0], 0.0), first=True)
    search.refit()
    return search.in_whole_points(included, has_valid_rule)


class _Step(NamedTuple):
    marker: int  # This is its position among the candidates.
    rivals: Bools  # It would count against these classes.
    gain: float


class _Search:
    """The rules chosen so far, as positions among the candidates."""

    def __init__(self, candidates: Candidates, examples: Examples, max_genes: int) -> None:
        self.candidates, self.max_genes, self.starts = candidates, max_genes, examples.class_starts
        self.chosen, self.in_first = np.zeros(0, np.int64), np.zeros(0, bool)
        self.rivals = np.zeros((0, examples.n_classes), bool)  # Each rule counts against these.
        self.weights = np.zeros(0)
        self.least = np.zeros(0)  # The weights of the first rules may never fall under these.
        # A class counts by the square root of its size, so a rare one matters but cannot dominate.
        self.class_weights = 1 / np.sqrt(examples.class_sizes)
        # This is each example's weighted chance of being taken for each rival: (classes, examples).
        is_rival = np.arange(examples.n_classes)[:, None] != examples.labels
        self.error = self.class_weights[examples.labels] / 2 * is_rival
        variance = (candidates.variance + candidates.noise)[:, None]
        self.squares = candidates.gaps**2 / 4 + variance
        self.separation = candidates.gaps**2 / variance
        self.novelty = np.ones(len(variance))
        self.preference = np.where(candidates.markers.signs < 0, ABSENCE, 1.0)

    @property
    def confusion(self) -> Floats:
        """Sum the errors between each two classes, as (classes, classes)."""
        one_way = np.add.reduceat(self.error, self.starts[:-1], axis=1)
        return one_way + one_way.T

    def add_best(self, classes: Ints, first: bool, among: Bools | bool = True) -> bool:
        """Add the best rule of some classes to one line, and say whether there was any."""
        rivals = self.candidates.first_rivals if first else self.candidates.second_rivals
        rivals = rivals & np.reshape(among, (-1, 1))
        steps = (self._best_step(c, *self._open_to(c, rivals)) for c in classes)
        if step := max(filter(None, steps), key=lambda step: step.gain, default=None):
            self.add(step, first)
        return step is not None

    def _open_to(self, c: int, rivals: Bools) -> tuple[Ints, Bools]:
        """Return the markers that a class may still take, each with its `rivals` that have room."""
        markers = self.candidates.markers
        classes, genes = markers.classes[self.chosen], markers.genes[self.chosen]
        # For each rule, mark the classes in whose comparison with this class it counts.
        counting = self.rivals & (classes == c)[:, None]
        has_room = counting.sum(axis=0) < AGAINST_ONE
        counting[np.arange(len(classes)), classes] |= self.rivals[:, c]
        offered = np.flatnonzero((markers.classes == c) & rivals.any(axis=1))
        # A gene counts once between two classes, since its high in one is its low in the other.
        same_gene = markers.genes[offered, None] == genes
        usable = ~((same_gene @ counting) & rivals[offered]).any(axis=1)
        usable &= same_gene.any(axis=1) | (len(set(genes)) < self.max_genes)
        return offered[usable], rivals[offered[usable]] & has_room

    def _best_step(self, c: int, offered: Ints, rivals: Bools) -> _Step | None:
        """Find the offered marker that lowers the loss most against its rivals, if any does.

        The gain is that of one step of Newton's method in the marker's weight alone.
        """
        if not rivals.any():
            return None
        strengths, members = self.candidates.strengths[offered], slice(*self.starts[c : c + 2])
        own, theirs = self.error[:, members], self.error[c]
        own_error, their_error = own.sum(axis=1), np.add.reduceat(theirs, self.starts[:-1])
        slope = strengths[:, members] @ own.T
        slope -= np.add.reduceat(strengths * theirs, self.starts[:-1], axis=1)
        slope -= self.candidates.halfway[offered] * (own_error - their_error)
        slope, confusion = (slope * rivals).sum(axis=1).clip(0), rivals * (own_error + their_error)
        curvature = (self.squares[offered] * confusion).sum(axis=1) + TINY
        # Of two markers that add about as much, the one that is stronger by itself should win.
        separation = np.average(self.separation[offered], 1, confusion + TINY)
        merit = separation * self.preference[offered] * self.novelty[offered]
        gains = slope**2 / curvature * merit
        best = gains.argmax()
        return _Step(offered[best], rivals[best], gains[best]) if gains[best] > 0 else None

    def add(self, step: _Step, first: bool) -> None:
        """The rule has no weight until the next `refit`."""
        self.chosen = np.append(self.chosen, step.marker)
        self.in_first = np.append(self.in_first, first)
        self.rivals = np.vstack([self.rivals, step.rivals])
        self.weights = np.append(self.weights, 0.0)
        # A gene that nearly repeats a chosen one errs with it too, so it adds next to nothing.
        classes, residuals = self.candidates.markers.classes, self.candidates.residuals
        beside = (classes == classes[step.marker]) | (len(step.rivals) == 2)
        unshared = 1 - (residuals[beside] @ residuals[step.marker]) ** 2
        self.novelty[beside] = np.minimum(self.novelty[beside], unshared)

    def refit(self) -> None:
        """Take one step of Newton's method, with no weight under its least."""
        candidates, chosen = self.candidates, self.chosen
        strengths = np.ascontiguousarray(candidates.strengths[chosen].T)
        classes, noise = candidates.markers.classes[chosen], candidates.noise[chosen]
        of_examples = partial(_derivatives, strengths, self.starts, self.class_weights)
        derivatives = partial(of_examples, classes, self.rivals, candidates.halfway[chosen], noise)
        slope, curvature, _ = derivatives(self.weights)
        curvature += SMALLEST * np.eye(len(slope))
        root = np.linalg.cholesky(curvature)
        target = solve_triangular(root, curvature @ self.weights - slope, lower=True)
        least = np.r_[self.least, np.zeros(len(target) - len(self.least))]
        self.weights = least + nnls(root.T, target - root.T @ least)[0]
        self.error = derivatives(self.weights)[2]

    def in_whole_points(self, included: Ints, has_valid_rule: bool) -> Scorecard:
        """Round the weights to one digit. A rule with none is dropped, unless it is named or best.

        Against a rival, a class needs the points of a sample that lies halfway between the two.
        The first line has one figure for all rivals, in which the most confusable ones count most.
        """
        markers, confusion = self.candidates.markers.take(self.chosen), self.confusion
        counting = self.weights[self.weights > 0]
        worth = float(np.median(counting)) / TYPICAL_POINTS if len(counting) else 1.0
        needed = np.isin(markers.genes, included)
        needed[self.weights.argmax()] = True
        points = np.round(self.weights / worth).clip(needed, 9)
        of_class = np.eye(len(confusion))[markers.classes].T
        halfway = points[:, None] * self.candidates.halfway[self.chosen] * self.rivals
        needs = in_halves(np.average(of_class * self.in_first @ halfway, 1, confusion + TINY))
        further = in_halves(of_class @ halfway - needs[:, None]) * ~np.eye(len(needs), dtype=bool)
        kept, rivals = np.flatnonzero(points), self.rivals & ~self.in_first[:, None]
        rules = markers.take(kept), points[kept], rivals[kept]
        return Scorecard(*rules, needs, further, worth, has_valid_rule)


@summing_kernel
def _derivatives(
    strengths: Floats,
    class_starts: Ints,
    class_weights: Floats,
    classes: Ints,
    rivals: Bools,
    halfway: Floats,
    noise: Floats,
    weights: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Return the loss's gradient and Hessian in the weights, and the error of each comparison."""
    n_classes, n_rules = len(class_weights), len(weights)
    gradient, hessian = np.zeros(n_rules), np.zeros((n_rules, n_rules))
    error = np.zeros((n_classes, len(strengths)))
    rules, signs, origin = np.empty(n_rules, np.int64), np.empty(n_rules), np.empty(n_rules)
    slopes = np.empty(n_rules)
    for own in range(n_classes):
        for rival in range(n_classes):
            if rival == own:
                continue
            n, variance = 0, 0.0  # First collect the rules that count between these two classes.
            for r in range(n_rules):
                other = own + rival - classes[r]
                if (classes[r] == own or classes[r] == rival) and rivals[r, other]:
                    rules[n], origin[n] = r, halfway[r, other]
                    signs[n] = 1.0 if classes[r] == own else -1.0
                    n, variance = n + 1, variance + weights[r] ** 2 * noise[r]
            for i in range(class_starts[own], class_starts[own + 1]):
                lead = 0.0
                for k in range(n):
                    evidence = signs[k] * (strengths[i, rules[k]] - origin[k])
                    lead += weights[rules[k]] * evidence
                    slopes[k] = weights[rules[k]] * noise[rules[k]] - evidence
                wrong = 1 / (1 + np.exp(lead - variance / 2))
                error[rival, i] = pull = class_weights[own] * wrong
                for k in range(n):
                    gradient[rules[k]] += pull * slopes[k]
                    hessian[rules[k], rules[k]] += pull * noise[rules[k]]
                    for m in range(n):
                        hessian[rules[k], rules[m]] += pull * (1 - wrong) * slopes[k] * slopes[m]
    return gradient, hessian, error
