"""What is known of a cohort's genes: names, descriptions, aliases, and the panel."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from generules.learn.cohort.labels import Columns, Labelled
from generules.learn.listener import Warn
from generules.rules.errors import InputError, listing, quoted
from generules.rules.genes.hgnc import are_genes, parts_of, symbol_of
from generules.rules.genes.matching import GeneMatcher, GeneNote, spelling_key
from generules.rules.vocabulary import is_date, is_missing, meaning, plain


def gene_notes(genes: Sequence[str], details: Columns) -> dict[str, GeneNote]:
    """Collect the notes in a table's columns of symbols, descriptions and aliases."""

    def columns(kind: str) -> list[Sequence[str]]:
        return [
            c
            for h, c in details.items()
            if ("symbol" if plain(h) == "name" else meaning(h)) == kind
        ]

    symbols, descriptions, aliases = map(columns, ("symbol", "description", "aliases"))
    if not (symbols or descriptions or aliases):
        return {}
    notes = {}
    for k, gene in enumerate(genes):
        names = [
            c[k][:200]
            for c in symbols
            if not is_missing(c[k]) and not is_date(c[k]) and c[k] != gene
        ]
        texts = [c[k][:300] for c in descriptions if not is_missing(c[k]) and c[k] != gene]
        others = [name.strip()[:200] for c in aliases for name in re.split(r"[,;|]|///", c[k])]
        others = [name for name in [*names[1:], *others] if not is_missing(name)]
        notes[gene] = GeneNote(next(iter(names), None), next(iter(texts), None), tuple(others[:20]))
    return notes


def aliases_of(genes: Sequence[str], notes: Mapping[str, GeneNote]) -> dict[str, list[str]]:
    return {gene: notes[gene].other_names if gene in notes else [] for gene in genes}


def annotated(genes: Sequence[str], table: Columns) -> dict[str, GeneNote]:
    """Match a table of annotation to a cohort's genes, by whichever column has most of them."""
    known, columns = set(genes), dict(table)
    ids = columns.pop(max(columns, key=lambda heading: len(known.intersection(columns[heading]))))
    match = GeneMatcher(dict.fromkeys(genes, ()), "mean").match(ids)
    if not match.column_of:
        raise InputError(
            f"`genes`: the table names none of the cohort's genes, such as {listing(genes, 4)}."
        )
    notes = gene_notes(ids, columns)
    if not notes:
        raise InputError(
            "`genes`: the table needs a column headed 'name', 'description' or 'aliases'."
        )
    return {gene: notes[ids[column]] for gene, column in match.column_of.items()}


def on_panel(panel: Sequence[str], aliases: Mapping[str, Sequence[str]], warn: Warn) -> set[str]:
    """Return those of the cohort's genes, given with their aliases, that a panel lists."""
    listed, genes = list(dict.fromkeys(panel)), list(aliases)
    match = GeneMatcher(aliases, "mean").match(listed)
    if not match.column_of:
        raise InputError(
            f"`panel`: it lists none of the cohort's genes. Expected such as {listing(genes, 4)}; "
            f"found {listing(listed, 4)}."
        )
    used = set(match.column_of.values())
    if absent := [name for k, name in enumerate(listed) if k not in used and meaning(name) is None]:
        warn(f"`panel`: {len(absent)} genes are not in the cohort: {listing(absent)}.")
    return set(match.column_of)


def named_genes(
    parameter: str, names: Sequence[str], notes: Mapping[str, GeneNote], genes: list[str]
) -> list[list[str]]:
    """The genes that go by each name that a user typed. A symbol may have several probes."""
    probes, aliases = [], aliases_of(genes, notes) if names else {}
    for name in names:
        key = spelling_key(name)
        fitting = [g for g in genes if key in map(spelling_key, (g, *parts_of(g), *aliases[g]))]
        fitting = fitting or list(GeneMatcher(aliases, "mean").match([name]).column_of)
        if not fitting:
            examples = listing(genes, 4)
            raise InputError(
                f"`{parameter}`: {quoted(name)} is none of the genes, such as {examples}. "
                "If it is a symbol for one of them, give `genes` with their names."
            )
        probes.append(fitting)
    return probes


def with_symbols(genes: list[str], notes: dict[str, GeneNote], entrez: bool) -> dict[str, GeneNote]:
    """Name the genes that have no name by HGNC's symbols, if it knows their kind of id."""
    if not are_genes(genes, entrez):
        return notes
    named = dict(notes)
    for gene in genes:
        note, symbol = notes.get(gene, GeneNote()), symbol_of(gene, entrez)
        # Another species' symbols differ from the human ones only in their case.
        if symbol and not note.name and symbol.casefold() != gene.casefold():
            named[gene] = replace(note, name=symbol)
    return named


def under_shared_ids(parts: Sequence[Labelled], warn: Warn) -> Sequence[Labelled]:
    """Give the genes of later tables the ids that the first table has for them."""
    first = parts[0].profiles
    if all(set(part.profiles.genes) == set(first.genes) for part in parts[1:]):
        return parts
    notes = with_symbols(first.genes, {}, first.entrez) if first.entrez else {}
    matcher, joined = GeneMatcher(aliases_of(first.genes, notes), "mean"), [parts[0]]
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
