"""Deciding which way round a table lies, and which columns name its genes and its samples."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from generules.rules.errors import quoted
from generules.rules.genes.hgnc import are_genes
from generules.rules.vocabulary import meaning, names_entrez, plain
from generules.service.readers.grid import Grid
from generules.service.readers.headings import Heading
from generules.service.readers.source import Hints

MIN_REPEATS = 1.5  # A table may be long if it has this many rows for each gene.
# A long table fills this share of the pairs of a gene and a sample. Transcripts fill far less.
MIN_FILLED = 0.5
MIN_UNIQUE = 0.9  # This share of its rows differ in gene or sample, since a few genes may repeat.
ID_COLUMNS = 50  # Looking further would only slow a wide matrix.
_TRANSCRIPT = re.compile(r"ENS[A-Z]*T\d|[NX][MR]_\d|.*-2\d\d$|uc\d{3}|TCONS_|[A-Z]+\.\d+\.\d+$")


class Axes(NamedTuple):
    """Which columns hold the ids of the genes and of the samples, and the evidence for that."""

    why: str
    genes: int | None  # None if the headings are the genes
    samples: int | None = None  # None if the headings are the samples

    @property
    def shape(self) -> str:
        if self.genes is None:
            return "samples in rows"
        return "samples in columns" if self.samples is None else "a long table"


def is_label(name: str, label_column: str | None) -> bool:
    return plain(name) in ("label", "class", plain(label_column or "label"))


def is_entrez(grid: Grid, column: int | None) -> bool:
    """Whether bare numbers are Entrez ids. If the genes are headings, the first heading says."""
    return grid.source.options.entrez or names_entrez(grid.headings[column or 0])


def holds_transcripts(grid: Grid, column: int) -> bool:
    heading, cells = plain(grid.headings[column]), grid.texts[column][-20:]
    named = bool(re.match("transcript(ids?|names?)?$|isoform|tx$|tx?(id|name)$", heading))
    return named or 2 * sum(bool(_TRANSCRIPT.match(cell)) for cell in cells) > len(cells)


def find_axes(grid: Grid, hints: Hints) -> Axes:
    if grid.samples is not None:
        return Axes("the format says so", _gene_column(grid, hints)[0])
    headings = [grid.headings[k] for k in grid.numeric]
    may_be_rows = grid.source.options.samples_in != "columns"
    # Count the model's genes across the header, and down the gene column. Where exact ids settle
    # it, no other spelling is tried, because that would load HGNC's table.
    across = may_be_rows and hints.exact_genes(headings)
    genes, down = _gene_column(grid, Hints() if across else hints)
    is_settled = across or down >= len(headings) or hints.exact_genes(grid.texts[genes])
    if may_be_rows and not is_settled:
        across = hints.matching_genes(headings, is_entrez(grid, None))
    if across <= down and (long := _long_table(grid, hints, genes, sure_of_genes=down > 0)):
        return long
    samples, fit = _sample_column(grid, hints)
    in_rows, why = _orientation(grid, hints, samples, fit, across - down)
    if not in_rows:
        return Axes(why, genes)
    if grid.source.options.gene_column:
        raise grid.source.error("its genes are the headings, so leave out --gene-column.")
    return Axes(why, None, samples)


def _orientation(
    grid: Grid, hints: Hints, samples: int, fit_of_rows: float, more_genes_across: int
) -> tuple[bool, str]:
    """Whether the samples are in rows, by the first kind of evidence that tells the two apart."""
    options, ids, corner = grid.source.options, grid.texts[samples], grid.headings[samples]
    if options.samples_in or options.gene_column:
        return options.samples_in == "rows", "an option says so"
    headings, row_names = [grid.headings[k] for k in grid.numeric], [*grid.details, *ids]
    n_columns, sizes = len(set(grid.numeric) - set(grid.texts)), hints.cls_sizes

    def has_label(names: list[str]) -> bool:
        return any(is_label(name, hints.label_column) for name in names)

    # Each gives a number that is positive for samples in rows, and negative for columns.
    evidence = {
        "the model's genes say so": lambda: more_genes_across,
        "the labels' samples say so": lambda: fit_of_rows - _fit_to_labels(headings, hints),
        "the number of labels says so": lambda: (len(ids) in sizes) - (n_columns in sizes),
        "the labels in it say so": lambda: has_label(grid.headings) - has_label(row_names),
        "its first heading says so": lambda: (
            (meaning(corner) in ("sample", "patient")) - _heads_genes(corner)
        ),
        "the genes' names say so": lambda: are_genes(headings) - are_genes(ids),
    }
    for why, for_rows in evidence.items():
        if margin := for_rows():
            return margin > 0, why
    return False, "that is the usual way"


def _heads_genes(heading: str) -> bool:
    """Whether a heading is surely over genes. A bare "ID" or "Name" may be over samples."""
    return meaning(heading) in ("gene", "symbol") and plain(heading) not in ("id", "name")


def _fit_to_labels(names: Sequence[str], hints: Hints) -> float:
    """Samples and genes may both be numbered 1, 2, 3, so the share matters as well as the count."""
    return len(hints.labelled(names)) ** 2 / len(set(names))


def _gene_column(grid: Grid, hints: Hints) -> tuple[int, int]:
    """Return the column, and the number of the model's genes in it."""
    columns = list(grid.texts)
    if wanted := grid.source.options.gene_column:
        exact = [k for k in columns if grid.headings[k] == wanted]
        columns = exact or [k for k in columns if plain(grid.heading(k)) == plain(wanted)]
        if not columns:
            ambiguity = f"no column of identifiers is headed {quoted(wanted)}."
            raise grid.source.question(ambiguity, "gene_column", map(grid.heading, grid.texts))
    has_gene_column = any(
        meaning(grid.headings[k]) in ("gene", "symbol") and not holds_transcripts(grid, k)
        for k in columns
    )

    def rank(k: int) -> int:
        """The likeliest column has the lowest rank."""
        kind, cells = meaning(grid.headings[k]), grid.texts[k]
        if not any(cells[-200:]) or _are_row_numbers(cells) or _is_first_sample(grid, k, hints):
            return 5
        if has_gene_column and holds_transcripts(grid, k):
            return 2
        if kind == "gene" or (k == columns[0] and kind in (None, "blank", "symbol")):
            return 0 if len(set(cells[:200])) > 1 or len(cells) == 1 or kind == "gene" else 3
        return {"symbol": 1, "gene number": 1, None: 3}.get(kind, 4)

    columns = sorted(columns, key=rank) if len(columns) > 1 else columns
    if hints.model is None:
        return columns[0], 0
    counts = [hints.exact_genes(grid.texts[k]) for k in columns]
    if not any(counts):
        ids = {k: list(dict.fromkeys(grid.texts[k])) for k in columns}
        counts = [hints.matching_genes(ids[k], is_entrez(grid, k)) for k in columns]
    return columns[counts.index(max(counts))], max(counts)


