"""A file's samples × genes, with each column's role and the evidence for it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.errors import listing, quoted
from generules.rules.evaluation.samples import Origin, Profiles
from generules.rules.format.schema import Measurement, ResultWarning
from generules.rules.text.warnings import RunWarning
from generules.rules.text.wording import counted, number
from generules.service.readers.grid import Details, Grid, Warnings
from generules.service.readers.orientation import Axes, is_entrez

Role = Literal["sample", "gene", "gene ids", "sample ids", "values", "annotation", "left out"]


@dataclass(frozen=True)
class Column:
    heading: str
    role: Role
    evidence: str


@dataclass
class Table:
    """What was read from one file. Each step of reading records what it did with each column."""

    grid: Grid
    axes: Axes
    samples: list[str] = field(default_factory=list)
    genes: list[str] = field(default_factory=list)
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))  # (samples, genes)
    library_size: Floats | None = None
    sample_details: Details = field(default_factory=dict)
    gene_details: Details = field(default_factory=dict)
    measurement: str | None = None  # in the file's own words
    holds: set[Measurement] = field(default_factory=set)  # the kinds that those words stand for
    in_workbook: bool = False
    roles: dict[int, tuple[Role, str]] = field(default_factory=dict)  # with evidence, by column
    rows_left_out: Counter[str] = field(default_factory=Counter)
    run_warnings: Warnings = field(default_factory=lambda: defaultdict(list))  # by sample's row
    warnings: list[str] = field(default_factory=list)
    # A column that was not read may be another patient's sample, so no result quotes these.
    column_warnings: list[str] = field(default_factory=list)
    original_names: list[str] = field(default_factory=list)  # before `tell_apart` renamed any

    @property
    def entrez(self) -> bool:
        return is_entrez(self.grid, self.axes.genes)

    @property
    def columns(self) -> list[Column]:
        unused: tuple[Role, str] = "annotation", "it holds text"
        return [
            Column(self.grid.heading(k), *self.roles.get(k, unused))
            for k in sorted({*self.grid.texts, *self.grid.numeric})
        ]

    @property
    def unread_columns(self) -> list[str]:
        return [column.heading for column in self.columns if column.role == "left out"]

    @property
    def summary(self) -> str:
        """Say what was read, in one line."""
        size = f"{counted(len(self.samples), 'sample')} × {counted(len(set(self.genes)), 'gene')}"
        unused = self.unread_columns
        left_out = [f"{counted(len(unused), 'column')} ({listing(unused, 4)})"] if unused else []
        left_out += [f"{kind} ({n:,})" if n > 1 else kind for kind, n in self.rows_left_out.items()]
        return (
            f"{self.grid.format}, {self.axes.shape}; {size}; measurement: "
            f"{quoted(self.measurement) if self.measurement else 'not named'}; "
            f"left out: {', '.join(left_out) or 'nothing'}."
        )

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.grid.source.name}: {message}")

    def reject(self, row: int, warning: ResultWarning) -> None:
        self.run_warnings[row].insert(0, warning)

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


def run_failure(message: str) -> ResultWarning:
    return ResultWarning(code="failed_run_controls", message=message)


def as_text(values: Floats | Ints) -> list[str]:
    return ["" if np.isnan(value) else number(value) for value in values.astype(float)]


def profiles_of(table: Table) -> Profiles:
    """Give the engine a table's values, with each sample's warnings and those of its file."""
    source, headings = table.grid.source, table.grid.headings
    in_header = source.sample_name in headings and headings[0]
    nameless = table.samples == [source.sample_name] and not in_header
    names = table.original_names or table.samples
    blanks = [*table.unread_columns, *table.grid.blank_wells]
    origin = Origin(source.name, table.summary, nameless, names, blanks=blanks)
    of_file = [
        ResultWarning(code="file_reading", message=text.replace(source.name, origin.short, 1))
        for text in table.warnings
    ]
    unread = f"{origin.short}: not every column was read as a sample."
    for text in table.column_warnings:
        of_file.append(RunWarning(code="file_reading", message=unread, in_full=text))
    of_samples = enumerate(table.run_warnings[row] + of_file for row in range(len(table.samples)))
    warnings = {row: found for row, found in of_samples if found}
    return Profiles(
        table.samples, table.genes, table.values, table.library_size, table.entrez, origin, warnings
    )
