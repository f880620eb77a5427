"""Choosing the two lines of marker rules, and their whole points."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from generules.learn.cohort.examples import Examples
from generules.learn.cohort.screening import Moments
from generules.learn.scorecard.markers import Markers, Noise, Pool, Separation, candidates
from generules.learn.scorecard.search import Search, Step
from generules.rules.arrays import Bools, Floats, Ints

SECOND_LINE_GENES = 12  # for two classes. More may part them better, but lengthen the report.
LINES_PER_CLASS = 3  # on average. More pairs of classes would leave too few rules for each.
# Candidates for each class of a line. More let in faint genes that add much, and are slower.
FIRST_CANDIDATES, SECOND_CANDIDATES, ALL_SECOND_CANDIDATES = 150, 200, 3000
# Less spends the rules on the closest classes. The first line must leave the right class standing.
FIRST_SOFTNESS, SECOND_SOFTNESS = 6.0, 10.0
TYPICAL_POINTS, MOST_POINTS = 2.4, 6
GENE_NOISE = 0.25  # in typical spreads
RANK_NOISE = Noise(of_genes=10.0, of_samples=10.0)  # how far ranks move between laboratories


@dataclass(frozen=True)
class Limits:
    """What the rules must have, and how many there may be."""

    first_line: int  # rules a class
    in_all: int  # rules a class
    genes: int
    included: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    portable: bool = False

    @classmethod
    def of(cls, n_classes: int, max_genes: int | None, included: Ints, portable: bool) -> Self:
        """Each rank is noisier than a value, so portable rules have more genes."""
        first_line, in_all = (12, 18) if portable else (3 if n_classes == 2 else 4, 15)
        return cls(first_line, in_all, max_genes or in_all * n_classes, included, portable)


@dataclass(frozen=True)
class Scorecard:
    """Both lines as arrays. The first line's rules come first."""

    markers: Markers
    points: Floats
    rivals: Bools  # (rules, classes); none for a rule of the first line
    baseline: Floats
    head_starts: Floats  # [a, b]: the points that a starts with in its second line against b
    worth: float  # of a point, in a unit that is the same in every fold
    true: bool = True  # False if no gene makes a true rule, and the best one stands in

    def totals(self, examples: Examples) -> tuple[Floats, Floats]:
        """The first line's (classes, examples) points, and the second's (class, rival, examples).

        A missing value counts as halfway.
        """
        gains = np.nan_to_num(self.markers.strengths(examples), nan=0.5) * self.points[:, None]
        of_class = np.eye(len(self.baseline))[self.markers.classes]
        first = self.baseline[:, None] + (of_class.T * ~self.rivals.any(axis=1)) @ gains
        second = (of_class[:, :, None] * self.rivals[:, None]).transpose(1, 2, 0) @ gains
        return first, self.head_starts[..., None] + second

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
            self, markers=self.markers.take(kept), head_starts=self.head_starts * close, **parts
        )


def learn_lines(
    examples: Examples, moments: Moments, preselected: Ints, limits: Limits
) -> Scorecard:
    """The first line is of the genes that FRF-fs preselected. Two close classes may need others."""
    noise = RANK_NOISE if limits.portable else Noise(GENE_NOISE * moments.typical_spread, 0.0)
    card, distances = _first_line(
        examples, Pool.of(preselected, limits.included, examples, moments), limits, noise
    )
    closest = np.argsort(distances, kind="stable")[: LINES_PER_CLASS * examples.n_classes]
    pairs = _pairs(examples.n_classes)[closest]
    pool = Pool.of(moments.screened, limits.included, examples, moments)
    return _second_lines(card, pairs, examples, pool, limits, noise) if card.true else card


def _first_line(
    examples: Examples, pool: Pool, limits: Limits, noise: Noise
) -> tuple[Scorecard, Floats]:
    """Also returns how far apart it puts each pair of classes."""
    n, others = examples.n_classes, ~np.eye(examples.n_classes, dtype=bool)
    markers = Markers.joined(
        [
            candidates(pool, c, np.flatnonzero(others[c]).tolist(), FIRST_CANDIDATES)
            for c in range(n)
        ]
    )
    search = Search(Separation.of(markers, examples, noise), _pairs(n), FIRST_SOFTNESS)
    true = search.separation.true_against_all()

    def best(c: int, offered: Bools, alone: bool) -> Step | None:
        # With two classes, one's high is the other's low.
        taken = [k for k in search.chosen if n == 2 or markers.classes[k] == c]
        places = np.flatnonzero(offered & true)
        repeats = (markers.genes[places, None] == markers.genes[taken]).any(axis=1)
        return search.best_step(c, places[~repeats], None, alone)

    _add_rules(search, best, np.full(n, limits.first_line), examples, limits)
    if not search.chosen:  # A rule file needs a rule. Its model makes no calls.
        search.add(Step(0, others[markers.classes[0]], 1.0))
    worth = float(np.sqrt(np.mean(search.weights**2))) / TYPICAL_POINTS or 1.0
    points = _whole_points(search, worth, limits.included)
    # There are more pairs than classes, so those that are most easily confused count most.
    heed = np.exp((search.distances.min() - search.distances) / 16) + 1e-3
    baseline = np.linalg.lstsq(search.sides * heed[:, None], -search.boundaries() * heed)[0] / worth
    kept = np.flatnonzero(points)
    card = Scorecard(
        markers.take(np.array(search.chosen)[kept]),
        points[kept],
        np.zeros((len(kept), n), bool),
        np.round(baseline - baseline.min(), 1),
        np.zeros((n, n)),
        worth,
        bool(true[search.chosen[0]]),
    )
    return card, search.distances


