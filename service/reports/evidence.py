"""A report's "why": what each deciding gene says, and the reason in a sentence or two."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from generules.rules.explanation import Explanation
from generules.rules.format.schema import FuzzyRule, Gene, RuleFile
from generules.rules.result import Reading, Workings
from generules.rules.text.wording import adding_up, listed

# The first page has room for 20 genes. Of a longer explanation it shows only the weightiest.
MOST_ROWS, ROWS_OF_MANY = 20, 12
MOST_NAMED = 4  # in one sentence
# A gene that meets its term by this much, or fails it by as much, is not borderline.
CLEARLY = 2 / 3
_OPPOSITE = {"high": "low", "low": "high"}

# Positions run from 0 to WIDTH. The classes' names stand to the left of START.
WIDTH, START = 240, 66
LONGEST_NAME = 12


@dataclass(frozen=True)
class Row:
    reading: Reading
    rule: FuzzyRule  # the weightiest that names the gene, in this comparison
    level: str  # such as high, not high, borderline or missing
    points: float  # as they are shown

    @property
    def clear(self) -> bool:
        return self.level not in ("borderline", "missing")


@dataclass(frozen=True)
class Evidence:
    """The start and the rows add up to the lead."""

    leader: str
    rival: str
    line: int
    start: float
    rows: list[Row]  # from the most for the leader to the most against it
    further: list[Row]  # the lightest, where there are too many
    lead: float
    needed: float | None  # None if no lead is enough

    @classmethod
    def of(cls, why: Explanation, workings: Workings, file: RuleFile) -> Self:
        rules = counted_rules(file, why.class_, why.against, why.against in workings.parted)
        naming = {t.gene: r for r in sorted(rules, key=lambda r: r.weight) for t in r.if_}
        genes = why.genes if file.decision.primary == "fuzzy" else []
        # A missing gene is never evidence for the leader.
        points = [gene.points if gene.value is not None else min(gene.points, 0) for gene in genes]
        start, *points = adding_up([why.start if genes else why.lead, *points])
        rows = [
            Row(reading, naming[gene.gene], _level(reading, naming[gene.gene]), gain)
            for gene, gain in zip(genes, points, strict=True)
            for reading in [workings.reading(gene.gene)]
        ]
        rows.sort(key=lambda row: (not row.reading.missing, -abs(row.points)))
        n = len(rows) if len(rows) <= MOST_ROWS else ROWS_OF_MANY
        lead, needed = round(start + sum(points), 2), workings.lead_needed
        if needed is not None:  # Rounding must not carry it past the lead.
            up = math.ceil(100 * needed) / 100
            needed = min(up, lead) if why.lead >= needed else max(up, lead + 0.01)
        shown = sorted(rows[:n], key=lambda row: -row.points)
        return cls(why.class_, why.against, why.line, start, shown, rows[n:], lead + 0.0, needed)

    def in_words(self, file: RuleFile) -> str:
        leader, rival = file.full_name(self.leader), file.full_name(self.rival)
        favour = [row for row in self.rows if row.clear and row.points > 0]
        against = [row for row in self.rows[::-1] if row.clear and row.points < 0]
        for_leader = [row for row in favour if row.rule.then == self.leader] or favour
        theirs = [row for row in favour if row not in for_leader]
        first = (
            f"{_levels(for_leader)}, as in {leader}"
            if for_leader
            else f"No marker clearly favours {leader}"
        )
        if theirs:
            first += f"; {_levels(theirs)}, unlike {rival}"
        second = f" Against that, {_levels(against)}, as in {rival}." if against else ""
        return f"{first}.{second}"


def counted_rules(file: RuleFile, leader: str, rival: str, second_line: bool) -> list[FuzzyRule]:
    """The fuzzy rules that count between two classes."""
    return [
        rule
        for name, other in ((leader, rival), (rival, leader))
        for rule in file.fuzzy_rules
        if rule.then == name and (not rule.against or (second_line and other in rule.against))
    ]


def _level(reading: Reading, rule: FuzzyRule) -> str:
    if reading.missing:
        return "missing"
    term = next(test.is_ for test in rule.if_ if test.gene == reading.gene.id)
    a, b, c, d = reading.gene.terms[term]
    rise = 1.0 if a is None or b is None else (reading.value - a) / (b - a)
    fall = 1.0 if c is None or d is None else (d - reading.value) / (d - c)
    degree = min(rise, fall)
    opposite = f"not {term}" if "medium" in reading.gene.terms else _OPPOSITE[term]
    return term if degree >= CLEARLY else opposite if degree <= 1 - CLEARLY else "borderline"


def _levels(rows: Iterable[Row]) -> str:
    """Such as "CDX1 and RNF43 are high and LYZ is low"."""
    names: dict[str, list[str]] = {}
    for row in list(rows)[:MOST_NAMED]:
        names.setdefault(row.level, []).append(row.reading.gene.label)
    return " and ".join(
        f"{listed(genes)} {'is' if len(genes) == 1 else 'are'} {level}"
        for level, genes in names.items()
    )


@dataclass(frozen=True)
class Band:
    name: str
    start: float
    end: float

    @property
    def label(self) -> str:
        """Names that share a long beginning differ at the end, so the middle goes."""
        return self.name if len(self.name) <= LONGEST_NAME else f"{self.name[:6]}~{self.name[-5:]}"


@dataclass(frozen=True)
class Gauge:
    bands: list[Band]
    ramps: list[tuple[float, float]]
    sample: float | None

    @classmethod
    def of(
        cls,
        gene: Gene,
        classes: Sequence[str],
        rules: Sequence[FuzzyRule] = (),
        value: float = math.nan,
        cuts: Sequence[float] = (),
    ) -> Self:
        """It shades the grey zones of the `rules`, or the band between a trunk level's `cuts`."""
        summaries = {name: gene.by_class[name] for name in classes}
        terms = (gene.terms[t.is_] for rule in rules for t in rule.if_ if t.gene == gene.id)
        sides = {tuple(corners[k : k + 2]) for corners in terms for k in (0, 2)}
        sides = {(min(cuts), max(cuts))} if cuts else sides
        ramps = sorted((a, b) for a, b in sides if a is not None and b is not None)
        shown = [
            x for ends in (*ramps, *((s.low, s.high) for s in summaries.values())) for x in ends
        ]
        shown += [] if math.isnan(value) else [value]
        low, high = min(shown), max(shown)

        def at(x: float) -> float:
            return round(START + (WIDTH - START - 4) * (x - low) / ((high - low) or 1), 1)

        return cls(
            [Band(name, at(summary.low), at(summary.high)) for name, summary in summaries.items()],
            [(at(a), at(b)) for a, b in ramps],
            None if math.isnan(value) else at(value),
        )
