"""Printing for people and for spreadsheets. Users' text stays text in both."""

import csv
import io
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from generules.learn.parameters import OPTIONS
from generules.rules.errors import listing
from generules.rules.evaluation.samples import Origin

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_PARAMETER = re.compile(rf"`({'|'.join(OPTIONS)}|out|replace)(?:=([^`]+))?`")


def flag_of(parameter: str, value: str | None = None) -> str:
    return f"--{parameter.replace('_', '-')}" + (f" {value}" if value else "")


def _printable(text: str) -> str:
    """Escape the control characters, which a terminal would act on."""
    return _CONTROLS.sub(lambda mark: repr(mark[0])[1:-1], text)


def say(text: str = "") -> None:
    """Print a result."""
    print(_for_terminal(text))


def tell(text: str) -> None:
    """Print progress, or anything else that is not a result."""
    print(_for_terminal(text), file=sys.stderr, flush=True)


def _for_terminal(text: str) -> str:
    """A parameter that a message names is shown as its flag."""
    return _printable(_PARAMETER.sub(lambda named: flag_of(*named.groups()), text))


def warn(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        tell(f"Warning: {warning}")


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar on a terminal, or one line elsewhere. Yield a function that advances it."""
    if not sys.stderr.isatty():
        tell(f"{description}...")
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda: bar.advance(task)


def aligned(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Lay out rows in columns."""
    rows = [[_printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return "\n".join(indent + line.rstrip() for line in lines)


def tsv(rows: Iterable[Sequence[str | float]]) -> str:
    """Write rows as TSV. A cell that begins like a formula gets an apostrophe before it."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row in rows:
        writer.writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in row])
    return text.getvalue()


def _as_text(cell: str) -> str:
    return ("'" if _FORMULA.match(cell) else "") + cell.replace("\r", "\n")


def tell_read(origins: Iterable[Origin | None]) -> None:
    for line in read_alike(origins):
        tell(line)


def read_alike(origins: Iterable[Origin | None]) -> list[str]:
    """Say what was read, in one line for all the files that were read alike."""
    files, lines = defaultdict(list), []
    for origin in filter(None, origins):
        files[origin.summary].append(origin.file)
    for summary, names in files.items():
        which = names[0] if len(names) == 1 else f"each of {len(names)} files ({listing(names, 3)})"
        lines.append(f"Read {which}: {summary}")
    return lines
