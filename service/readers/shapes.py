"""Filling a table from its grid, which has samples in columns or in rows, or is a long table."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.errors import listing, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.samples import Profiles
from generules.rules.evaluation.transforms import HIGHEST_LOG
from generules.rules.genes.hgnc import are_genes, symbol_of
from generules.rules.vocabulary import is_library_size, meaning
from generules.service.readers.columns import Candidates, Choice
from generules.service.readers.grid import Grid
from generules.service.readers.headings import Heading
from generules.service.readers.orientation import MIN_FILLED, Axes, holds_transcripts, is_label
from generules.service.readers.source import NO_NUMBERS, Hints
from generules.service.readers.table import Role, Table, as_text


def table_of(grid: Grid, axes: Axes, hints: Hints) -> Table:
    table = Table(grid, axes, rows_left_out=+grid.rows_left_out)
    if axes.genes is not None:
        table.roles[axes.genes] = "gene ids", axes.why
    if axes.samples is not None:
        table.roles[axes.samples] = "sample ids", axes.why
    if axes.genes is None:
        _from_rows(table, hints)
    elif axes.samples is None:
        _from_columns(table, axes.genes, hints)
    else:
        _from_long(table, axes.genes, axes.samples, hints)
    for k, (role, _) in table.roles.items():
        if role in ("sample", "gene", "values") and k in grid.errors:
            raise grid.errors[k]
    return table


class _Factor:
    """A column's different names, with the number of the name that each row has."""

    def __init__(self, cells: list[str]) -> None:
        self.names = list(dict.fromkeys(cells))
        code_of = {name: code for code, name in enumerate(self.names)}
        self.codes = np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells))
        self.first_rows = np.unique(self.codes, return_index=True)[1]

    def determines(self, column: Floats | Ints) -> bool:
        """Whether another column has just one value for each name."""
        return np.array_equal(column, column[self.first_rows][self.codes], equal_nan=True)


def _sums(groups: Ints, values: Floats, n_groups: int) -> Floats:
    """Add up each group's values. A group that has only missing values is missing."""
    present = ~np.isnan(values)
    counts = np.bincount(groups[present], minlength=n_groups)
    return np.where(counts, np.bincount(groups[present], values[present], n_groups), np.nan)


def _from_columns(table: Table, gene_column: int, hints: Hints) -> None:
    grid, source, columns = table.grid, table.grid.source, _unassigned_numbers(table)
    candidates = Candidates.of(grid, columns, hints)
    if grid.samples is None or source.options.value_column:
        choice = candidates.choose()
    else:
        names = {c: grid.samples[k] for c, k in enumerate(columns) if k in grid.samples}
        choice = Choice(names, dict.fromkeys(range(len(columns)), table.axes.why), grid.measurement)
    if not (chosen := _assign_roles(table, choice, columns, "sample")):
        raise source.error("no column of numbers is a sample. Is this an expression table?")
    if nameless := [k + 1 for k in chosen if meaning(grid.headings[k]) == "blank"]:
        raise source.error(f"column {nameless[0]} has values but no name. Name it in the header.")
    table.samples = [name or source.sample_name for name in choice.names.values()]
    table.genes, table.values = grid.texts[gene_column], grid.numbers(chosen).T
    table.sample_details = grid.details_of(chosen)
    table.run_warnings.update(enumerate(grid.run_warnings[k] for k in chosen))
    others = [k for k in grid.texts if k != gene_column and k not in chosen]
    table.gene_details = {grid.heading(k): grid.texts[k] for k in others}
    series = {heading.series for heading in map(Heading, table.samples) if heading.numbers}
    worded = (grid.headings[k] for k in others if k not in grid.numeric)
    if failed := [heading for heading in worded if Heading(heading).series in series]:
        message = f"{listing(failed)} holds text, so it was not read as a sample."
        table.column_warnings.append(f"{source.name}: {message}")
    guessed = grid.samples is None and not source.options.value_column
    if hints.model and guessed and len(chosen) < len(columns) <= 200:
        # If the model rejects every chosen column but accepts another, the guess may be wrong.
        headings = [grid.headings[k] for k in columns]
        every = Profiles(headings, table.genes, grid.numbers(columns).T, None, table.entrez)
        fits = hints.model.engine.assess([every]).status != REJECTED
        if fits.any() and not fits[list(choice.names)].any():
            read, better = quoted(grid.headings[chosen[0]]), quoted(headings[fits.argmax()])
            raise candidates.question(f"the model cannot use {read}, but {better} fits it.")
    repeats = _has_transcripts(table, gene_column) and len(set(table.genes)) < len(table.genes)
    if repeats and _is_additive(table):
        genes = _Factor(table.genes)
        sums = np.array([_sums(genes.codes, row, len(genes.names)) for row in table.values])
        table.keep_genes(genes.first_rows.tolist())
        table.values = sums
        table.measurement = f"{table.measurement or 'values'}, summed over transcripts"


