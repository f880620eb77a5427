"""Reading expression files: each into a table, and a batch of them under distinct names."""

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
from generules.service.readers.grid import Grid
from generules.service.readers.measurements import (
    COUNTERS_TOTAL,
    measurements_of,
    reject_missed_reads,
    reject_other_measurement,
)
from generules.service.readers.ncounter import PLEXSET, calibrated, set_aside_controls
from generules.service.readers.orientation import Axes, find_axes, is_entrez, is_label
from generules.service.readers.qpcr import is_qpcr, mark_cycles
from generules.service.readers.rows import open_rows, read_head, sheet_names
from generules.service.readers.shapes import from_columns, from_long, from_rows
from generules.service.readers.source import Known, Options, Question, Source
from generules.service.readers.table import Role, Table, as_text, profiles_of
from generules.service.terminal import flag_of

_NAMESAKE = ResultWarning(
    code="file_reading",
    message="In this batch another sample has the same name, so its file or a number tells them "
    "apart.",
)

MIN_BATCH = 5  # Fewer samples may well all have a true 0.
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
        super().__init__(
            "\n".join(f"{', '.join(names)}: {cause}" for cause, names in files.items())
        )
        self.errors = errors


def read_tables(sources: Sequence[Source], known: Known) -> list[Table]:
    """Read every file, so that all their errors can be mended at once."""
    tables, errors, names = [], [], dict[str, str]()
    for source in sources:
        try:
            tables.append(read_table(replace(source, names=names), known))
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0] if len(errors) == 1 else InputErrors(errors)
    if known.all_files:
        refuse_unused(sources[0].options, tables)
    return calibrated(tables, ask=known.needs_calibration)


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


def read_table(source: Source, known: Known) -> Table:
    """Read a file. Of a workbook, read the one sheet that holds expression."""
    source = source.seekable()
    sheets, wanted = sheet_names(source), source.options.sheet
    if wells := _sheet_of_wells(source, sheets):
        if (wanted or wells).casefold() != wells.casefold():
            raise source.error(f"only its sheet {quoted(wells)} has the controls. Choose no sheet.")
        tables = {wells: _read(source, known, wells)}
    elif wanted is not None and sheets:
        named = [sheet for sheet in sheets if sheet.casefold() == wanted.casefold()]
        if not named:
            raise source.question(f"it has no filled sheet {quoted(wanted)}.", "sheet", sheets)
        tables = {named[0]: _read(source, known, named[0])}
    elif len(sheets) > 1:
        tables = _usable_sheets(source, known, sheets)
    else:
        tables = {"": _read(source, known)}
    ((read, table),) = tables.items()
    table.in_workbook = bool(sheets)
    table.rows_left_out.update(f"the sheet {quoted(s)}" for s in sheets if read not in ("", s))
    return table


def _sheet_of_wells(source: Source, sheets: list[str]) -> str | None:
    """QuantStudio's other sheets summarise its Results, without the no-template wells."""
    if (sheet := next((name for name in sheets if name.casefold() == "results"), None)) is None:
        return None
    with open_rows(source, sheet=sheet) as rows:
        return sheet if is_qpcr(read_head(rows.stream, source)) else None


def _usable_sheets(source: Source, known: Known, sheets: list[str]) -> dict[str, Table]:
    tables, errors = {}, {}
    for sheet in sheets:
        try:
            tables[sheet] = _read(source, known, sheet)
        except InputError as error:
            errors[sheet] = error
    # A sheet of clinical data has far fewer numbers. With a model, its lack of genes rules it out.
    largest = 0 if known.model else max((t.values.size for t in tables.values()), default=0)
    usable = {sheet: table for sheet, table in tables.items() if 4 * table.values.size > largest}
    usable = {s: t for s, t in usable.items() if known.labelled(t.samples)} or usable
    asking = [sheet for sheet, error in errors.items() if isinstance(error, Question)]
    if len(usable) + len(asking) > 1:
        raise source.question("several sheets hold expression.", "sheet", [*usable, *asking])
    if asking and not usable:
        raise errors[asking[0]]
    if not usable:
        raise InputErrors([InputError(f"Sheet {quoted(s)} of {f}") for s, f in errors.items()])
    return usable


