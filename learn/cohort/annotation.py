"""A cohort's genes: their names, descriptions and aliases, and those that the user singles out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from generules.learn.cohort.frames import annotation_table
from generules.learn.cohort.labels import Columns, Labelled
from generules.learn.listener import Warn
from generules.learn.parameters import Parameters
from generules.rules.arrays import Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.format.schema import MAX_NAME
from generules.rules.genes.hgnc import are_genes, parts_of, symbol_of
from generules.rules.genes.matching import GeneMatcher, GeneNote, spelling_key
from generules.rules.vocabulary import is_date, is_missing, meaning, plain

Notes = dict[str, GeneNote]


def gene_notes(genes: Sequence[str], details: Columns) -> Notes:
    """Collect the notes in a table's columns of symbols, descriptions and aliases."""
    kinds = {h: "symbol" if plain(h) == "name" else meaning(h) for h in details}
    symbols, descriptions, aliases = (
        [cells for heading, cells in details.items() if kinds[heading] == kind]
        for kind in ("symbol", "description", "aliases")
    )
    if not (symbols or descriptions or aliases):
        return {}
    notes = {}
    for k, gene in enumerate(genes):
        names, texts = (
            [c[k] for c in columns if not is_missing(c[k]) and c[k] != gene]
            for columns in (symbols, descriptions)
        )
        names = [name[:200] for name in names if not is_date(name)]
        others = [name.strip()[:200] for c in aliases for name in re.split(r"[,;|]|///", c[k])]
        others = [name for name in [*names[1:], *others] if not is_missing(name)]
        description = texts[0][:300] if texts else None
        notes[gene] = GeneNote(names[0] if names else None, description, tuple(others[:20]))
    return notes


def aliases_of(genes: Sequence[str], notes: Mapping[str, GeneNote]) -> dict[str, list[str]]:
    return {gene: notes[gene].other_names if gene in notes else [] for gene in genes}


def cohort_notes(parts: Sequence[Labelled], genes: list[str], table: Any) -> Notes:
    """The user's table wins over the first file, and that over the later ones."""
    notes: Notes = {}
    for part in reversed(parts):
        notes |= gene_notes(part.profiles.genes, part.gene_details)
    if columns := annotation_table(table):
        notes |= _from_table(genes, dict(columns))
    return _with_symbols(genes, notes, parts[0].profiles.entrez)


def _from_table(genes: list[str], columns: dict[str, list[str]]) -> Notes:
    """Match a table of annotation to a cohort's genes, by whichever column has most of them."""
    ids = columns.pop(max(columns, key=lambda heading: len({*genes} & {*columns[heading]})))
    if not (row_of := _matcher(genes, {}).match(ids).column_of):
        raise InputError(
            f"`genes`: the table names none of the cohort's genes, such as {listing(genes, 4)}."
        )
    if not (notes := gene_notes(ids, columns)):
        raise InputError(
            "`genes`: the table needs a column headed 'name', 'description' or 'aliases'."
        )
    return {gene: notes[ids[row]] for gene, row in row_of.items()}


def housekeepers_of(parts: Sequence[Labelled], named: Sequence[str]) -> list[str]:
    """Return the ids of the housekeepers that the user names, or else that the first file does."""
    first, genes = parts[0], parts[0].profiles.genes
    if not (wanted := list(dict.fromkeys(named or first.housekeepers))):
        raise InputError("Name the housekeeping genes with `housekeeping=A,B,C`.")
    match = _matcher(genes, gene_notes(genes, first.gene_details)).match(wanted)
    ids = sorted(match.column_of)
    absent = [name for k, name in enumerate(wanted) if k not in match.columns]
    if absent := absent + [g for g in ids if any(g not in part.profiles.genes for part in parts)]:
        raise InputError(
            f"`housekeeping`: {listing(absent)} is not among the genes of every file, such as "
            f"{listing(dict.fromkeys(genes), 4)}."
        )
    return ids


