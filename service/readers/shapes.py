"""Filling a table from its grid, for each way round that it may lie."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Self

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.errors import listing, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.samples import Profiles
from generules.rules.evaluation.transforms import HIGHEST_LOG
from generules.rules.genes.hgnc import are_genes, symbol_of
from generules.rules.vocabulary import is_library_size, meaning
from generules.service.readers.columns import Candidates, Choice
from generules.service.readers.headings import Heading
from generules.service.readers.orientation import DENSE, holds_transcripts, is_label
from generules.service.readers.source import NO_NUMBERS, Known
from generules.service.readers.table import Role, Table, as_text


@dataclass(frozen=True)
class Factor:
    """A column's different names, and which of them each row has."""

    names: list[str]
    codes: Ints
    firsts: Ints  # each name's first row

    @classmethod
    def of(cls, cells: list[str]) -> Self:
        code_of = {name: code for code, name in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells))
        return cls(list(code_of), codes, np.unique(codes, return_index=True)[1])

    def settles(self, column: Floats | Ints) -> bool:
        """Whether the column has one value for each name, and so describes it."""
        return np.array_equal(column, column[self.firsts][self.codes], equal_nan=True)


def is_unique(samples: Factor, genes: Factor) -> bool:
    """Whether no sample has a gene twice."""
    cells = np.sort(samples.codes * len(genes.names) + genes.codes)
    return bool((np.diff(cells) > 0).all())


def spread(values: Floats, samples: Factor, genes: Factor) -> tuple[Floats, list[str]]:
    """Return the (samples, genes) sums of the rows' values, and the genes that come repeatedly."""
    shape = len(samples.names), len(genes.names)
    cell, known = samples.codes * shape[1] + genes.codes, ~np.isnan(values)
    counts = np.bincount(cell[known], minlength=shape[0] * shape[1]).reshape(shape)
    matrix = np.bincount(cell[known], values[known], shape[0] * shape[1]).reshape(shape)
    repeated = np.flatnonzero((counts > 1).any(axis=0))
    return np.where(counts, matrix, np.nan), [genes.names[g] for g in repeated]


def from_columns(table: Table, known: Known) -> None:
    grid, source = table.grid, table.grid.source
    assert table.axes.genes is not None
    table.genes = grid.texts[table.axes.genes]
    places = free_columns(table)
    headings = [grid.headings[grid.numeric[p]] for p in places]
    values = columns_of(grid.values, places)
    candidates = Candidates(headings, values, source, known)
    guessed = grid.samples is None and not source.options.value_column
    if grid.samples is None or source.options.value_column:
        choice = candidates.choose()
    else:
        names = {
            k: grid.samples[grid.numeric[p]]
            for k, p in enumerate(places)
            if grid.numeric[p] in grid.samples
        }
        choice = Choice(names, dict.fromkeys(range(len(places)), table.axes.why), grid.measurement)
    if not choice.names:
        raise source.error("no column of numbers is a sample. Is this an expression table?")
    record(table, choice, places, "sample")
    table.values = columns_of(values, list(choice.names)).T
    table.samples = [name or source.sample_name for name in choice.names.values()]
    chosen = [places[k] for k in choice.names]
    if nameless := [
        grid.numeric[p] + 1 for p in chosen if meaning(grid.headings[grid.numeric[p]]) == "blank"
    ]:
        raise source.error(f"column {nameless[0]} has values but no name. Name it in the header.")
    table.sample_details = {h: [cells[p] for p in chosen] for h, cells in grid.described.items()}
    others = {
        k: cells
        for k, cells in grid.texts.items()
        if table.roles.get(k, ("",))[0] in ("", "left out")
    }
    table.gene_details = {grid.heading(k): cells for k, cells in others.items()}
    series = {Heading(name).series for name in table.samples if Heading(name).numbers}
    if failed := [
        grid.headings[k]
        for k in others
        if k not in grid.numeric and Heading(grid.headings[k]).series in series
    ]:
        table.warn_of_columns(f"{listing(failed)} holds text, so it was not read as a sample.")
    if known.model and guessed and len(choice.names) < len(places) <= 200:
        every = Profiles(headings, table.genes, values.T, None, table.entrez)
        fits = known.model.engine.assess([every]).status != REJECTED
        if fits.any() and not fits[list(choice.names)].any():
            read, better = headings[next(iter(choice.names))], headings[fits.argmax()]
            raise candidates.question(
                f"the model cannot use {quoted(read)}, but {quoted(better)} fits it."
            )
    if maps_transcripts(table) and len(set(table.genes)) < len(table.genes):
        _add_up_transcripts(table)