def _read(source: Source, known: Known, sheet: str | None = None) -> Table:
    grid = open_grid(source, sheet, known)
    axes = find_axes(grid, known)
    if known.model:
        headings = [grid.headings[k] for k in grid.numeric]
        ids = headings if axes.genes is None else grid.texts[axes.genes]
        ids = ids if axes.samples is None else list(dict.fromkeys(ids))
        match = known.model.matcher.match(ids, is_entrez(grid, axes.genes))
        if not match.column_of and known.genes_among(ids, entrez=True):
            raise source.question(
                "its identifiers are bare numbers. Are they Entrez ids?", "entrez", []
            )
        with source.blamed():
            known.model.require_genes(ids, match)
    table = _table_of(grid, axes, known)
    source.check(len(table.genes), source.limits.genes, "genes")
    source.check(len(table.samples), source.limits.samples, "samples")
    if len(longest := max(table.genes, key=len)) > MAX_NAME:
        raise source.error(f"the id {quoted(longest)} is over the limit of {MAX_NAME} characters.")
    if "" in table.samples:
        raise source.error(f"sample {table.samples.index('') + 1} has no name. Name it.")
    if dates := [name for _, name in _odd(tuple(table.genes), known.label_column) if is_date(name)]:
        table.warn(
            f"a spreadsheet has turned gene names into dates: {listing(dates, 30)}. These rows are "
            "not used. Export the file again with the names kept as text."
        )
    if known.model:
        reject_other_measurement(table, known.model)
    return table


def _table_of(grid: Grid, axes: Axes, known: Known) -> Table:
    table = Table(grid, axes, run=grid.run, rows_left_out=+grid.skipped)
    ids: dict[int | None, Role] = {axes.genes: "gene ids", axes.samples: "sample ids"}
    table.roles = {k: (role, axes.why) for k, role in ids.items() if k is not None}
    readers = {
        "samples in columns": from_columns,
        "samples in rows": from_rows,
        "a long table": from_long,
    }
    readers[axes.shape](table, known)
    for k, (role, _) in table.roles.items():
        if role in ("sample", "gene", "values") and k in grid.errors:
            raise grid.errors[k]
    _set_aside_non_genes(table, known)
    _set_aside_y_copies(table)
    set_aside_controls(table)
    mark_cycles(table)
    table.holds = measurements_of(table)
    table.measurement = table.measurement or ", ".join(sorted(table.holds)) or None
    for s, name in enumerate(table.samples):  # Samples may yet be renamed.
        if table.run and (warnings := table.run.warnings.get(name)):
            table.run_warnings[s] = [*table.run_warnings.get(s, ()), *warnings]
    return table


def _set_aside_non_genes(table: Table, known: Known) -> None:
    """Counters' totals, library sizes and classes written as numbers stand among the genes."""
    dropped, last = set(), len(table.genes) - 3
    for g, name in _odd(tuple(table.genes), known.label_column):
        if COUNTERS_TOTAL.fullmatch(name):
            table.rows_left_out["counter's total"] += 1
        elif g >= last and meaning(name) == "total":
            table.rows_left_out[f"the row {quoted(name)}"] += 1
        elif is_library_size(name):
            table.library_size = table.values[:, g].copy()
        elif is_label(name, known):
            table.sample_details[name] = as_text(table.values[:, g])
        else:
            continue
        dropped.add(g)
    if len(dropped) == len(table.genes):
        raise table.grid.source.error("the table has totals, but no genes.")
    if dropped:
        reject_missed_reads(table, sorted(dropped))
        table.keep_genes([g for g in range(len(table.genes)) if g not in dropped])


