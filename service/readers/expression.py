"""Reading a batch of expression files into tables, in which no two samples share a name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.schema import MAX_NAME, ResultWarning
from generules.rules.genes.hgnc import parts_of
from generules.rules.ruleset import RuleSet
from generules.rules.vocabulary import is_date, is_library_size, meaning
from generules.service.readers.formats import open_grid
from generules.service.readers.measurements import (
    COUNTERS_TOTAL,
    measurements_of,
    reject_missed_reads,
    reject_other_measurement,
)
from generules.service.readers.ncounter import PLEXSET, calibrated, set_aside_controls
from generules.service.readers.orientation import find_axes, is_entrez, is_label
from generules.service.readers.qpcr import is_qpcr, recognise_cycles
from generules.service.readers.rows import open_rows, sheet_names
from generules.service.readers.shapes import table_of
from generules.service.readers.source import Hints, Options, Question, Source
from generules.service.readers.table import Table, as_text, profiles_of
from generules.service.terminal import flag_of

_SAME_NAME = ResultWarning(
    code="file_reading",
    message="In this batch another sample has the same name, so its file or a number tells them "
    "apart.",
)
MIN_BATCH = 5  # With fewer samples, a gene that is 0 in all of them gets no warning.
_NOT_MEASURED = (
    "If these genes were not measured, leave their cells empty, because 0 is read as a low value."
)


class InputErrors(InputError):
    """Several files could not be read."""

    def __init__(self, errors: list[InputError]) -> None:
        files = defaultdict(list)  # Files of one kind share an error, which is said once.
        for error in errors:
            name, _, cause = str(error).partition(": ")
            files[cause].append(name)
        lines = (f"{', '.join(names)}: {cause}" for cause, names in files.items())
        super().__init__("\n".join(lines))
        self.errors = errors


def read_tables(
    sources: Sequence[Source], hints: Hints, *, all_files: bool = True, ask_for_lane: bool = True
) -> list[Table]:
    """Read every file before raising an error, so that the user can mend them all at once.

    Without `all_files`, the command has further files, which an option may be meant for.
    """
    tables, errors, strings = [], [], dict[str, str]()
    for source in sources:
        try:
            tables.append(read_table(replace(source, strings=strings), hints))
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0] if len(errors) == 1 else InputErrors(errors)
    if all_files:
        refuse_unused(sources[0].options, tables)
    return calibrated(tables, ask_for_lane)


def refuse_unused(options: Options, tables: Sequence[Table]) -> None:
    """An option that fits none of a command's files would change nothing, so it is an error."""
    ids = (part for table in tables for gene in table.genes for part in parts_of(gene))
    needs = {
        "sheet": ("is a workbook", (table.in_workbook for table in tables)),
        "layer": ("is AnnData", (table.grid.source.is_h5ad for table in tables)),
        "reference_lane": ("is a PlexSet lane", (t.grid.format == PLEXSET for t in tables)),
        "entrez": ("has numbers for ids", map(str.isdigit, ids)),
        "samples_in": (
            f"can be read with its samples in {options.samples_in}",
            (table.axes.shape == f"samples in {options.samples_in}" for table in tables),
        ),
    }
    for name, (what, fitting) in needs.items():
        if getattr(options, name) and not any(fitting):
            raise InputError(f"No file of values {what}, so leave out {flag_of(name)}.")


def read_table(source: Source, hints: Hints) -> Table:
    """Read a file. Of a workbook, read the one sheet that holds expression."""
    source = source.seekable()
    sheets = sheet_names(source)
    sheet = _sheet_to_read(source, sheets)
    if sheets and not sheet:
        sheet, table = _only_usable_sheet(source, hints, sheets)
    else:
        table = _read(source, hints, sheet)
    table.in_workbook = bool(sheets)
    table.rows_left_out.update(f"the sheet {quoted(other)}" for other in sheets if other != sheet)
    return table