def _is_first_sample(grid: Grid, k: int, hints: Hints) -> bool:
    """Where the ids come last, whole numbers in the first column may be a sample's counts."""
    if k > 0 or k not in grid.numeric or max(grid.texts) < grid.numeric[-1]:
        return False
    first, second = map(Heading, grid.headings[:2])
    return bool((first.numbers and first.series == second.series) or hints.labelled([first.text]))


def _sample_column(grid: Grid, hints: Hints) -> tuple[int, float]:
    """Return the column that would name samples in rows, and how well it fits the labels."""

    def score(k: int) -> tuple[float, bool, int]:
        cells, kind = grid.texts[k], meaning(grid.headings[k])
        identifies = 2 * len(set(cells)) > len(cells) and len(cells) <= grid.source.limits.samples
        rank = {"sample": 3, "patient": 2, "label": -2}.get(kind or "", -_are_row_numbers(cells))
        return _fit_to_labels(cells, hints) if identifies else 0, identifies, rank

    scores = {k: score(k) for k in grid.texts}
    best = max(scores, key=lambda k: scores[k])
    return best, scores[best][0]


def _are_row_numbers(cells: list[str]) -> bool:
    first = int(cells[0] == "1")
    return cells[:50] == [str(first + k) for k in range(min(len(cells), 50))]


def _long_table(grid: Grid, hints: Hints, genes: int, sure_of_genes: bool) -> Axes | None:
    """A table is long if a second column pairs each gene with many of its values, the samples."""
    ids, kinds = grid.texts[genes], {k: meaning(grid.headings[k]) for k in grid.texts}
    sure_of_genes |= kinds[genes] == "gene number" or _heads_genes(grid.headings[genes])
    n_genes, scores = len(set(ids)), {}
    if len(ids) >= MIN_REPEATS * n_genes and not {"sample", "patient"} & {*kinds.values()}:
        numbered = _numeric_sample_ids(grid, ids, n_genes)
        grid.texts.update(numbered)
        kinds |= dict.fromkeys(numbered)
    for k, cells in grid.texts.items():
        headed = kinds[k] in ("sample", "patient")
        if k == genes or not (len(ids) >= MIN_REPEATS * n_genes or (headed and sure_of_genes)):
            continue
        n, pairs = len(set(cells)), len(set(zip(ids, cells, strict=True)))
        crosses = pairs >= max(MIN_REPEATS * n_genes, MIN_REPEATS * n, MIN_FILLED * n * n_genes)
        # A column that is headed as samples needs no such proof, since there may be only one.
        if crosses or (headed and sure_of_genes and (k not in grid.numeric or n < n_genes / 2)):
            labelled = len(hints.labelled(list(set(cells))))
            scores[k] = pairs, labelled, kinds[k] == "sample", headed
    if not scores:
        return None
    samples = max(scores, key=lambda k: scores[k])
    if not sure_of_genes:  # The two may be the other way round. There are usually more genes.
        more = not scores[samples][1] and len(set(grid.texts[samples])) > n_genes
        if more or kinds[samples] in ("gene", "symbol") or hints.labelled(list(set(ids))):
            genes, samples = samples, genes
        if len(set(grid.texts[genes])) <= len(grid.numeric):  # such as visits, beside many genes
            return None
    return Axes("each gene has a row for each sample", genes, samples)


def _numeric_sample_ids(grid: Grid, ids: list[str], n_genes: int) -> dict[int, list[str]]:
    """Return as text the columns whose whole numbers each come once with nearly every gene."""
    groups = {}
    for k, column in zip(grid.numeric[:ID_COLUMNS], grid.values.T, strict=False):
        is_whole = k not in grid.texts and not (column % 1 != 0).any()
        if is_whole and MIN_FILLED * len(np.unique(column)) * n_genes <= len(ids):
            cells = [f"{number:.0f}" for number in column]
            if len(set(zip(ids, cells, strict=True))) > MIN_UNIQUE * len(ids):
                groups[k] = cells
    return groups