def _second_lines(
    card: Scorecard, pairs: Ints, examples: Examples, pool: Pool, limits: Limits, noise: Noise
) -> Scorecard:
    """They add to the first line, so they are chosen for what that lacks."""
    first, n = card.markers, examples.n_classes
    most = min(SECOND_CANDIDATES, ALL_SECOND_CANDIDATES // pairs.size)
    sides = np.vstack([pairs, pairs[:, ::-1]])
    markers = Markers.joined([first, *(candidates(pool, a, [b], most) for a, b in sides)])
    for term, ramp in zip(first.terms, first.ramps, strict=True):
        markers.ramps[markers.terms == term] = ramp
    search = Search(Separation.of(markers, examples, noise), pairs, SECOND_SOFTNESS)
    for k, its_class in enumerate(first.classes):
        search.add(Step(k, np.arange(n) != its_class, card.points[k] * card.worth))
    true = search.separation.true_against_each()

    def best(c: int, offered: Bools, alone: bool) -> Step | None:
        classes, genes = markers.classes[search.chosen], markers.genes[search.chosen]
        # The (rules, classes) in whose comparison with this class a rule counts.
        counts = np.where((classes == c)[:, None], search.rivals, False)
        counts[np.arange(len(classes)), classes] |= search.rivals[:, c]
        places = np.flatnonzero(offered)
        repeats = (markers.genes[places, None] == genes) @ counts.astype(np.float32) > 0
        room = counts[len(first) :].sum(axis=0) < SECOND_LINE_GENES
        return search.best_step(c, places, true[places] & room & ~repeats, alone)

    left = limits.in_all - np.bincount(first.classes, minlength=n)
    _add_rules(search, best, left, examples, limits, tied=card.points * card.worth)
    # Beside a second line the first counts for less, but its points must stay what they are.
    search.weights /= max(search.weights[0] / (card.points[0] * card.worth), 0.25)
    search.weights[: len(first)] = card.points * card.worth
    points = _whole_points(search, card.worth, limits.included)
    kept = np.flatnonzero(points)
    chosen, rivals = markers.take(np.array(search.chosen)[kept]), search.rivals[kept]
    rivals[: len(first)] = False
    lines = np.eye(n)[chosen.classes].T @ rivals > 0
    starts = np.zeros((n, n))
    starts[search.first, search.second] = (
        -search.boundaries() / card.worth - search.sides @ card.baseline
    )
    starts[:] = np.round(np.maximum(starts - starts.T, 0), 1) * (lines | lines.T)
    return replace(card, markers=chosen, points=points[kept], rivals=rivals, head_starts=starts)


def _add_rules(
    search: Search,
    best: Callable[[int, Bools, bool], Step | None],
    places: Ints,
    examples: Examples,
    limits: Limits,
    tied: Floats | None = None,
) -> None:
    """Fill each class's places in turns, after those that the included genes need."""
    markers, places = search.separation.markers, places.copy()

    in_use, fitting = np.zeros(markers.genes.max() + 1, bool), np.ones(len(markers), bool)

    def note(k: int) -> None:
        """A gene's term has one ramp, so the markers that give it another are out."""
        in_use[markers.genes[k]] = True
        alike = np.flatnonzero(markers.terms == markers.terms[k])
        fitting[alike] = (markers.ramps[alike] == markers.ramps[k]).all(axis=1)

    def offered(c: int) -> Bools:
        free = (markers.classes == c) & fitting & (places[c] > 0)
        return free & in_use[markers.genes] if in_use.sum() >= limits.genes else free

    def take(step: Step) -> None:
        search.add(step)
        note(step.marker)
        places[markers.classes[step.marker]] -= 1

    for k in search.chosen:
        note(k)

    # No name of a class may matter, so equal classes go by the order of their samples.
    by_rows = np.argsort(np.minimum.reduceat(examples.rows, examples.class_starts[:-1]))
    for gene in np.setdiff1d(limits.included, markers.genes[search.chosen]):
        steps = (best(c, offered(c) & (markers.genes == gene), True) for c in by_rows)
        if possible := [step for step in steps if step]:  # It reads best as high.
            take(max(possible, key=lambda step: (markers.signs[step.marker], step.weight)))
            search.refit(tied)
    while places.any():
        n_before = len(search.chosen)
        for c in by_rows[np.argsort(-search.confusion_by_class[by_rows].round(9), kind="stable")]:
            if places[c] and (step := best(c, offered(c), False)):
                take(step)
                if examples.n_classes <= 3:  # With more, one rule hardly moves another class's.
                    search.refit(tied)
        if search.chosen:
            search.refit(tied)
        if len(search.chosen) == n_before:
            return


def _whole_points(search: Search, worth: float, included: Ints) -> Floats:
    """A rule that rounds to nothing is dropped, unless its gene was asked for or it is the best."""
    needed = np.isin(search.separation.markers.genes[search.chosen], included)
    needed[search.weights.argmax()] = True
    points = np.round(search.weights / worth).clip(needed, MOST_POINTS)
    search.weights = points * worth
    return points


def _pairs(n_classes: int) -> Ints:
    return np.column_stack(np.triu_indices(n_classes, 1))
