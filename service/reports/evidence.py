"""A report's "why": what each deciding gene says, and the reason in a sentence or two."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from generules.rules.explanation import Explanation
from generules.rules.format.schema import FuzzyRule, RuleFile
from generules.rules.result import Reading, Workings
from generules.rules.text.wording import adding_up, counted, listed

# The first page has room for 20 genes. Of a longer explanation it shows only the weightiest.
MOST_ROWS, ROWS_OF_MANY = 20, 12
MOST_NAMED = 6  # The reason names this many genes, and counts the others.
# A gene that meets its term by this much, or fails it by as much, is not borderline.
CLEARLY = 2 / 3
_OPPOSITE = {"high": "low", "low": "high"}


@dataclass(frozen=True)
class Row:
    reading: Reading
    rule: FuzzyRule  # the weightiest that names the gene, in this comparison
    level: str  # such as high, not high, borderline or missing
    points: float  # as they are shown

    def says(self, leader: str) -> str:
        """Whether its level is "as in" its rule's class, "unlike" that, or neither ("")."""
        gains = (self.points > 0) == (self.rule.then == leader)
        term = next(test.is_ for test in self.rule.if_ if test.gene == self.reading.gene.id)
        if self.level == "borderline" or gains != (self.level == term):
            return ""
        return "as in" if gains else "unlike"


@dataclass(frozen=True)
class Evidence:
    """The start and the rows add up to the lead."""

    leader: str
    rival: str
    line: int
    start: float
    has_markers: bool  # False if none of the leader's own markers has a value
    rows: list[Row]  # from the most for the leader to the most against it
    further: list[Row]  # the lightest, where there are too many
    lead: float
    needed: float | None  # None if no lead is enough

    @classmethod
    def of(cls, why: Explanation, workings: Workings, file: RuleFile) -> Self:
        second = why.against in workings.second_line_rivals
        rules = counted_rules(file, why.class_, why.against, second)
        rules.sort(key=lambda rule: (rule.weight, rule.then == why.class_))
        naming = {test.gene: rule for rule in rules for test in rule.if_}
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
        markers = {test.gene for rule in rules if rule.then == why.class_ for test in rule.if_}
        own = [workings.reading(gene).missing for gene in markers]
        names, has_markers = (why.class_, why.against), not (own and all(own))
        return cls(*names, why.line, start, has_markers, shown, rows[n:], lead + 0.0, needed)

    def in_words(self, file: RuleFile) -> str:
        """Name the genes with the most points on either side, and say how many more there are."""
        leader = file.full_name(self.leader)
        rows = [r for r in (*self.rows, *self.further) if r.points and not r.reading.missing]
        rows.sort(key=lambda row: -abs(row.points))
        named, lighter = rows[:MOST_NAMED], rows[MOST_NAMED:]
        favour = self._clauses([row for row in named if row.points > 0], file, leader)
        rival = file.full_name(self.rival)
        against = self._clauses([row for row in named if row.points < 0], file, rival)
        if not self.has_markers:
            either = "; ".join(filter(None, [favour, against]))
            return f"None of the markers of {leader} has a value. {either}{'.' if either else ''}"
        sentences = [f"{favour or f'No marker clearly favours {leader}'}."]
        if against:
            sentences.append(f"Against that, {against}.")
        more_for = sum(row.points > 0 for row in lighter)
        sides = {f"for {leader}": more_for, "against": len(lighter) - more_for}
        if counts := [f"{counted(n, 'more marker')} {side}" for side, n in sides.items() if n]:
            sentences.append(f"With fewer points, the sum has {listed(counts)}.")
        return " ".join(sentences)

    def _clauses(self, rows: Sequence[Row], file: RuleFile, favoured: str) -> str:
        """Write such as "CDX1 and RNF43 are high, as in Colon; LYZ is low, unlike Stomach".

        A gene speaks only of the class whose marker it is.
        """
        groups: dict[str, dict[str, list[str]]] = {}
        labels = [row.reading.gene.label for row in (*self.rows, *self.further)]
        for row in sorted(rows, key=lambda row: row.says(self.leader) != "as in"):
            says, label = row.says(self.leader), row.reading.gene.label
            ending = f"{says} {file.full_name(row.rule.then)}"
            if not says:
                ending = f"leaning to {favoured}" if self.has_markers else "saying little"
            name = row.reading.gene.title if labels.count(label) > 1 else label
            groups.setdefault(ending, {}).setdefault(row.level, []).append(name)
        return "; ".join(f"{_levels(genes)}, {ending}" for ending, genes in groups.items())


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


def _levels(names: Mapping[str, list[str]]) -> str:
    """From the genes at each level, write such as "CDX1 and RNF43 are high and LYZ is low"."""
    return " and ".join(
        f"{listed(genes)} {'is' if len(genes) == 1 else 'are'} {level}"
        for level, genes in names.items()
    )