def chosen_columns(
    genes: list[str], notes: Notes, parameters: Parameters, barred: list[str], warn: Warn
) -> tuple[Ints, list[int]]:
    """Return the columns that a model may use, and those that its rules must have."""
    excluded = [_probes("exclude", name, genes, notes) for name in parameters.exclude]
    if long := [gene for gene in genes if len(gene) > MAX_NAME]:
        raise InputError(f"The id {listing(long)} is over the limit of {MAX_NAME} characters.")
    usable = {gene for gene in genes if gene and not is_date(gene)}
    if parameters.panel is not None:
        usable &= _listed(list(dict.fromkeys(parameters.panel)), genes, notes, warn)
    if not usable:
        raise InputError("No gene has a usable identifier. Name the genes in the first column.")
    if not (usable := usable.difference(barred, *excluded)):
        raise InputError(
            "Every gene is excluded, a housekeeper or a copy of the label, so none is left."
        )
    included = set[int]()
    for name in parameters.include:
        probes = _probes("include", name, genes, notes)
        fitting = [gene for gene in ([name] if name in probes else probes) if gene in usable]
        if not fitting:
            raise InputError(
                f"`include`: {quoted(name)} is excluded, off the panel or a housekeeper."
            )
        if len(fitting) > 1:
            raise InputError(f"`include`: {quoted(name)} stands for {listing(fitting)}. Name one.")
        included.add(genes.index(fitting[0]))
    return np.flatnonzero([gene in usable for gene in genes]), sorted(included)


def _listed(panel: list[str], genes: list[str], notes: Notes, warn: Warn) -> set[str]:
    """Return those of the cohort's genes that a panel lists."""
    if not (line_of := _matcher(genes, notes).match(panel).column_of):
        raise InputError(
            f"`panel`: it lists none of the cohort's genes. Expected such as {listing(genes, 4)}; "
            f"found {listing(panel, 4)}."
        )
    used = set(line_of.values())
    if absent := [name for k, name in enumerate(panel) if k not in used and meaning(name) is None]:
        warn(f"`panel`: {len(absent)} genes are not in the cohort: {listing(absent)}.")
    return set(line_of)


def _probes(parameter: str, name: str, genes: list[str], notes: Notes) -> list[str]:
    """Return the genes that go by a name that a user typed. A symbol may have several probes."""
    key, aliases = spelling_key(name), aliases_of(genes, notes)
    fitting = [g for g in genes if key in map(spelling_key, (g, *parts_of(g), *aliases[g]))]
    if not (fitting := fitting or list(_matcher(genes, notes).match([name]).column_of)):
        raise InputError(
            f"`{parameter}`: {quoted(name)} is none of the genes, such as {listing(genes, 4)}. "
            "If it is a symbol for one of them, give `genes` with their names."
        )
    return fitting


def _matcher(genes: Sequence[str], notes: Notes) -> GeneMatcher:
    return GeneMatcher(aliases_of(genes, notes), "mean")


def _with_symbols(genes: list[str], notes: Notes, entrez: bool) -> Notes:
    """Name the genes that have no name by HGNC's symbols, if it knows their kind of id."""
    for gene in genes if are_genes(genes, entrez) else ():
        note, symbol = notes.get(gene, GeneNote()), symbol_of(gene, entrez)
        # Another species' symbols differ from the human ones only in their case.
        if symbol and not note.name and symbol.casefold() != gene.casefold():
            notes[gene] = replace(note, name=symbol)
    return notes


def under_shared_ids(parts: Sequence[Labelled], warn: Warn) -> Sequence[Labelled]:
    """Give the genes of later tables the ids that the first table has for them."""
    first = parts[0].profiles
    if all(set(part.profiles.genes) == set(first.genes) for part in parts[1:]):
        return parts
    notes = _with_symbols(first.genes, {}, first.entrez) if first.entrez else {}
    matcher, joined = _matcher(first.genes, notes), [parts[0]]
    renamed: dict[str, str] = {}
    for part in parts[1:]:
        profiles = part.profiles
        match = matcher.match(profiles.genes, profiles.entrez)
        ids = {profiles.genes[column]: gene for gene, column in match.column_of.items()}
        renamed |= {name: gene for name, gene in ids.items() if name != gene}
        genes = [ids.get(gene, gene) for gene in profiles.genes]
        joined.append(replace(part, profiles=replace(profiles, genes=genes)))
    if renamed:
        example = " as ".join(map(quoted, next(iter(renamed.items()))))
        warn(f"{len(renamed):,} genes are joined under the first file's ids, such as {example}.")
    return joined