def _sheet_to_read(source: Source, sheets: list[str]) -> str | None:
    """Return the sheet if that is settled before any is read."""
    wanted, by_name = source.options.sheet, {sheet.casefold(): sheet for sheet in sheets}
    if wells := by_name.get("results"):
        # QuantStudio's other sheets only summarise this one, and lack its no-template wells.
        with open_rows(source, sheet=wells) as rows:
            if is_qpcr(rows.head) and (wanted := wanted or wells).casefold() != "results":
                message = f"only its sheet {quoted(wells)} has the controls. Choose no sheet."
                raise source.error(message)
    if wanted is None or not sheets:
        return sheets[0] if len(sheets) == 1 else None
    if wanted.casefold() not in by_name:
        raise source.question(f"it has no filled sheet {quoted(wanted)}.", "sheet", sheets)
    return by_name[wanted.casefold()]


def _only_usable_sheet(source: Source, hints: Hints, sheets: list[str]) -> tuple[str, Table]:
    tables, errors = {}, {}
    for sheet in sheets:
        try:
            tables[sheet] = _read(source, hints, sheet)
        except InputError as error:
            errors[sheet] = error
    # A sheet of clinical data has far fewer numbers. With a model, its lack of genes rules it out.
    largest = 0 if hints.model else max((t.values.size for t in tables.values()), default=0)
    usable = [sheet for sheet, table in tables.items() if 4 * table.values.size > largest]
    usable = [sheet for sheet in usable if hints.labelled(tables[sheet].samples)] or usable
    unclear = [sheet for sheet, error in errors.items() if isinstance(error, Question)]
    if len(usable + unclear) > 1:
        raise source.question("several sheets hold expression.", "sheet", usable + unclear)
    if unclear:
        raise errors[unclear[0]]
    if not usable:
        raise InputErrors([InputError(f"Sheet {quoted(s)} of {e}") for s, e in errors.items()])
    return usable[0], tables[usable[0]]


def _read(source: Source, hints: Hints, sheet: str | None) -> Table:
    grid = open_grid(source, sheet, hints)
    axes = find_axes(grid, hints)
    if hints.model:  # A file for another model is refused before any question about its columns.
        headings = [grid.headings[k] for k in grid.numeric]
        ids = headings if axes.genes is None else grid.texts[axes.genes]
        ids = ids if axes.samples is None else list(dict.fromkeys(ids))
        match = hints.model.matcher.match(ids, is_entrez(grid, axes.genes))
        if not match.column_of and hints.matching_genes(ids, entrez=True):
            ambiguity = "its identifiers are bare numbers. Are they Entrez ids?"
            raise source.question(ambiguity, "entrez", [])
        with source.named_in_errors():
            hints.model.require_genes(ids, match)
    table = table_of(grid, axes, hints)
    _set_aside_non_genes(table, hints.label_column)
    _set_aside_y_copies(table)
    set_aside_controls(table)
    recognise_cycles(table)
    table.holds = measurements_of(table)
    table.measurement = table.measurement or ", ".join(sorted(table.holds)) or None
    _check_names(table, hints.label_column)
    if hints.model:
        reject_other_measurement(table, hints.model)
    return table


def _check_names(table: Table, label_column: str | None) -> None:
    source = table.grid.source
    source.check(len(table.genes), source.limits.genes, "genes")
    source.check(len(table.samples), source.limits.samples, "samples")
    if len(longest := max(table.genes, key=len)) > MAX_NAME:
        raise source.error(f"the id {quoted(longest)} is over the limit of {MAX_NAME} characters.")
    if "" in table.samples:
        raise source.error(f"sample {table.samples.index('') + 1} has no name. Name it.")
    if dates := list(filter(is_date, _suspect_ids(tuple(table.genes), label_column).values())):
        table.warn(
            f"a spreadsheet has turned gene names into dates: {listing(dates, 30)}. These rows are "
            "not used. Export the file again with the names kept as text."
        )


def _set_aside_non_genes(table: Table, label_column: str | None) -> None:
    """Take totals, library sizes and classes written as numbers out from among the genes."""
    dropped, last_rows = [], len(table.genes) - 3
    for g, name in _suspect_ids(tuple(table.genes), label_column).items():
        if COUNTERS_TOTAL.fullmatch(name):
            table.rows_left_out["counter's total"] += 1
        elif g >= last_rows and meaning(name) == "total":
            table.rows_left_out[f"the row {quoted(name)}"] += 1
        elif is_library_size(name):
            table.library_size = table.values[:, g].copy()
        elif is_label(name, label_column):
            table.sample_details[name] = as_text(table.values[:, g])
        else:
            continue
        dropped.append(g)
    if len(dropped) == len(table.genes):
        raise table.grid.source.error("the table has totals, but no genes.")
    if dropped:
        reject_missed_reads(table, dropped)
        table.keep_genes(sorted(set(range(len(table.genes))).difference(dropped)))