def _add_up_transcripts(table: Table) -> None:
    if not is_additive(table):
        return
    genes, known = Factor.of(table.genes), ~np.isnan(table.values)
    sums = np.array(
        [np.bincount(genes.codes, row) for row in np.where(known, table.values, 0)], float
    )
    sums[np.array([np.bincount(genes.codes, row) for row in known]) == 0] = np.nan
    table.keep_genes(genes.firsts.tolist())
    table.values = sums
    table.measurement = f"{table.measurement or 'values'}, summed over transcripts"


def from_rows(table: Table, known: Known) -> None:
    grid, source = table.grid, table.grid.source
    assert table.axes.samples is not None
    if known.model and grid.headings[table.axes.samples] in known.model.gene_by_id:
        raise source.error("the samples have no names. Add a first column that names them.")
    if source.options.value_column:
        raise source.error("its samples are in rows, so leave out --value-column.")
    places, details = [], {k: c for k, c in grid.texts.items() if k != table.axes.samples}
    unassigned = free_columns(table)
    coded = np.mean([_looks_like_id(grid.headings[grid.numeric[p]]) for p in unassigned]) > 0.8
    strays = set() if known.model else _strays([grid.headings[grid.numeric[p]] for p in unassigned])
    for p in unassigned:
        heading = grid.headings[k := grid.numeric[p]]
        if heading in strays or _describes_sample(heading, bool(coded), known):
            table.roles[k] = "left out", "its heading is no gene's"
            details.setdefault(k, as_text(grid.values[:, p]))
        else:
            table.roles[k] = "gene", "it holds numbers, and the samples are in rows"
            details.pop(k, None)
            places.append(p)
    table.genes = [grid.headings[grid.numeric[p]] for p in places]
    table.samples, table.values = grid.texts[table.axes.samples], columns_of(grid.values, places)
    table.sample_details = {grid.heading(k): cells for k, cells in sorted(details.items())}
    rows = Candidates(table.samples, table.values.T, source, known)
    table.keep_samples(list(rows.choose(sure_of_samples=True).names))
    table.gene_details = {h: [cells[p] for p in places] for h, cells in grid.described.items()}


def _looks_like_id(heading: str) -> bool:
    return " " not in heading and (heading[:1].isupper() or any(map(str.isdigit, heading)))


def _strays(headings: list[str]) -> set[str]:
    """The words that stand before or after a run of known genes, as clinical columns do."""

    def is_word(heading: str) -> bool:
        coded = any(map(str.isdigit, heading)) and "_" not in heading and " " not in heading
        return not (coded or symbol_of(heading) or is_library_size(heading))

    if not are_genes(headings):
        return set()
    return {*takewhile(is_word, headings), *takewhile(is_word, reversed(headings))}


def _describes_sample(heading: str, among_ids: bool, known: Known) -> bool:
    """Whether a numeric column among the genes is about the sample instead, such as its age."""
    if is_library_size(heading):
        return False
    stands_out = among_ids and heading[:1].islower() and not _looks_like_id(heading)
    bookkeeping = is_label(heading, known) or meaning(heading) in ("sample", "patient", "blank")
    if not (stands_out or bookkeeping or Heading(heading).is_clinical):
        return False
    symbol = heading.upper() if heading.istitle() else heading  # A mouse's BMI1 is Bmi1.
    return not known.genes_among([heading]) and (bookkeeping or symbol_of(heading) != symbol)