def _from_rows(table: Table, hints: Hints) -> None:
    grid, source, sample_column = table.grid, table.grid.source, table.axes.samples
    assert sample_column is not None
    if hints.model and grid.headings[sample_column] in hints.model.gene_by_id:
        raise source.error("the samples have no names. Add a first column that names them.")
    if source.options.value_column:
        raise source.error("its samples are in rows, so leave out --value-column.")
    headings = {k: grid.headings[k] for k in _unassigned_numbers(table)}
    among_ids = sum(map(_looks_like_id, headings.values())) / len(headings) > 0.8
    outer = set() if hints.model else _words_around_genes(list(headings.values()))
    genes, details = [], {k: cells for k, cells in grid.texts.items() if k != sample_column}
    for k, heading in headings.items():
        if heading in outer or _describes_sample(heading, among_ids, hints):
            table.roles[k] = "left out", "its heading is no gene's"
            details.setdefault(k, as_text(grid.column(k)))
        else:
            table.roles[k] = "gene", "it holds numbers, and the samples are in rows"
            details.pop(k, None)
            genes.append(k)
    if not genes:
        raise source.error(NO_NUMBERS)
    table.genes, table.gene_details = [headings[k] for k in genes], grid.details_of(genes)
    table.samples, table.values = grid.texts[sample_column], grid.numbers(genes)
    table.sample_details = {grid.heading(k): cells for k, cells in sorted(details.items())}
    rows = Candidates(table.samples, table.values.T, source, hints)
    table.keep_samples(list(rows.choose(are_rows=True).names))


def _looks_like_id(heading: str) -> bool:
    return " " not in heading and (heading[:1].isupper() or any(map(str.isdigit, heading)))


def _words_around_genes(headings: list[str]) -> set[str]:
    """Return the words that stand before or after a block of known genes, as clinical ones do."""

    def is_word(heading: str) -> bool:
        is_code = any(map(str.isdigit, heading)) and "_" not in heading and " " not in heading
        return not (is_code or symbol_of(heading) or is_library_size(heading))

    if not are_genes(headings):
        return set()
    return {*takewhile(is_word, headings), *takewhile(is_word, reversed(headings))}


def _describes_sample(heading: str, among_ids: bool, hints: Hints) -> bool:
    """Whether a numeric column among the genes is about the sample instead, such as its age."""
    if is_library_size(heading):
        return False
    if is_label(heading, hints.label_column) or meaning(heading) in ("sample", "patient", "blank"):
        return not hints.matching_genes([heading])
    stands_out = among_ids and heading[:1].islower() and not _looks_like_id(heading)
    symbol = heading.upper() if heading.istitle() else heading  # A mouse's BMI1 is Bmi1.
    suspect = stands_out or Heading(heading).is_clinical
    return suspect and not hints.matching_genes([heading]) and symbol_of(heading) != symbol


def _from_long(table: Table, gene_column: int, sample_column: int, hints: Hints) -> None:
    grid, source = table.grid, table.grid.source
    samples, genes = _Factor(grid.texts[sample_column]), _Factor(grid.texts[gene_column])
    has_transcripts = _has_transcripts(table, gene_column)
    if not has_transcripts and _has_repeats(samples, genes):
        samples = _split_by_visit(table, samples, genes)
    n_samples, n_genes = len(samples.names), len(genes.names)
    source.check(n_samples * n_genes, source.limits.values, "values")
    table.samples, table.genes = samples.names, genes.names
    for k in _unassigned(table):
        _keep_if_detail(table, k, samples, genes)
    if not (columns := [k for k in _unassigned(table) if k in grid.numeric]):
        raise source.error("no column has a value for each sample and gene.")
    candidates = Candidates.of(grid, columns, replace(hints, labelled=Hints().labelled))
    chosen = _assign_roles(table, candidates.choose(), columns, "values")
    if len(chosen) > 1:
        headings = listing(grid.headings[k] for k in chosen)
        raise candidates.question(f"which of {headings} holds the expression?")
    table.measurement, values = grid.headings[chosen[0]] or None, grid.column(chosen[0])
    cells = samples.codes * n_genes + genes.codes
    table.values = _sums(cells, values, n_samples * n_genes).reshape(n_samples, n_genes)
    several = np.unique(np.flatnonzero(np.bincount(cells[~np.isnan(values)]) > 1) % n_genes)
    repeated = [genes.names[g] for g in several if genes.names[g]]
    if "" in genes.names:  # A row with no gene, such as a total, makes no sample.
        blank = genes.names.index("")
        table.keep_samples(np.unique(samples.codes[genes.codes != blank]).tolist())
        if np.isnan(table.values[:, blank]).all():
            table.keep_genes([g for g in range(n_genes) if g != blank])
    if repeated and not (has_transcripts and _is_additive(table)):
        raise source.error(
            f"{quoted(grid.heading(sample_column))} is taken to name the samples, but one has "
            f"several values for {listing(repeated)}. Give each sample a name of its own, or keep "
            "one value for each gene."
        )


