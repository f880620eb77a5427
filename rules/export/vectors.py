"""Conformance vectors: made-up samples with the results that every evaluator must give."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import lead_of
from generules.rules.evaluation.checks import MIN_GENES, MIN_GENES_FOR_SIGN
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.engine import PURE
from generules.rules.evaluation.measures import MIN_MIXTURE_MARKERS, class_centres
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
N_STEPS = 40  # Each round of the search for a limit tries this many samples.

Expected = dict[str, Any]


class Case(NamedTuple):
    note: str
    raw: Floats  # one value per gene, in the user's unit
    library_size: float = USUAL_LIBRARY_SIZE
    tumour_content: float = 100.0


def as_vectors(rules: RuleSet) -> str:
    cases, transform = list(Cases(rules)), rules.engine.transform
    raw = np.column_stack([case.raw for case in cases])
    tolerance = BOUNDARY_TOLERANCE if transform.inexact else 0.0
    # A case may also have the result that it gets when its values move within the tolerance.
    steps = np.full(raw.shape, tolerance)
    if isinstance(
        transform, Housekeeping
    ):  # Moving the housekeepers the same way would cancel out.
        steps[rules.engine.layout.reference] *= -1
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
    """Samples on and beside each limit of a model, built from its classes' typical values."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules, self._genes, self._layout = rules, rules.file.genes, rules.engine.layout
        self._spread = np.array([gene.spread for gene in self._genes])
        # Odd fractions of the spread keep every gene off its thresholds, except the one under test.
        self._margin = self._spread * 0.137
        self._typical = class_centres(rules.file).T + self._spread * 0.00137
        named = [rules.genes.index(gene.id) for gene in rules.named_genes]
        self._essential = np.unique([*self._layout.ranged, *self._layout.reference, *named])
        self._edges = [
            sorted({x for corners in gene.terms.values() for x in corners if x is not None})
            for gene in self._genes
        ]

    def __iter__(self) -> Iterator[Case]:
        for name, values in zip(self._rules.classes, self._typical, strict=True):
            yield self._case(f"typical of {name}", values)
        # To keep the file small, most cases have only as many genes as the checks need to run.
        needed = {k[4:]: v for k, v in self._layout.gene_lists.items() if k[:4] == "for_"}
        if tissue := self._layout.correlation_checks.get("tissue"):
            needed["the tissue's shortfall"] = tissue.tumour_rows
        mixtures = self._rules.file.checks.mixtures or ()
        pairs = [np.array(list(map(self._rules.genes.index, pair.limits))) for pair in mixtures]
        halves = (
            rows[: max((len(rows) + 1) // 2, MIN_MIXTURE_MARKERS)]
            for rows in (*needed.values(), *pairs)
        )
        spare = np.setdiff1d(range(len(self._genes)), np.concatenate([self._essential, *halves]))
        for case in chain(
            self._term_boundaries(),
            self._second_lines(),
            self._trunk_boundaries(),
            self._check_boundaries(),
            self._housekeepers(),
            self._few_genes(),
            self._missing(),
        ):
            yield case._replace(raw=_with(case.raw, spare, np.nan))
        for key, rows in needed.items():
            for n in (len(rows) // 2, len(rows) // 2 + 1) if len(rows) else ():
                note = f"{n} of the genes that {key} relies on are missing"
                yield self._without(note, self._typical[0], rows[:n])
        for key in self._layout.correlation_checks:
            yield from self._correlation_boundaries(key)
        yield from self._call_leads()
        yield from self._mixtures()
        if least := self._rules.file.checks.min_tumour_content:
            typical = self._case("another tumour content, or none", self._typical[0])
            for content in (np.nan, 0.0, least * 0.99, least):
                yield typical._replace(tumour_content=content)
        yield from self._drawn()

    def _raw(self, values: Floats) -> Floats:
        """Turn one sample's values in the model's unit into what a user would give."""
        return to_raw(values[:, None], self._rules.file)[:, 0]

    def _case(self, note: str, values: Floats) -> Case:
        return Case(note, self._raw(values))

    def _without(self, note: str, values: Floats, genes: int | Ints) -> Case:
        return self._case(note, _with(values, genes, np.nan))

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

    def _second_lines(self) -> Iterator[Case]:
        """Blend each two classes that have a second line, near where it starts to be used."""
        fuzzy, classes = self._rules.engine.fuzzy, self._rules.classes
        shares, close = np.linspace(0, 1, 401), (187, 213)  # Those two blends are nearly even.
        for a, b in np.argwhere(np.triu(fuzzy.lines >= 0)):
            blends = np.outer(self._typical[a], 1 - shares) + np.outer(self._typical[b], shares)
            parted = fuzzy.tally(blends).second_line_used.any(axis=0)
            changes = np.flatnonzero(np.diff(parted))[:2]
            for k in (*changes, *changes + 1, *close):
                yield self._case(f"{shares[k]:.2%} of {classes[b]} in {classes[a]}", blends[:, k])
            for r in fuzzy.members[0, [fuzzy.lines[a, b], a]]:
                note = f"between {classes[a]} and {classes[b]}, with a gene missing"
                yield self._without(note, blends[:, close[0]], fuzzy.rows[0, r])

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

    def _check_boundaries(self) -> Iterator[Case]:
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
        yield Case("every value the same", np.full(len(base), 7.0))
        yield Case("every value zero", np.zeros(len(base)))
        yield Case("one value zero", _with(self._raw(base), layout.deciding[0], 0.0))
        yield Case("a huge value", _with(self._raw(base), layout.deciding[0], 1e300))
        if self._layout.transform.needs_library_size:
            least = self._rules.file.input.fewest_reads
            for size in (np.nan, 0.0, least * 0.99, least, USUAL_LIBRARY_SIZE * 1.3, 1e30, 1.01e30):
                yield Case("another library size, or none", self._raw(base), size)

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

    def _few_genes(self) -> Iterator[Case]:
        """Give samples just enough genes, and one too few, for the checks that count them."""
        typical, deciding, ranged = self._typical[0], self._layout.deciding, self._layout.ranged
        order = np.concatenate([deciding, np.setdiff1d(ranged, deciding)])
        raised = _with(typical, ranged, self._layout.high[:, 0] + self._margin[ranged])
        spoiled = {
            "no negative value": np.abs(self._raw(typical)),
            "negative values": _with(self._raw(typical), order[::5], -0.137),
            "high values": self._raw(raised),
        }
        sizes = len(order), MIN_GENES_FOR_SIGN, MIN_GENES_FOR_SIGN - 1, MIN_GENES, MIN_GENES - 1
        for note, raw in spoiled.items():
            for n in sizes:
                yield Case(f"{note}, at most {n} genes", _with(raw, order[n:], np.nan))

    def _missing(self) -> Iterator[Case]:
        deciding, reference = self._layout.deciding, self._layout.reference
        for base in self._typical[:2]:
            for g in self._essential.tolist():
                yield self._without(f"{self._genes[g].id} is missing", base, g)
            for n in range(2, len(deciding) + 1):
                yield self._without(f"{n} deciding genes are missing", base, deciding[:n])
        for n in {len(reference) // 2, len(reference) // 2 + 1} if len(reference) else ():
            yield self._without(f"{n} reference genes are missing", base, reference[-n:])
        yield Case("every gene is missing", np.full(len(base), np.nan))

    def _crossing(
        self, note: str, c: int, move: Floats, fails: Callable[[Floats, Ints], Bools]
    ) -> Iterator[Case]:
        """Move a class's typical sample in a direction, to each side of where it first fails."""
        amounts, note = np.linspace(0, 1, N_STEPS), f"{note} of {self._rules.classes[c]}"
        for _ in range(3):  # Each round looks closer at the step where it starts to fail.
            raw = to_raw(self._typical[c, :, None] + np.outer(move, amounts), self._rules.file)
            values = self._rules.engine.to_unit(raw, raw, np.full(N_STEPS, USUAL_LIBRARY_SIZE))
            first = max(int(fails(values, np.full(N_STEPS, c)).argmax()), 1)
            amounts = np.linspace(amounts[first - 1], amounts[first], N_STEPS)
        yield Case(f"{note}, near the limit", raw[:, first - 1])
        yield Case(f"{note}, past the limit", raw[:, first])

    def _call_leads(self) -> Iterator[Case]:
        """Blend each class with the one before it, until its lead is too small for a call."""
        engine, typical = self._rules.engine, self._typical

        def too_small(values: Floats, classes: Ints) -> Bools:
            return ~engine.suffices(engine.decide(values).points, classes)

        for c in range(len(typical)) if engine.call_leads is not None else ():
            yield from self._crossing("call lead", c, typical[c - 1] - typical[c], too_small)

    def _correlation_boundaries(self, key: str) -> Iterator[Case]:
        """Add noise to each class until it fails a correlation check. Then take genes away."""
        test, rng = self._layout.correlation_checks[key], np.random.default_rng(0)
        free = np.setdiff1d(test.rows, self._essential)
        for c, base in enumerate(self._typical):
            noise = _with(np.zeros(len(base)), free, rng.normal(size=len(free)))
            noise[np.setdiff1d(test.tumour_rows, self._essential)] = -1
            yield from self._crossing(
                key,
                c,
                50 * noise * self._spread,
                lambda v, k: (
                    test.score(v, k)
                    < self._rules.file.checks.correlation_checks[key].min_correlation[
                        self._rules.classes[k[0]]
                    ]
                ),
            )
        spare = np.concatenate([free, np.intersect1d(test.rows, self._essential)])
        for n in (len(spare) // 2, len(spare) // 2 + 1):
            yield self._without(f"{n} {key} genes are missing", base, spare[:n])

    def _mixtures(self) -> Iterator[Case]:
        """In each host, raise more and more of another class's markers just over their limits."""
        rules, mixtures = self._rules, self._rules.file.checks.mixtures or ()
        for example in {mixture.host: mixture for mixture in mixtures}.values():
            rows = np.array(list(map(rules.genes.index, example.limits)))
            base = self._typical[rules.classes.index(example.host)]
            limits = np.array([*example.limits.values()])
            step = self._spread[rows] / 500
            for n in range(1, len(rows) // 3 + 3):
                values = _with(base, rows, limits + np.where(np.arange(len(rows)) < n, step, -step))
                note = f"{n} markers of {example.other} in {example.host}"
                yield self._case(note, values)
                for kept in ((len(rows) + 1) // 2, (len(rows) - 1) // 2):
                    yield self._without(f"{note}, {kept} measured", values, rows[kept:])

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
        sizes = np.full(N_DRAWN, USUAL_LIBRARY_SIZE)
        evaluation = self._rules.engine.evaluate(raw, sizes, tumour_content=PURE)
        fuzzy, answered = evaluation.verdict.fuzzy, evaluation.verdict.trunk.answer >= 0
        second, first = np.sort(fuzzy.points, axis=0)[-2:]
        tied, parted = first == second, fuzzy.second_line_used.sum(axis=0).clip(max=2)
        outcomes = np.column_stack([evaluation.status, evaluation.codes, answered, tied, parted])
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
    changed = values.copy()
    changed[where] = new
    return changed
