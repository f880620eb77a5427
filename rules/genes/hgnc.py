"""The approved symbol of a human gene, from any of its usual identifiers."""

import gzip
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

# A version is as in ".12", or GENCODE's ".15_6" for a gene mapped back to an older genome.
ENSEMBL_VERSION = re.compile(r"(?<=\d{11})\.\d+(_\d+)?$")
# This splits ids such as "ESR1|2099", "ESR1 (2099)" and "ENSG00000091831.12_ESR1".
_SEPARATOR = re.compile(r"\s*\|\s*|\s+\((?=[\w.-]+\)$)|\)$|(?<=\d)[_:](?=[A-Za-z])(?!PAR_Y)")
_INSPECTED = 500  # This many ids are enough to tell whether most of a file's are genes.


def parts_of(name: str) -> list[str]:
    """Split a compound identifier. Any other comes back whole."""
    compound = "|" in name or name.endswith(")") or name.startswith("ENSG")
    return list(filter(None, _SEPARATOR.split(name))) if compound else [name]


def symbol_of(name: str, entrez: bool = False) -> str | None:
    """Return None if the name is unknown, or could mean several genes.

    A bare number is an Entrez id only if `entrez` says so, since clones have numbers too.
    """
    symbols = symbols_in(name, entrez)
    return symbols.pop() if len(symbols) == 1 else None


def symbols_in(name: str, entrez: bool) -> set[str]:
    """Return the symbols of all the genes that an identifier's parts name."""
    parts = parts_of(name.strip())
    keys = (_key(part) for part in parts if entrez or len(parts) > 1 or not part.isdigit())
    return set(filter(None, map(_symbols().get, keys)))


def are_genes(names: Sequence[str], entrez: bool = False) -> bool:
    """Whether most of the names are known. In a list of probes, a few are by chance."""
    some = names[:: 1 + len(names) // _INSPECTED]
    return 2 * sum(symbol_of(name, entrez) is not None for name in some) > len(some)


def _key(name: str) -> str:
    key = name.upper()
    return ENSEMBL_VERSION.sub("", key) if key.startswith("ENS") else key.replace(".", "-")


@cache
def _symbols() -> dict[str, str | None]:
    """Reading the table takes a tenth of a second, so it waits until a name needs it."""
    text = gzip.decompress((files(__package__) / "hgnc.tsv.gz").read_bytes()).decode()
    former, current = dict[str, str | None](), dict[str, str | None]()  # A shared key gives None.
    for line in text.splitlines():
        symbol, ensembl, entrez, previous = line.split("\t")
        for key in (symbol.upper(), ensembl, entrez):
            current[key] = None if key in current else symbol
        for key in map(_key, previous.split(",")) if previous else ():
            former[key] = symbol if former.get(key, symbol) == symbol else None
    # A symbol that is in use today means today's gene.
    return former | current | {"": None}