def _set_aside_y_copies(table: Table) -> None:
    """GENCODE lists a pseudoautosomal gene again for Y, where aligners put no reads."""
    columns = [c for c in (table.genes, *table.gene_details.values()) if "_PAR_Y" in "".join(c)]
    copies = {g for ids in columns for g, name in enumerate(ids) if "_PAR_Y" in name}
    empty = {g for g in copies if not (table.values[:, g] > 0).any()}
    if 0 < len(empty) < len(table.genes):
        table.rows_left_out["empty _PAR_Y copy"] += len(empty)
        table.keep_genes([g for g in range(len(table.genes)) if g not in empty])


@lru_cache(maxsize=2)  # The files of a batch mostly list the same genes.
def _suspect_ids(names: tuple[str, ...], label_column: str | None) -> dict[int, str]:
    """Find the few ids that may not be genes, by tests that are quick enough for all of them."""
    initials = f"lc{label_column or ''}"[:3].casefold()  # of "label", "class" and the user's word
    return {
        g: name
        for g, name in enumerate(names)
        if g >= len(names) - 3
        or COUNTERS_TOTAL.fullmatch(name)
        or is_library_size(name)
        or is_date(name)
        or (name[:1].casefold() in initials and is_label(name, label_column))
    }


def tell_apart(tables: list[Table]) -> list[Table]:
    """Rename the samples that share a name: by their file, then its folders, then a number."""
    for table in tables:
        table.original_names, table.samples = table.samples, list(table.samples)
    for depth in range(max(len(PurePath(t.grid.source.name).parts) for t in tables)):
        n_files = Counter(name for table in tables for name in set(table.samples))
        for table in tables:
            source, alone = table.grid.source, len(table.samples) == 1
            file = "/".join([*PurePath(source.name).parts[-1 - depth : -1], source.sample_name])
            table.samples = [
                name if n_files[name] == 1 else file if alone else f"{file}/{original}"
                for name, original in zip(table.samples, table.original_names, strict=True)
            ]
    copies = Counter(name for table in tables for name in table.original_names)
    taken, numbers = {name for table in tables for name in table.samples}, Counter[str]()
    for table in tables:
        for row, original in enumerate(table.original_names):
            name = table.samples[row]
            while numbers[name] and table.samples[row] in taken:
                numbers[name] += 1
                table.samples[row] = f"{name} ({numbers[name]})"
            numbers[name] = numbers[name] or 1  # The first to have a name keeps it.
            if copies[original] > 1 or original != table.samples[row]:
                table.run_warnings[row].append(_SAME_NAME)
    return tables


def read_samples(sources: Sequence[Source], rules: RuleSet) -> list[Profiles]:
    """Read a batch of files for a model."""
    return list(map(profiles_of, tables_for(sources, rules)))


def tables_for(sources: Sequence[Source], rules: RuleSet) -> list[Table]:
    """Read tables for a model, and warn of zeros that may stand for missing values."""
    tables = tell_apart(read_tables(sources, Hints(rules)))
    raws = [rules.matcher.gather(t.values, rules.matcher.match(t.genes, t.entrez)) for t in tables]
    overall = _always_zero(rules, np.hstack(raws))
    for table, raw in zip(tables, raws, strict=True):
        if zero := _always_zero(rules, raw):
            table.warn(f"every sample has 0 for {listing(zero)}. {_NOT_MEASURED}")
        elif overall:
            table.warnings.append(f"Every sample has 0 for {listing(overall)}. {_NOT_MEASURED}")
    return tables


def _always_zero(rules: RuleSet, raw: Floats) -> list[str]:
    """Name the deciding genes that are 0 in every sample, as after a merge that fills gaps."""
    deciding = rules.engine.layout.deciding if raw.shape[1] >= MIN_BATCH else ()
    return [rules.file.genes[g].title for g in deciding if (raw[g] == 0).all()]
