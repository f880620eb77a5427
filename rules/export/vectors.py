"""Conformance vectors: made-up samples with the results that every evaluator must give."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import lead_of
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.engine import PURE, Evaluation
from generules.rules.evaluation.measures import MIN_MIXTURE_MARKERS
from generules.rules.evaluation.samples import Profiles
from generules.rules.evaluation.transforms import (
    LAST_CT,
    UNDETECTED_CT,
    USUAL_LIBRARY_SIZE,
    Housekeeping,
    to_raw,
)
from generules.rules.format.documents import readable_json
from generules.rules.format.schema import TrunkRule
from generules.rules.model import Model
from generules.rules.result import results
from generules.rules.ruleset import RuleSet

PROBABILITY_TOLERANCE = 1e-9  # This is far above rounding errors, and far under any real fault.
BOUNDARY_TOLERANCE = 1e-12  # An inexact transform may move a raw value by this share.

N_DRAWN = 3000  # This many random samples are enough to meet the rare outcomes.
PER_OUTCOME = 3  # Keeping more of them would add little but size.
# The search for a limit has this many rounds, and tries this many samples in each.
N_ROUNDS, N_STEPS = 3, 40
PER_LINE = 8  # A line between two samples gives at most this many cases, two for each limit.

Expected = dict[str, Any]


class Case(NamedTuple):
    note: str
    raw: Floats  # It has one value for each gene, as a user would give it.
    library_size: float = USUAL_LIBRARY_SIZE
    tumour_content: float = 100.0


def as_vectors(rules: RuleSet) -> str:
    cases, transform = list(Cases(rules)), rules.engine.transform
    raw = np.column_stack([case.raw for case in cases])
    tolerance = BOUNDARY_TOLERANCE if transform.inexact else 0.0
    # A case may also have the result that it gets when its values move within the tolerance.
    steps = np.full(raw.shape, tolerance)
    if isinstance(transform, Housekeeping):
        steps[rules.engine.layout.reference] *= -1  # Moving them the same way would cancel out.
        steps[~transform.detected(raw)] = 0.0
    exact, lower, higher = (_expected(rules, cases, raw * (1 + k * steps)) for k in (0, -1, 1))
    listed, ranged = [], {rules.genes[g] for g in rules.engine.layout.ranged}
    for k, case in enumerate(cases):
        entry: dict[str, Any] = {"id": f"V{k + 1}", "note": case.note, "expected": exact[k]}
        if others := [e for e in (lower[k], higher[k]) if _rounded(e) != _rounded(exact[k])]:
            entry["also_permitted"] = others
        if transform.needs_library_size:
            entry["library_size"] = _or_null(case.library_size)
        if rules.file.checks.min_tumour_content:
            entry["tumour_content"] = _or_null(case.tumour_content)
        values = dict(zip(rules.genes, map(_or_null, case.raw.tolist()), strict=True))
        # Cases take turns at the two forms of missing: null, and absent.
        nulls = () if k % 2 and not np.isnan(case.raw).all() else ranged
        kept = {gene: value for gene, value in values.items() if value is not None or gene in nulls}
        listed.append(entry | {"values": kept})
    return readable_json(
        {
            "format": "generules-vectors",
            "format_version": rules.file.format_version,
            "fingerprint": rules.fingerprint,
            "probability_tolerance": PROBABILITY_TOLERANCE,
            "boundary_tolerance": tolerance,
            "cases": listed,
        }
    )


def _expected(rules: RuleSet, cases: list[Case], raw: Floats) -> list[Expected]:
    sizes, contents = np.array([(case.library_size, case.tumour_content) for case in cases]).T
    # The samples go in as a table would, so that a whole profile with no size is summed.
    model, table = Model(rules), Profiles([""] * len(cases), rules.genes, raw.T, sizes)
    return [
        result.model_dump(include={"status", "call", "probabilities", "trunk"})
        | {"reasons": [reason.code for reason in result.reasons]}
        for result in results(model, model.assess([table], contents))
    ]


def _rounded(expected: Expected) -> Expected:
    shares = (expected["probabilities"] or {}).values()
    return expected | {"probabilities": [round(p, 5) for p in shares]}


def _or_null(value: float) -> float | None:
    return None if math.isnan(value) else value


class Cases:
    """Samples on and beside each limit of a model, built from its classes' typical values.

    A gene's own thresholds are known, so samples are put right on them. The limits on a lead or on
    a check's score are found by changing a sample in steps, and keeping each step that changes its
    result.
    """

    def __init__(self, rules: RuleSet) -> None:
        self._rules, self._genes, layout = rules, rules.file.genes, rules.engine.layout
        self._layout, self._spread = layout, layout.spread[:, 0]
        # Odd fractions of the spread keep every gene off its thresholds, except the one under test.
        self._margin = self._spread * 0.137
        self._typical = layout.centres.T + self._spread * 0.00137
        named = rules.file.rows_of(gene.id for gene in rules.named_genes)
        self._essential = np.unique([*layout.ranged, *layout.reference, *named])
        self._edges = [
            sorted({x for corners in gene.terms.values() for x in corners if x is not None})
            for gene in self._genes
        ]
        # To keep the file small, most cases lack the spare genes, which no check needs to run.
        correlations = layout.correlation_checks  # Each of these has its list `for_<key>` too.
        lists = [rules.file.rows_of(pair.limits) for pair in rules.file.checks.mixtures or ()]
        lists += (rows for key, rows in layout.gene_lists.items() if key not in correlations)
        halves = (rows[: max((len(rows) + 1) // 2, MIN_MIXTURE_MARKERS)] for rows in lists)
        self._spare = np.setdiff1d(range(len(self._genes)), np.r_[self._essential, *halves])

    def __iter__(self) -> Iterator[Case]:
        for name, values in zip(self._rules.classes, self._typical, strict=True):
            yield self._case(f"typical of {name}", values)
        of_rules = chain(self._term_boundaries(), self._trunk_boundaries())
        for case in chain(of_rules, self._ranges(), self._housekeepers(), self._odd_samples()):
            yield case._replace(raw=_with(case.raw, self._spare, np.nan))
        yield from chain(self._missing(), self._blends(), self._noisy(), self._mixtures())
        yield from self._drawn()

    def _raw(self, values: Floats) -> Floats:
        """Turn one sample's values in the model's unit into what a user would give."""
        return to_raw(values[:, None], self._rules.file)[:, 0]

    def _case(self, note: str, values: Floats) -> Case:
        return Case(note, self._raw(values))

    def _without(self, note: str, values: Floats, gene: int) -> Case:
        return self._case(note, _with(values, gene, np.nan))

    def _evaluate(self, raw: Floats) -> Evaluation:
        sizes = np.full(raw.shape[1], USUAL_LIBRARY_SIZE)
        return self._rules.engine.evaluate(raw, sizes, tumour_content=PURE)

    def _changes(self, raw: Floats) -> Ints:
        """Find each of a series of samples whose reasons or lines differ from the next one's."""
        found = self._evaluate(raw)
        outcomes = np.vstack([found.codes, found.verdict.fuzzy.second_line_used.any(axis=0)])
        return np.flatnonzero(np.diff(outcomes).any(axis=0))

    def _line(self, note: str, start: Floats, end: Floats, depth: int = 1) -> Iterator[Case]:
        """Go from one sample to another, and look ever closer at each change of result."""
        values = np.linspace(start, end, N_STEPS)
        raw = to_raw(values.T, self._rules.file)
        for k in self._changes(raw):
            if depth < N_ROUNDS:
                yield from self._line(note, values[k], values[k + 1], depth + 1)
            else:
                yield Case(f"{note}, just before a limit", raw[:, k])
                yield Case(f"{note}, just past a limit", raw[:, k + 1])

    def _losing(self, note: str, raw: Floats, rows: Ints) -> Iterator[Case]:
        """Take genes away one by one. Keep the first sample, and those beside each change."""
        series = np.column_stack([_with(raw, rows[:n], np.nan) for n in range(len(rows) + 1)])
        changes = self._changes(series)
        for n in np.unique([0, *changes, *changes + 1]):
            yield Case(f"{note}, with {n} missing", series[:, n])

    def _around(self, note: str, base: Floats, g: int, limit: float) -> Iterator[Case]:
        """Put a gene on a limit, on the two neighbouring floats, and clearly to each side."""
        step, note = self._spread[g] / 500, f"{self._genes[g].id}: {note} {limit!r}"
        yield (at := self._case(f"{note}, at", _with(base, g, limit)))
        for side, way in (("below", -np.inf), ("above", np.inf)):
            yield Case(f"{note}, the float {side}", _with(at.raw, g, np.nextafter(at.raw[g], way)))
        yield self._case(f"{note}, under", _with(base, g, limit - step))
        yield self._case(f"{note}, over", _with(base, g, limit + step))

    def _term_boundaries(self) -> Iterator[Case]:
        undecided = self._typical.mean(axis=0)  # Here the probabilities move most with each gene.
        for g, edges in enumerate(self._edges):
            for edge in edges:
                yield from self._around("breakpoint", undecided, g, edge)
        if floor := self._rules.file.input.floor:
            raw, g = self._raw(undecided), self._layout.deciding[0]
            for value in (np.nextafter(floor, 0), floor, np.nextafter(floor, np.inf), 0.0, -floor):
                yield Case("a value at or under the floor", _with(raw, g, value))

    def _trunk_boundaries(self) -> Iterator[Case]:
        rules, typical = self._rules, self._typical
        for trunk in rules.engine.trunks.trunks:
            for r, rule in enumerate(trunk):
                test, c = rule.if_[0], rules.classes.index(rule.trunk or str(rule.then))
                g = rules.genes.index(test.gene)
                for base in typical if len(typical) == 2 else [typical[c]]:
                    reached = self._failing(base, trunk[:r])
                    yield from self._around(f"{rule.id} threshold", reached, g, test.value)
                yield self._without(f"{test.gene} is missing at {rule.id}", reached, g)

    def _failing(self, base: Floats, earlier: list[TrunkRule]) -> Floats:
        """Move genes so that none of a trunk's earlier rules holds."""
        one_rank = 100 / len(self._layout.reference) if self._layout.transform.portable else 0
        for test in (rule.if_[0] for rule in earlier):
            g, way = self._rules.genes.index(test.gene), 1 if test.is_ == "at_most" else -1
            if (base[g] - test.value) * way <= one_rank:
                base = _with(base, g, test.value + way * max(self._spread[g] * 0.0137, one_rank))
        return base

    def _ranges(self) -> Iterator[Case]:
        base, layout, ranged = self._typical[0], self._layout, self._layout.ranged
        tolerated = int(self._rules.file.checks.max_unusual * len(ranged))
        for way, bounds, far in ((-1, layout.low, layout.lowest), (1, layout.high, layout.highest)):
            beyond = _with(base, ranged, bounds[:, 0] + way * self._margin[ranged])
            for k, g in enumerate(ranged.tolist()):
                # As many other genes are unusual as may be, so this one tips the balance.
                others = np.delete(ranged, k)[::-1][:tolerated]
                unusual = _with(base, others, beyond[others])
                yield from self._around("expected limit", unusual, g, bounds[k, 0].item())
            for g in layout.deciding.tolist():
                yield from self._around("possible limit", base, g, far[g, 0].item())
            yield self._case("every gene shifted", beyond)

    def _odd_samples(self) -> Iterator[Case]:
        raw, g, file = self._raw(self._typical[0]), self._layout.deciding[0], self._rules.file
        for value in (7.0, 0.0, np.nan):
            yield Case(f"every value is {value}", np.full(len(raw), value))
        for value in (0.0, 1e300):
            yield Case(f"one value is {value}", _with(raw, g, value))
        if self._layout.transform.needs_library_size:
            least = file.input.fewest_reads
            for size in (np.nan, 0.0, least * 0.99, least, USUAL_LIBRARY_SIZE * 1.3, 1e30, 1.01e30):
                yield Case("another library size, or none", raw, size)
        if percent := file.checks.min_tumour_content:
            for content in (np.nan, 0.0, percent * 0.99, percent):
                yield Case("another tumour content, or none", raw, tumour_content=content)

    def _housekeepers(self) -> Iterator[Case]:
        transform, layout = self._layout.transform, self._layout
        if not isinstance(transform, Housekeeping):
            return
        raw, first = self._raw(self._typical[0]), layout.reference[0]
        logged, reach = transform.logged(raw), (transform.levels.high - transform.levels.low) / 2
        for shift in np.outer([-reach, reach], [0.999, 1.001]).ravel():
            yield Case("the housekeepers near a limit", transform.unlogged(logged + shift))
        for shift in (-9.137, -3.137, 3.137, 9.137):
            moved = _with(logged, first, logged[first] + shift)
            yield Case("one housekeeper moved", transform.unlogged(moved))
        for value in (-1.0, 0.0, 0.01, 39.99, UNDETECTED_CT, 40.01, 44.99, LAST_CT, 999.0):
            for g in (layout.deciding[0], first):
                yield Case(f"{self._genes[g].id} may be undetected", _with(raw, g, value))

    def _missing(self) -> Iterator[Case]:
        """Take away each gene alone, and then more and more of each list that a check counts."""
        layout, typical = self._layout, self._typical[0]
        for base in _with(self._typical[:2].T, self._spare, np.nan).T:
            for g in self._essential:
                yield self._without(f"{self._genes[g].id} is missing", base, g)
            yield from self._losing("the deciding genes", self._raw(base), layout.deciding)
        for name, rows in layout.gene_lists.items():
            yield from self._losing(f"the list of genes {name}", self._raw(typical), rows[::-1])
        # The checks on scale apply only if enough genes have a value, so let those fail too.
        order = np.r_[layout.deciding, np.setdiff1d(layout.ranged, layout.deciding)]
        raised = _with(typical, layout.ranged, layout.high[:, 0] + self._margin[layout.ranged])
        spoiled = {
            "no negative value": np.abs(self._raw(typical)),
            "negative values": _with(self._raw(typical), order[::5], -0.137),
            "high values": self._raw(raised),
        }
        for note, raw in spoiled.items():
            yield from self._losing(note, _with(raw, self._spare, np.nan), order[::-1])

    def _blends(self) -> Iterator[Case]:
        """Blend each class into the one before it, and into each rival of its second lines."""
        fuzzy, classes = self._rules.engine.fuzzy, self._rules.classes
        typical = _with(self._typical.T, self._spare, np.nan).T
        pairs = np.triu(fuzzy.lines >= 0) | np.roll(np.eye(len(classes), dtype=bool), -1, axis=1)
        for a, b in np.argwhere(pairs):
            note = f"between {classes[a]} and {classes[b]}"
            yield from islice(self._line(note, typical[a], typical[b]), PER_LINE)
            close = 0.5325 * typical[a] + 0.4675 * typical[b]  # An even blend could be a tie.
            yield self._case(note, close)
            for r in fuzzy.members[0, [fuzzy.lines[a, b], a]]:
                yield self._without(f"{note}, with a gene missing", close, fuzzy.rows[0, r])

    def _noisy(self) -> Iterator[Case]:
        """Add noise to a correlation check's genes in each class, and lower its tumour genes."""
        rng = np.random.default_rng(0)
        for key, test in self._layout.correlation_checks.items():
            free = np.setdiff1d(test.rows, self._essential)
            for name, base in zip(self._rules.classes, self._typical, strict=True):
                noise = _with(np.zeros(len(base)), free, rng.normal(size=len(free)))
                noise[np.setdiff1d(test.tumour_rows, self._essential)] = -1
                line = self._line(f"{key} of {name}", base, base + 50 * noise * self._spread)
                yield from islice(line, PER_LINE)

    def _mixtures(self) -> Iterator[Case]:
        """In each host, raise more and more of another class's markers just over their limits."""
        file = self._rules.file
        for pair in {pair.host: pair for pair in file.checks.mixtures or ()}.values():
            rows, base = file.rows_of(pair.limits), self._typical[file.classes.index(pair.host)]
            limits, step = np.array([*pair.limits.values()]), self._spread[rows] / 500
            for n in range(1, len(rows) // 3 + 3):
                values = _with(base, rows, limits + np.where(np.arange(len(rows)) < n, step, -step))
                note = f"{n} markers of {pair.other} in {pair.host}"
                yield from self._losing(note, self._raw(values), rows[::-1])

    def _drawn(self) -> Iterator[Case]:
        """Draw many samples, and keep a few of each outcome. An exact tie is an outcome too."""
        rng, n_genes = np.random.default_rng(0), len(self._genes)
        typical = self._typical[rng.integers(len(self._typical), size=N_DRAWN)].T
        noise = rng.normal(size=typical.shape) * rng.choice([0.1, 0.1, 1, 2, 4], N_DRAWN)
        values = typical + noise * self._spread[:, None]
        mixed = rng.random(typical.shape) < rng.choice([0, 0.3, 0.6, 1, 1], N_DRAWN)
        for g, edges in enumerate(self._edges):
            if edges:  # Beyond its breakpoints a gene gives whole points, which can tie exactly.
                ends = [edges[0] - self._margin[g], edges[-1] + self._margin[g]]
                values[g, mixed[g]] = rng.choice(ends, mixed[g].sum())
        values[rng.random((n_genes, N_DRAWN)) < rng.choice([0, 0, 0.05, 0.2], N_DRAWN)] = np.nan
        raw = to_raw(values, self._rules.file)
        evaluation = self._evaluate(raw)
        fuzzy, answered = evaluation.verdict.fuzzy, evaluation.verdict.trunk.answer >= 0
        second, first = np.sort(fuzzy.points, axis=0)[-2:]
        tied, n_lines = first == second, fuzzy.second_line_used.sum(axis=0).clip(max=2)
        outcomes = np.column_stack([evaluation.status, evaluation.codes, answered, tied, n_lines])
        for outcome in np.unique(outcomes, axis=0):
            for s in np.flatnonzero((outcomes == outcome).all(axis=1))[:PER_OUTCOME]:
                yield Case("a tie in points" if tied[s] else "drawn at random", raw[:, s])
        if (leads := self._rules.engine.call_leads) is not None:
            leader, whole = evaluation.verdict.leader, ~np.isnan(raw).any(axis=0)
            exact = lead_of(evaluation.verdict.points, leader) == leads[leader]
            exact &= whole & (evaluation.status != REJECTED)
            for c, s in dict(zip(leader[exact], np.flatnonzero(exact), strict=True)).items():
                yield Case(f"call lead of {self._rules.classes[c]}, at the limit", raw[:, s])


def _with(values: Floats, where: int | np.ndarray, new: float | Floats) -> Floats:
    """Return a copy in which some genes have new values."""
    changed = values.copy()
    changed[where] = new
    return changed