def _keep_if_detail(table: Table, k: int, samples: _Factor, genes: _Factor) -> None:
    """Keep a long table's column as a detail, if it has one value for each sample or each gene."""
    grid, is_numeric = table.grid, k in table.grid.numeric
    if is_numeric and Heading(grid.headings[k]).is_value:
        return
    column = grid.column(k) if is_numeric else _Factor(grid.texts[k]).codes
    if samples.determines(column):
        rows, details, owner = samples.first_rows, table.sample_details, "sample"
        if is_library_size(grid.headings[k]):
            table.library_size = column[rows].astype(float)
    # With one sample, even the expression itself has one value for each gene.
    elif (not is_numeric or len(samples.names) > 1) and genes.determines(column):
        rows, details, owner = genes.first_rows, table.gene_details, "gene"
    else:
        return
    texts = grid.texts.get(k)
    details[grid.heading(k)] = [texts[row] for row in rows] if texts else as_text(column[rows])
    role: Role = "left out" if is_numeric else "annotation"
    table.roles[k] = role, f"it has one value for each {owner}"


def _has_repeats(samples: _Factor, genes: _Factor) -> bool:
    """Whether some sample has a gene twice."""
    return not np.diff(np.sort(samples.codes * len(genes.names) + genes.codes)).all()


def _split_by_visit(table: Table, samples: _Factor, genes: _Factor) -> _Factor:
    """Where a patient has each gene twice, a column such as the visit helps to name the samples."""
    grid = table.grid
    for k in _unassigned(table):
        if k not in grid.texts and (grid.column(k) % 1 != 0).any():
            continue
        cells = grid.texts.get(k) or as_text(grid.column(k))
        if not all(Heading(cell).is_neutral for cell in set(cells[:1000])):
            continue  # It tells measurements apart, such as TPM and counts, and not samples.
        pairs = zip(samples.codes.tolist(), cells, strict=True)
        visits = _Factor([f"{samples.names[s]} {cell}" for s, cell in pairs])
        is_filled = len(cells) >= MIN_FILLED * len(visits.names) * len(genes.names)
        if is_filled and not _has_repeats(visits, genes):
            table.roles[k] = "sample ids", "it tells a patient's samples apart"
            return visits
    return samples


def _unassigned(table: Table) -> list[int]:
    """Return the columns that have no role yet."""
    return sorted({*table.grid.texts, *table.grid.numeric}.difference(table.roles))


def _unassigned_numbers(table: Table) -> list[int]:
    if not (columns := [k for k in table.grid.numeric if k not in table.roles]):
        raise table.grid.source.error(NO_NUMBERS)
    return columns


def _assign_roles(table: Table, choice: Choice, columns: list[int], role: Role) -> list[int]:
    """Record a choice among some columns, and return those that were chosen."""
    grid, table.measurement = table.grid, choice.measurement or None
    for c, evidence in choice.evidence.items():
        table.roles[columns[c]] = role if c in choice.names else "left out", evidence
    if doubtful := choice.doubtful[:5]:
        each = (f"{quoted(grid.headings[columns[c]])} ({choice.evidence[c]})" for c in doubtful)
        table.column_warnings.append(
            f"{grid.source.name}: not read as samples: {'; '.join(each)}. "
            "--value-column can name the samples."
        )
    return [columns[c] for c in choice.names]


def _has_transcripts(table: Table, gene_column: int) -> bool:
    """Whether each row is a transcript, with its gene's id in the gene column."""
    texts = (k for k in table.grid.texts if k != table.axes.samples)
    of_transcripts = [k for k in texts if holds_transcripts(table.grid, k)]
    return bool(of_transcripts) and gene_column not in of_transcripts


def _is_additive(table: Table) -> bool:
    """Whether transcripts' values may be added up, which logarithms may not."""
    name = (table.measurement or "").lower()
    linear = "log" not in name and any(unit in name for unit in ("pm", "pkm", "count", "read"))
    return not (table.values < 0).any() and (linear or bool((table.values >= HIGHEST_LOG).any()))
