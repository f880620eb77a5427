"""Deciding which way round a table lies, and which columns name its genes and its samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from generules.rules.errors import quoted
from generules.rules.genes.hgnc import are_genes
from generules.rules.vocabulary import meaning, names_entrez, plain
from generules.service.readers.grid import Grid
from generules.service.readers.source import Known

REPEATED = 1.5  # rows for each gene, from which a table may be long
DENSE = 0.5  # of all pairs of a gene and a sample; a column of transcripts fills far fewer
UNIQUE = 0.9  # of the rows; a few genes may stand twice for each sample
ID_COLUMNS = 50  # Looking further would only slow a wide matrix.
_TRANSCRIPT = re.compile(r"ENS[A-Z]*T\d|[NX][MR]_\d|.*-2\d\d$|uc\d{3}|TCONS_|[A-Z]+\.\d+\.\d+$")


@dataclass(frozen=True)
class Axes:
    shape: Literal["samples in columns", "samples in rows", "a long table"]
    why: str
    genes: int | None  # the column of the genes' ids, unless they are the headings
    samples: int | None = None  # that of the samples' ids


def is_label(name: str, known: Known) -> bool:
    return plain(name) in ("label", "class", plain(known.label_column or "label"))


def is_entrez(grid: Grid, column: int | None) -> bool:
    """With genes for headings, the corner's heading says what they are."""
    return grid.source.options.entrez or names_entrez(grid.headings[column or 0])


def holds_transcripts(grid: Grid, column: int) -> bool:
    heading, cells = plain(grid.headings[column]), grid.texts[column][-20:]
    named = bool(re.match("transcript(ids?|names?)?$|isoform|tx$|tx?(id|name)$", heading))
    return named or 2 * sum(bool(_TRANSCRIPT.match(cell)) for cell in cells) > len(cells)


def find_axes(grid: Grid, known: Known) -> Axes:
    if grid.samples is not None:
        return Axes("samples in columns", "the format says so", _gene_column(grid, known)[0])
    headings = [grid.headings[k] for k in grid.numeric]
    may_be_rows = grid.source.options.samples_in != "columns"
    # Where exact ids settle it, nothing else is tried, because that would load HGNC's table.
    across = may_be_rows and known.plainly_genes(headings)
    genes, matched = _gene_column(grid, Known() if across else known)
    if may_be_rows and not (
        across or matched >= len(headings) or known.plainly_genes(grid.texts[genes])
    ):
        across = known.genes_among(headings, is_entrez(grid, None))
    if across <= matched and (long := _long(grid, known, genes, sure_of_genes=matched > 0)):
        return long
    samples, named = _sample_column(grid, known)
    in_rows, why = _orientation(grid, known, headings, across - matched, named, samples)
    if not in_rows:
        return Axes("samples in columns", why, genes)
    if grid.source.options.gene_column:
        raise grid.source.error("its genes are the headings, so leave out --gene-column.")
    return Axes("samples in rows", why, None, samples)


def _orientation(
    grid: Grid, known: Known, headings: list[str], genes_across: int, named_down: float, corner: int
) -> tuple[bool, str]:
    """Whether the samples are in rows, by the first kind of evidence that tells the two apart."""
    options, n_rows = grid.source.options, len(grid.values)
    if options.samples_in or options.gene_column:
        return options.samples_in == "rows", "an option says so"
    heading, row_names = grid.headings[corner], [*grid.described, *grid.texts[corner]]
    n_columns = len(set(grid.numeric) - set(grid.texts))
    leads = {
        "the model's genes say so": lambda: genes_across,
        "the labels' samples say so": lambda: named_down - _naming(headings, known),
        "the number of labels says so": lambda: (
            (n_rows in known.sizes) - (n_columns in known.sizes)
        ),
        "the labels in it say so": lambda: (
            any(is_label(h, known) for h in grid.headings)
            - any(is_label(name, known) for name in row_names)
        ),
        "its first heading says so": lambda: (
            (meaning(heading) in ("sample", "patient")) - _plainly_of_genes(heading)
        ),
        "the genes' names say so": lambda: are_genes(headings) - are_genes(grid.texts[corner]),
    }
    for why, lead in leads.items():
        if margin := lead():
            return margin > 0, why
    return False, "that is the usual way"


def _plainly_of_genes(heading: str) -> bool:
    """A bare "ID" or "Name" may as well head samples."""
    return meaning(heading) in ("gene", "symbol") and plain(heading) not in ("id", "name")


def _naming(names: Sequence[str], known: Known) -> float:
    """Samples and genes may both be numbered 1, 2, 3, so the share matters as well as the count."""
    return len(known.labelled(names)) ** 2 / len(set(names))


