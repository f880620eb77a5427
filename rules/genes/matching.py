"""Finding a model's genes among the identifiers in a user's file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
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

    column_of: dict[str, int]  # This is the first column of each wanted gene that the file has.
    columns: Ints  # These are the same columns, as an array.
    positions: Ints  # These are those genes' positions among the wanted ones.
    repeated: list[tuple[int, Ints]]  # A repeated gene has its position and all its columns here.
    warnings: list[str]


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
        self._match_short = lru_cache(maxsize=32)(self._match)
        # A reader tries a file's few columns, and the engine then asks for the chosen one again.
        self._match_long = lru_cache(maxsize=4)(self._match)

    def match(self, ids: Sequence[str], entrez: bool = False) -> Match:
        """`entrez` says that bare numbers among the file's identifiers are Entrez ids."""
        return (self._match_short if len(ids) <= 2000 else self._match_long)(tuple(ids), entrez)

    def gather(self, values: Floats, match: Match) -> Floats:
        """Turn a file's (samples, genes) values into (wanted genes, samples), NaN where absent."""
        gathered = np.full((len(self.genes), len(values)), np.nan)
        gathered[match.positions] = values.T[match.columns]
        for position, columns in match.repeated:
            gathered[position] = combine(values.T[columns], self._duplicates)
        return gathered

    def _match(self, ids: Sequence[str], entrez: bool) -> Match:
        exact = set(self.genes).intersection(ids)
        wanted = [gene for gene in self.genes if gene not in exact]
        unused = sorted(set(ids) - exact) if wanted else []
        gene_of, ambiguous = self._inexact(unused, wanted, entrez)
        warnings = []
        if pairs := [f"{quoted(name)} as {quoted(gene)}" for name, gene in gene_of.items()]:
            warnings.append(
                f"{len(pairs)} of the model's genes matched by another spelling, an alias or "
                f"HGNC's table, such as {', '.join(pairs[:3])}."
            )
        if ambiguous:
            warnings.append(
                f"More than one reading fits {listing(ambiguous)}, so each counts as missing. "
                "Use the model's exact identifiers."
            )
        gene_of |= {gene: gene for gene in exact}
        position_of = {gene: position for position, gene in enumerate(self.genes)}
        columns = defaultdict(list)
        for column, name in enumerate(ids):
            if name in gene_of:
                columns[position_of[gene_of[name]]].append(column)
        repeated = [(p, np.array(copies)) for p, copies in columns.items() if len(copies) > 1]
        if repeated:
            genes = listing(self.genes[position] for position, _ in repeated)
            warnings.append(f"Repeated genes were combined by their {self._duplicates}: {genes}.")
        if lacking := [gene for p, gene in enumerate(self.genes) if p not in columns]:
            share = f"{len(lacking)} of the model's {len(self.genes)} genes"
            warnings.append(f"{share} are absent: {listing(lacking)}.")
        column_of = {self.genes[position]: copies[0] for position, copies in columns.items()}
        first, positions = (np.array(x, np.int64) for x in ([*column_of.values()], [*columns]))
        return Match(column_of, first, positions, repeated, warnings)

    def _inexact(
        self, ids: list[str], wanted: list[str], entrez: bool
    ) -> tuple[dict[str, str], list[str]]:
        """Return the gene that each id stands for, and the genes that fit in more than one way."""
        gene_of, ambiguous = dict[str, str](), list[str]()
        for keys_of_gene, keys_of_id in _ATTEMPTS:
            names = (name for gene in wanted for name in (gene, *self._aliases[gene]))
            if not (ids and any(keys_of_gene(name, False) for name in names)):
                continue  # Working out the keys of a whole file's ids takes time.
            by_key, claims = defaultdict(set), defaultdict(list)
            for name in ids:
                for key in keys_of_id(name, entrez):
                    by_key[key].add(name)
            for gene in wanted:
                by_id, by_alias = (
                    {found for n in own for key in keys_of_gene(n, False) for found in by_key[key]}
                    for own in ([gene], self._aliases[gene])
                )
                if len(fitting := by_id or by_alias) == 1:
                    claims[fitting.pop()].append(gene)
                elif fitting:
                    ambiguous.append(gene)
            gene_of |= {name: genes[0] for name, genes in claims.items() if len(genes) == 1}
            ambiguous += [gene for genes in claims.values() if len(genes) > 1 for gene in genes]
            settled = {*gene_of.values(), *ambiguous}
            wanted = [gene for gene in wanted if gene not in settled]
            ids = [name for name in ids if name not in claims]
        return gene_of, ambiguous


def _as_spelled(name: str, _entrez: bool) -> list[str]:
    return [spelling_key(name)]


def _parts(name: str, entrez: bool) -> list[str]:
    """A compound identifier matches by any of its parts, unless they name different genes."""
    parts = parts_of(name)
    if len(parts) < 2 or len(symbols_in(name, entrez)) > 1:
        return []
    return [spelling_key(part) for part in parts if part[:1].isalpha()]


def _hgnc(name: str, entrez: bool) -> list[str]:
    return [symbol] if (symbol := symbol_of(name, entrez)) else []


# Each attempt has a function for the keys of a wanted gene, and one for those of a file's id.
# Parts are never compared with parts, because "ESR1 (FAM)" and "KRT14 (FAM)" share one.
_ATTEMPTS = (_as_spelled, _as_spelled), (_as_spelled, _parts), (_parts, _as_spelled), (_hgnc, _hgnc)