def _set_aside_y_copies(table: Table) -> None:
    """GENCODE lists a pseudoautosomal gene again for Y, where aligners put no reads."""
    columns = [
        ids for ids in (table.genes, *table.gene_details.values()) if "_PAR_Y" in "".join(ids)
    ]
    copies = {g for ids in columns for g, name in enumerate(ids) if "_PAR_Y" in name}
    empty = {g for g in copies if not (table.values[:, g] > 0).any()}
    if 0 < len(empty) < len(table.genes):
        table.rows_left_out["empty _PAR_Y copy"] += len(empty)
        table.keep_genes([g for g in range(len(table.genes)) if g not in empty])


@lru_cache(maxsize=2)  # The files of a batch mostly list the same genes.
def _odd(names: tuple[str, ...], label_column: str | None) -> list[tuple[int, str]]:
    """The few names that may be no gene's, with their positions."""
    known, initials = Known(label_column=label_column), f"lc{label_column or ''}"[:3].casefold()
    return [
        (g, name)
        for g, name in enumerate(names)
        if g >= len(names) - 3
        or COUNTERS_TOTAL.fullmatch(name)
        or is_library_size(name)
        or is_date(name)
        or (name[:1].casefold() in initials and is_label(name, known))
    ]


def tell_apart(tables: Sequence[Table]) -> None:
    """Rename the samples that share a name: by their file, then its folders, then a number."""
    originals = [table.samples for table in tables]
    for depth in range(max(len(PurePath(t.grid.source.name).parts) for t in tables)):
        files = Counter(name for table in tables for name in set(table.samples))
        for table, original in zip(tables, originals, strict=True):
            source = table.grid.source
            folders = PurePath(source.name).parts[-1 - depth : -1]
            place = "/".join([*folders, source.sample_name])
            table.samples = [
                now if files[now] == 1 else place if len(original) == 1 else f"{place}/{name}"
                for now, name in zip(table.samples, original, strict=True)
            ]
    copies = Counter(name for original in originals for name in original)
    taken, seen = {name for table in tables for name in table.samples}, Counter[str]()
    for table, original in zip(tables, originals, strict=True):
        names = table.samples = list(table.samples)
        for k, name in enumerate(list(names)):
            while seen[name] and names[k] in taken:
                seen[name] += 1
                names[k] = f"{name} ({seen[name]})"
            seen[name] = seen[name] or 1
            taken.add(names[k])
        table.original_names = original
        for row, name in enumerate(original):
            if copies[name] > 1 or name != names[row]:
                table.run_warnings[row] = [*table.run_warnings.get(row, ()), _NAMESAKE]


def read_samples(sources: Sequence[Source], rules: RuleSet) -> list[Profiles]:
    """Read each file for a model. Its origin says what was read."""
    return list(map(profiles_of, tables_for(sources, rules)))


def tables_for(sources: Sequence[Source], rules: RuleSet) -> list[Table]:
    tables = read_tables(sources, Known(rules.engine.transform.needs_library_size, rules))
    tell_apart(tables)
    raws = [rules.matcher.gather(t.values, rules.matcher.match(t.genes, t.entrez)) for t in tables]
    overall = _always_zero(rules, np.hstack(raws))
    for table, raw in zip(tables, raws, strict=True):
        if zero := _always_zero(rules, raw):
            table.warn(f"every sample has 0 for {listing(zero)}. {_NOT_MEASURED}")
        elif overall:
            table.warnings.append(f"Every sample has 0 for {listing(overall)}. {_NOT_MEASURED}")
    return tables


def _always_zero(rules: RuleSet, raw: Floats) -> list[str]:
    """The deciding genes that are 0 throughout a batch, as after a merge that fills gaps."""
    deciding = rules.engine.layout.deciding if raw.shape[1] >= MIN_BATCH else ()
    return [rules.file.genes[g].title for g in deciding if (raw[g] == 0).all()]
