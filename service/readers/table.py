"""A file's samples × genes, with the account of how its grid gave them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.describing.wording import number
from generules.rules.errors import quoted
from generules.rules.evaluation.transforms import HIGHEST_LOG
from generules.rules.format.schema import ResultWarning
from generules.service.readers.axes import Axes, holds_transcripts, is_entrez
from generules.service.readers.grid import Grid, Run
from generules.service.readers.headings import Heading
from generules.service.readers.measurements import Choice
from generules.service.readers.plan import Column, Plan, Role

Details = dict[str, list[str]]


@dataclass
class Table:
    """It is built up step by step, and accounts for each column and row as it goes."""

    grid: Grid
    axes: Axes
    samples: list[str] = field(default_factory=list)
    genes: list[str] = field(default_factory=list)
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))  # (samples, genes)
    library_size: Floats | None = None
    sample_details: Details = field(default_factory=dict)
    gene_details: Details = field(default_factory=dict)
    measurement: str | None = None
    counts: bool = False
    run: Run | None = None
    run_warnings: dict[int, Sequence[ResultWarning]] = field(default_factory=dict)  # by row
    roles: dict[int, tuple[Role, str]] = field(default_factory=dict)
    rows_left_out: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    @property
    def entrez(self) -> bool:
        return is_entrez(self.grid, self.axes.genes)

    @property
    def plan(self) -> Plan:
        grid = self.grid
        unused: tuple[Role, str] = "annotation", "it holds text"
        columns = [
            Column(grid.heading(k), *self.roles.get(k, unused))
            for k in sorted({*grid.texts, *grid.numeric})
        ]
        sizes, shape = (len(self.samples), len(set(self.genes))), (self.axes.shape, self.axes.why)
        left_out = grid.skipped + self.rows_left_out
        return Plan(grid.format, *shape, *sizes, self.measurement, columns, left_out)

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.grid.source.name}: {message}")

    def keep_samples(self, kept: list[int]) -> None:
        dropped = sorted(set(range(len(self.samples))).difference(kept))
        self.rows_left_out.update(f"the row {quoted(self.samples[s])}" for s in dropped)
        if dropped:
            self.samples, self.values = [self.samples[s] for s in kept], self.values[kept]
            self.sample_details = {h: [c[s] for s in kept] for h, c in self.sample_details.items()}
            self.library_size = None if self.library_size is None else self.library_size[kept]

    def keep_genes(self, kept: list[int]) -> None:
        if len(kept) < len(self.genes):
            self.genes, self.values = [self.genes[g] for g in kept], self.values[:, kept]
            self.gene_details = {h: [c[g] for g in kept] for h, c in self.gene_details.items()}


def free_columns(table: Table) -> list[int]:
    """The numeric columns that have no role yet, as positions among the numeric ones."""
    places = [p for p, k in enumerate(table.grid.numeric) if k not in table.roles]
    if not places:
        raise table.grid.source.fault(
            "no column of numbers was found. Is this an expression table?"
        )
    return places


def record(table: Table, choice: Choice, places: list[int], role: Role) -> None:
    grid = table.grid
    for k, evidence in choice.evidence.items():
        table.roles[grid.numeric[places[k]]] = role if k in choice.names else "left out", evidence
    table.measurement = choice.measurement or None
    table.counts = Heading(choice.measurement or "").unit == "counts"
    if choice.doubted:
        doubts = (
            f"{quoted(grid.headings[grid.numeric[places[k]]])} ({choice.evidence[k]})"
            for k in choice.doubted[:5]
        )
        table.warn(
            f"not read as samples: {'; '.join(doubts)}. --value-column can name the samples."
        )


def columns_of(values: Floats, columns: list[int]) -> Floats:
    """A run of columns needs no copy, which matters for a matrix of gigabytes."""
    in_a_run = columns and columns == list(range(columns[0], columns[-1] + 1))
    return values[:, columns[0] : columns[-1] + 1] if in_a_run else values[:, columns]


def as_text(values: Floats | Ints) -> list[str]:
    return ["" if np.isnan(value) else number(value) for value in values.astype(float)]


def maps_transcripts(table: Table) -> bool:
    grid, ids = table.grid, table.axes.genes
    assert ids is not None
    others = (k for k in grid.texts if k not in (ids, table.axes.samples))
    return not holds_transcripts(grid, ids) and any(holds_transcripts(grid, k) for k in others)


def is_additive(table: Table) -> bool:
    """Logarithms do not add up."""
    name = (table.measurement or "").lower()
    linear = "log" not in name and any(unit in name for unit in ("pm", "pkm", "count", "read"))
    return not (table.values < 0).any() and (linear or bool((table.values >= HIGHEST_LOG).any()))