def _gene_column(grid: Grid, known: Known) -> tuple[int, int]:
    """Return the column, and the number of the model's genes in it."""
    columns = list(grid.texts)
    if wanted := grid.source.options.gene_column:
        columns = [k for k in columns if grid.headings[k] == wanted] or [
            k for k in columns if plain(grid.heading(k)) == plain(wanted)
        ]
        if not columns:
            ambiguity = f"no column of identifiers is headed {quoted(wanted)}."
            raise grid.source.question(ambiguity, "gene_column", map(grid.heading, grid.texts))
    maps_to_genes = any(
        meaning(grid.headings[k]) in ("gene", "symbol") and not holds_transcripts(grid, k)
        for k in columns
    )

    def unlikeliness(k: int) -> int:
        kind, cells = meaning(grid.headings[k]), grid.texts[k]
        if not any(cells[-200:]) or (len(columns) > 1 and _counts_rows(cells)):
            return 5
        if maps_to_genes and holds_transcripts(grid, k):
            return 2
        if kind == "gene" or (k == columns[0] and kind in (None, "blank", "symbol")):
            return 0 if len(set(cells[:200])) > 1 or len(cells) == 1 or kind == "gene" else 3
        return {"symbol": 1, "gene number": 1, None: 3}.get(kind, 4)

    columns = sorted(columns, key=unlikeliness)
    if known.model is None:
        return columns[0], 0
    counts = [known.plainly_genes(grid.texts[k]) for k in columns]
    if not any(counts):
        counts = [
            known.genes_among(list(dict.fromkeys(grid.texts[k])), is_entrez(grid, k))
            for k in columns
        ]
    return columns[counts.index(max(counts))], max(counts)


def _sample_column(grid: Grid, known: Known) -> tuple[int, float]:
    """The column that would name the rows' samples, and how well the labels name those."""

    def merit(k: int) -> tuple[float, bool, int]:
        cells, kind = grid.texts[k], meaning(grid.headings[k])
        identifies = 2 * len(set(cells)) > len(cells) and len(cells) <= grid.source.limits.samples
        rank = {"sample": 3, "patient": 2, "label": -2}.get(kind or "", -_counts_rows(cells))
        return _naming(cells, known) if identifies else 0, identifies, rank

    merits = {k: merit(k) for k in grid.texts}
    best = max(merits, key=lambda k: merits[k])
    return best, merits[best][0]


def _counts_rows(cells: list[str]) -> bool:
    first = int(cells[0] == "1")
    return cells[:50] == [str(first + k) for k in range(min(len(cells), 50))]


def _long(grid: Grid, known: Known, genes: int, sure_of_genes: bool) -> Axes | None:
    """In a long table a second column crosses the genes: each gene meets many of its values."""
    ids, kinds = grid.texts[genes], {k: meaning(grid.headings[k]) for k in grid.texts}
    sure_of_genes |= kinds[genes] == "gene number" or _plainly_of_genes(grid.headings[genes])
    n_genes, merits = len(set(ids)), {}
    if len(ids) >= REPEATED * n_genes and not {"sample", "patient"} & {*kinds.values()}:
        numbered = _numbered_groups(grid, ids, n_genes)
        grid.texts.update(numbered)
        kinds |= dict.fromkeys(numbered)
    for k, cells in grid.texts.items():
        headed = kinds[k] in ("sample", "patient")
        if k == genes or not (len(ids) >= REPEATED * n_genes or (headed and sure_of_genes)):
            continue
        n, pairs = len(set(cells)), len(set(zip(ids, cells, strict=True)))
        crosses = pairs >= max(REPEATED * n_genes, REPEATED * n, DENSE * n * n_genes)
        if crosses or (headed and sure_of_genes and (k not in grid.numeric or n < n_genes / 2)):
            labelled = len(known.labelled(list(set(cells))))
            merits[k] = pairs, labelled, kinds[k] == "sample", headed
    if not merits:
        return None
    samples = max(merits, key=lambda k: merits[k])
    if not sure_of_genes:
        if (
            kinds[samples] in ("gene", "symbol")
            or known.labelled(list(set(ids)))
            or (not merits[samples][1] and len(set(grid.texts[samples])) > n_genes)
        ):
            genes, samples = samples, genes
        if len(set(grid.texts[genes])) <= len(grid.numeric):  # such as visits, beside many genes
            return None
    return Axes("a long table", "each gene has a row for each sample", genes, samples)


def _numbered_groups(grid: Grid, ids: list[str], n_genes: int) -> dict[int, list[str]]:
    """Columns of whole numbers that, like samples' ids, come once with nearly every gene."""
    groups = {}
    for k, column in zip(grid.numeric[:ID_COLUMNS], grid.values.T, strict=False):
        if k in grid.texts or (column % 1 != 0).any():
            continue
        if DENSE * len(np.unique(column)) * n_genes <= len(ids):
            cells = [f"{number:.0f}" for number in column]
            if len(set(zip(ids, cells, strict=True))) > UNIQUE * len(ids):
                groups[k] = cells
    return groups
