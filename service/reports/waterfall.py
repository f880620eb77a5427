"""The report's chart of the evidence: rows that add up to the lead."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from generules.rules.describing.explanation import Explanation
from generules.rules.describing.wording import Genes, adding_up, counted
from generules.rules.format.schema import Gene

WIDTH, _MARGIN = 200, 3
# The lines of text that the genes' rows may take on the first printed page, and a line's letters.
LINES, LINE_LENGTH = 20, 36


@dataclass(frozen=True)
class Step:
    label: str
    is_gene: bool  # whose id the label is
    points: float
    start: float  # of its bar
    end: float


@dataclass(frozen=True)
class Waterfall:
    """Points are rounded as they are shown. Positions run from 0 to WIDTH."""

    steps: list[Step]
    lead: Step
    needed: Step | None  # None if no lead is enough

    @classmethod
    def of(cls, found: Explanation, needed: float | None, genes: Genes) -> Self:
        by_weight = sorted(found.genes, key=lambda g: (g.value is not None, -abs(g.points)))
        heights = accumulate(_lines(genes[g.gene]) for g in by_weight)
        shown = max(1, sum(height <= LINES for height in heights))
        main, rest = sorted(by_weight[:shown], key=lambda g: -g.points), by_weight[shown:]
        rows = [("Starting point", False, found.start), *((g.gene, True, g.points) for g in main)]
        if rest:
            rows.append((counted(len(rest), "other gene"), False, sum(g.points for g in rest)))
        points = adding_up([row[2] for row in rows])
        sums = list(accumulate(points, initial=0.0))
        lead = round(sums[-1], 2) + 0.0
        if needed is not None:  # Rounding must not carry it across the lead.
            up = math.ceil(100 * needed) / 100
            needed = min(up, lead) if found.lead >= needed else max(up, lead + 0.01)
        low, high = min(*sums, needed or 0), max(*sums, needed or 0)

        def step(label: str, is_gene: bool, before: float, gain: float) -> Step:
            scale = (WIDTH - 2 * _MARGIN) / ((high - low) or 1)
            start, end = (round(_MARGIN + (x - low) * scale, 1) for x in (before, before + gain))
            return Step(label, is_gene, gain, start, end)

        return cls(
            [step(row[0], row[1], *own) for row, *own in zip(rows, sums, points, strict=False)],
            step("Lead", False, 0, lead),
            None if needed is None else step("Needed for a call", False, 0, needed),
        )


def _lines(gene: Gene) -> int:
    """A gene is described only if it has no name."""
    description = "" if gene.name else gene.description or ""
    return max(2, 1 + math.ceil(len(description) / LINE_LENGTH))
