"""A file to be read, with the limits, the user's options and the hints that go with it."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import BinaryIO, Literal, Self

from pydantic import BaseModel

from generules.learn.parameters import option
from generules.rules.errors import InputError, listing
from generules.rules.format.schema import Measurement
from generules.rules.ruleset import RuleSet
from generules.service.terminal import flag_of

NO_NUMBERS = "no column of numbers was found. Is this an expression table?"
GZIP, ZIP, HDF5 = b"\x1f\x8b", b"PK\x03\x04", b"\x89HDF"  # the first bytes of such files
DAMAGED_GZIP = EOFError, gzip.BadGzipFile, zlib.error

_ENDINGS = {
    ".gz", ".txt", ".tsv", ".csv", ".tab", ".xlsx", ".sf", ".results", ".genes", ".isoforms",
    ".counts", ".count", ".htseq", ".bam", ".cel", ".out", ".fpkm_tracking", ".xprs", ".gpr",
    ".rcc",
}  # fmt: skip
# Some quantifiers give every sample's file one of these names, in a folder of its own.
_GENERIC_NAMES = {"quant", "abundance", "ReadsPerGene"}


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 4 * 10**9
    unpacked_bytes: int = 4 * 10**9
    line_characters: int = 16 * 10**6
    genes: int = 250_000
    samples: int = 100_000
    values: int = 250 * 10**6

    @property
    def rows_or_columns(self) -> int:
        """The limit on either side of a table, until it is clear which side has the genes."""
        return max(self.genes, self.samples)

    def shared_by(self, n_files: int) -> Self:
        """Divide these limits among the files of one upload."""
        return replace(
            self, unpacked_bytes=self.unpacked_bytes // n_files, values=self.values // n_files
        )


class Options(BaseModel, frozen=True):
    """The user's answers to questions about how to read a table: flags, and fields of a form."""

    samples_in: Literal["rows", "columns"] | None = option(
        None, None, "Which way round a table lies."
    )
    gene_column: str | None = option(None, "NAME", "The column of the genes' ids.")
    value_column: list[str] = option(
        [],
        "NAME",
        "The measurement or column to read. # stands for any number, and * alone for every numeric "
        "column. May be repeated.",
    )
    sheet: str | None = option(None, "NAME", "A workbook's sheet.")
    layer: str | None = option(None, "NAME", "An AnnData file's layer.")
    entrez: bool = option(False, None, "Bare numbers are Entrez ids.")
    reference_lane: str | None = option(
        None, "NAME", "The PlexSet lane that has the same reference sample in every set."
    )


class Question(InputError):
    """A file can be read in several ways. Setting `option` to one of the `choices` settles it."""

    def __init__(self, message: str, option: str, choices: Sequence[str]) -> None:
        super().__init__(message)
        self.option, self.choices = option, list(choices)


@dataclass(frozen=True)
class Source:
    name: str
    content: Path | bytes
    limits: Limits = Limits()
    options: Options = field(default_factory=Options)
    # Equal cells share one string, since a long table and the files of a batch repeat their ids.
    strings: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def at(cls, path: Path, options: Options | None = None) -> Self:
        return cls(str(path), path, options=options or Options())

    def open(self) -> BinaryIO:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        try:
            self.check(self.content.stat().st_size, self.limits.file_bytes, "bytes")
            file = self.content.open("rb")
        except OSError as error:
            raise self.error(f"{error.strerror}. Check the path.") from None
        if file.seekable():
            return file
        with file:  # A pipe can be read only once, and its size is not known beforehand.
            data = file.read(self.limits.file_bytes // 10 + 1)
        self.check(len(data), self.limits.file_bytes // 10, "bytes from a pipe")
        return io.BytesIO(data)

    def seekable(self) -> Self:
        """Hold in memory what cannot be read out of order: a pipe, or a gzipped binary file."""
        with self.open() as file:
            with suppress(*DAMAGED_GZIP), gzip.open(file) as packed:
                if packed.peek(4).startswith((ZIP, HDF5)):
                    data = packed.read(self.limits.unpacked_bytes + 1)
                    self.check(len(data), self.limits.unpacked_bytes, "bytes when unpacked")
                    return replace(self, content=data)
            return replace(self, content=file.getvalue()) if isinstance(file, io.BytesIO) else self

    @property
    def is_h5ad(self) -> bool:
        return self.name.lower().endswith((".h5ad", ".h5ad.gz"))

    @property
    def sample_name(self) -> str:
        """The name for the sample of a file that does not name it."""
        path = PurePath(self.name)
        name = re.sub(r"(?<=.)[_.]?ReadsPerGene$", "", stem(path.name))
        return path.parent.name if name in _GENERIC_NAMES and path.parent.name else name

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def question(
        self, ambiguity: str, option: str, choices: Iterable[str], legend: str = ""
    ) -> Question:
        offered, flag = list(dict.fromkeys(choices)), flag_of(option)
        remedy = f"Choose with {flag}: {listing(offered, 30)}" if offered else f"If so, give {flag}"
        message = f"{self.name}: {ambiguity} {remedy}" + (f" ({legend})." if legend else ".")
        return Question(message, option, offered)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Put this file's name before the message of any InputError that is raised inside."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error)) from None

    def check(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise self.error(f"more than the limit of {limit:,} {what}. Split or reduce the file.")


def stem(name: str) -> str:
    """Drop the folders and the usual endings from a file's name."""
    path = PurePath(name.replace("\\", "/"))
    while path.suffix.lower() in _ENDINGS:
        path = PurePath(path.stem)
    return path.name or name


@dataclass(frozen=True)
class Hints:
    """What a command knows before it reads a file, which helps to tell the file's layout."""

    model: RuleSet | None = None
    prefer_counts: bool = True  # It matters only without a model, which has its own preference.
    # Given some names, it returns those that are samples in the label files.
    labelled: Callable[[Sequence[str]], set[str]] = lambda _: set()
    cls_sizes: Container[int] = ()  # the numbers of samples that CLS files list
    label_column: str | None = None

    @property
    def preferred(self) -> list[Measurement]:
        """The measurements to look for in a file that has several, best first."""
        model = self.model
        counts = model.engine.transform.needs_library_size if model else self.prefer_counts
        usual: list[Measurement] = ["counts", "TPM"] if counts else ["TPM"]
        own = model.file.input.expected_measurement if model else None
        return [own, *usual] if own else usual

    def exact_genes(self, names: Iterable[str]) -> int:
        """Count the model's exact ids among the names. Return 0 unless most of them are there."""
        exact = len(self.model.gene_by_id.keys() & names) if self.model else 0
        return exact if self.model and 2 * exact > len(self.model.genes) else 0

    def matching_genes(self, names: Sequence[str], entrez: bool = False) -> int:
        """Count the model's genes among the names, under any spelling or alias."""
        return len(self.model.matcher.match(names, entrez).column_of) if self.model else 0