def from_long(table: Table, known: Known) -> None:
    grid, axes, source = table.grid, table.axes, table.grid.source
    assert axes.genes is not None and axes.samples is not None
    samples, genes = Factor.of(grid.texts[axes.samples]), Factor.of(grid.texts[axes.genes])
    if not maps_transcripts(table):
        samples = _told_apart(table, samples, genes)
    source.check(len(genes.names) * len(samples.names), source.limits.values, "values")
    table.samples, table.genes = samples.names, genes.names
    places = [
        grid.numeric.index(k)
        for k in sorted({*grid.texts, *grid.numeric} - set(table.roles))
        if not _taken_as_detail(table, k, samples, genes) and k in grid.numeric
    ]
    if not places:
        raise source.error("no column has a value for each sample and gene.")
    headings = [grid.headings[grid.numeric[p]] for p in places]
    candidates = Candidates(
        headings, columns_of(grid.values, places), source, replace(known, labelled=Known().labelled)
    )
    choice = candidates.choose()
    if len(choice.names) > 1:
        raise candidates.question(
            f"which of {listing(headings[k] for k in choice.names)} holds the expression?"
        )
    (chosen,) = choice.names
    record(table, replace(choice, measurement=headings[chosen]), places, "values")
    table.values, repeated = spread(grid.values[:, places[chosen]], samples, genes)
    # A row with no gene, such as a total, makes no sample.
    if "" in genes.names:
        real = np.unique(samples.codes[genes.codes != genes.names.index("")]).tolist()
        table.keep_samples(real)
        if np.isnan(table.values[:, genes.names.index("")]).all():
            table.keep_genes([g for g, gene in enumerate(genes.names) if gene])
        repeated = [gene for gene in repeated if gene]
    if repeated and not (maps_transcripts(table) and is_additive(table)):
        raise source.error(
            f"{quoted(grid.heading(axes.samples))} is taken to name the samples, but one has "
            f"several values for {listing(repeated)}. Give each sample a name of its own, or keep "
            "one value for each gene."
        )


def _taken_as_detail(table: Table, k: int, samples: Factor, genes: Factor) -> bool:
    """Keep a long table's column as a detail, if it has one value for each sample or each gene."""
    grid = table.grid
    numeric = k in grid.numeric
    if numeric and Heading(grid.headings[k]).is_value:
        return False
    column = grid.values[:, grid.numeric.index(k)] if numeric else Factor.of(grid.texts[k]).codes
    sides = [(samples, table.sample_details, "sample")]
    if not numeric or len(samples.names) > 1:  # With one sample, any column would fit the genes.
        sides.append((genes, table.gene_details, "gene"))
    for factor, details, what in sides:
        if not factor.settles(column):
            continue
        if k in grid.texts:
            details[grid.heading(k)] = [grid.texts[k][row] for row in factor.firsts]
        else:
            details[grid.heading(k)] = as_text(column[factor.firsts])
        table.roles[k] = (
            "left out" if numeric else "annotation",
            f"it has one value for each {what}",
        )
        if is_library_size(grid.headings[k]) and factor is samples:
            table.library_size = column[factor.firsts].astype(float)
        return True
    return False


def _told_apart(table: Table, samples: Factor, genes: Factor) -> Factor:
    """Where a patient has each gene twice, a column such as the visit helps to name the samples."""
    grid = table.grid
    if is_unique(samples, genes):
        return samples
    for k in sorted({*grid.texts, *grid.numeric} - set(table.roles)):
        if k not in grid.texts and (grid.values[:, grid.numeric.index(k)] % 1 != 0).any():
            continue
        cells = grid.texts.get(k) or as_text(grid.values[:, grid.numeric.index(k)])
        if not all(Heading(cell).is_plain for cell in set(cells[:1000])):  # such as TPM and counts
            continue
        pairs = zip(samples.codes.tolist(), cells, strict=True)
        joint = Factor.of([f"{samples.names[s]} {cell}" for s, cell in pairs])
        if len(joint.names) * len(genes.names) * DENSE <= len(cells) and is_unique(joint, genes):
            table.roles[k] = "sample ids", "it tells a patient's samples apart"
            return joint
    return samples


def free_columns(table: Table) -> list[int]:
    """The numeric columns that have no role yet, as positions among the numeric ones."""
    places = [p for p, k in enumerate(table.grid.numeric) if k not in table.roles]
    if not places:
        raise table.grid.source.error(NO_NUMBERS)
    return places


def record(table: Table, choice: Choice, places: list[int], role: Role) -> None:
    grid = table.grid
    for k, evidence in choice.evidence.items():
        table.roles[grid.numeric[places[k]]] = role if k in choice.names else "left out", evidence
    table.measurement = choice.measurement or None
    if choice.unsure:
        columns = (
            f"{quoted(grid.headings[grid.numeric[places[k]]])} ({choice.evidence[k]})"
            for k in choice.unsure[:5]
        )
        table.warn_of_columns(
            f"not read as samples: {'; '.join(columns)}. --value-column can name the samples."
        )


def columns_of(values: Floats, columns: list[int]) -> Floats:
    """A run of columns needs no copy, which matters for a matrix of gigabytes."""
    in_a_run = columns and columns == list(range(columns[0], columns[-1] + 1))
    return values[:, columns[0] : columns[-1] + 1] if in_a_run else values[:, columns]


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
