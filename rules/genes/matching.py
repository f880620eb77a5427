"""Finding a model's genes among the identifiers in a user's file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from unicodedata import normalize

import numpy as np

from generules.rules.arrays import Floats, Ints
from generules.rules.errors import listing, quoted
from generules.rules.genes.hgnc import ENSEMBL_VERSION, parts_of, symbol_of, symbols_in

_PUNCTUATION = re.compile(r"[^\w.]")
_R_PREFIX = re.compile(r"^x(?=[\d_.])")


def spelling_key(name: str) -> str:
    """Reduce a name to what survives a change of case, an Ensembl version and R's make.names."""
    key = normalize("NFKC", name).strip().casefold()
    if key.startswith("ens"):
        key = ENSEMBL_VERSION.sub("", key)
    return _R_PREFIX.sub("", _PUNCTUATION.sub(".", key))


@dataclass(frozen=True)
class GeneNote:
    """What is known of a gene besides its identifier."""

    name: str | None = None
    description: str | None = None
    aliases: tuple[str, ...] = ()

    @property
    def other_names(self) -> list[str]:
        return [*self.aliases, *filter(None, [self.name])]


@dataclass(frozen=True)
class Match:
    """Where each wanted gene is in a file."""

    column_of: dict[str, int]  # the first, for each wanted gene that the file has
    positions: Ints  # of those genes, among the wanted ones
    repeated: list[tuple[int, Ints]]  # wanted genes that have several columns
    warnings: list[str]

    @cached_property
    def columns(self) -> Ints:
        return np.array([*self.column_of.values()], np.int64)


def combine(values: Floats, policy: str) -> Floats:
    """Reduce (repeats, samples) values of one gene by a policy, skipping missing ones."""
    if policy == "max":
        return np.fmax.reduce(values)
    known = np.count_nonzero(~np.isnan(values), axis=0)
    # Sorting first makes the sum independent of the order of the rows.
    total = np.nancumsum(np.sort(values, axis=0), axis=0)[-1]
    return np.where(known, total if policy == "sum" else total / np.maximum(known, 1), np.nan)


class GeneMatcher:
    """Matches by exact id first, and by spelling, alias or symbol only where one name fits."""

    def __init__(self, aliases: Mapping[str, Sequence[str]], duplicates: str) -> None:
        self.genes, self._aliases, self._duplicates = list(aliases), aliases, duplicates
        # A service sees the same short list of genes again and again.
        self._remembered = lru_cache(maxsize=32)(self._match)
        # A reader tries a file's few columns, and the engine then asks for the chosen one again.
        self._recent = lru_cache(maxsize=4)(self._match)

    def match(self, ids: Sequence[str], entrez: bool = False) -> Match:
        """`entrez` says that bare numbers among the file's identifiers are Entrez ids."""
        return (self._remembered if len(ids) <= 2000 else self._recent)(tuple(ids), entrez)

    def gather(self, values: Floats, match: Match) -> Floats:
        """Turn a file's (samples, genes) values into (wanted genes, samples), NaN where absent."""
        gathered = np.full((len(self.genes), len(values)), np.nan)
        gathered[match.positions] = values.T[match.columns]
        for position, columns in match.repeated:
            gathered[position] = combine(values.T[columns], self._duplicates)
        return gathered

    def _match(self, ids: Sequence[str], entrez: bool) -> Match:
        names = {gene: gene for gene in set(self.genes).intersection(ids)}
        warnings: list[str] = []
        if len(names) < len(self.genes) and (spare := set(ids).difference(names)):
            others, warnings = self._inexact(sorted(spare), set(names), entrez)
            names |= others
        position_of = {gene: position for position, gene in enumerate(self.genes)}
        columns = defaultdict(list)
        for column, name in enumerate(ids):
            if name in names:
                columns[position_of[names[name]]].append(column)
        repeated = [(p, np.array(copies)) for p, copies in columns.items() if len(copies) > 1]
        if repeated:
            genes = listing(self.genes[position] for position, _ in repeated)
            warnings.append(f"Repeated genes were combined by their {self._duplicates}: {genes}.")
        if lacking := [gene for p, gene in enumerate(self.genes) if p not in columns]:
            warnings.append(
                f"{len(lacking)} of the model's {len(self.genes)} genes are absent: "
                f"{listing(lacking)}."
            )
        column_of = {self.genes[position]: copies[0] for position, copies in columns.items()}
        return Match(column_of, np.array([*columns], np.int64), repeated, warnings)

    def _inexact(
        self, spare: list[str], matched: set[str], entrez: bool
    ) -> tuple[dict[str, str], list[str]]:
        wanted = [gene for gene in self.genes if gene not in matched]
        names: dict[str, str] = {}
        unclear: list[str] = []
        for wanted_keys, keys_of in _WAYS:
            names_wanted = (known for gene in wanted for known in (gene, *self._aliases[gene]))
            if not any(wanted_keys(known, False) for known in names_wanted):
                continue
            by_key, claims = defaultdict(set), defaultdict(list)
            for name in spare:
                for key in keys_of(name, entrez):
                    by_key[key].add(name)
            for gene in wanted:
                ids, aliases = (
                    {n for known in tier for key in wanted_keys(known, False) for n in by_key[key]}
                    for tier in ([gene], self._aliases[gene])
                )
                if len(fitting := ids or aliases) == 1:
                    claims[fitting.pop()].append(gene)
                elif fitting:
                    unclear.append(gene)
            names |= {name: genes[0] for name, genes in claims.items() if len(genes) == 1}
            unclear += [gene for genes in claims.values() if len(genes) > 1 for gene in genes]
            settled = {*names.values(), *unclear}
            wanted = [gene for gene in wanted if gene not in settled]
            if not wanted or not (spare := [name for name in spare if name not in claims]):
                break
        warnings = []
        if names:
            pairs = [f"{quoted(name)} as {quoted(gene)}" for name, gene in list(names.items())[:3]]
            warnings.append(
                f"{len(names)} of the model's genes matched by another spelling, an alias or "
                f"HGNC's table, such as {', '.join(pairs)}."
            )
        if unclear:
            warnings.append(
                f"More than one reading fits {listing(unclear)}, so each counts as missing. "
                "Use the model's exact identifiers."
            )
        return names, warnings


def _whole(name: str, _entrez: bool) -> list[str]:
    return [spelling_key(name)]


def _parts(name: str, entrez: bool) -> list[str]:
    """A compound identifier answers to its parts, unless they name different genes."""
    parts = parts_of(name)
    if len(parts) < 2 or len(symbols_in(name, entrez)) > 1:
        return []
    return [spelling_key(part) for part in parts if part[:1].isalpha()]


def _symbols(name: str, entrez: bool) -> list[str]:
    symbol = symbol_of(name, entrez)
    return [symbol] if symbol else []


# Keys of a wanted gene and of a file's id, in the order in which they are tried. A part never
# meets another part, because "ESR1 (FAM)" and "KRT14 (FAM)" share one.
_WAYS = (_whole, _whole), (_whole, _parts), (_parts, _whole), (_symbols, _symbols)
