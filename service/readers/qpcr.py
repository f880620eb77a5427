"""A qPCR export, which has a row for each well and target: QuantStudio's, CFX's or BioMark's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Self

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.errors import listing, quoted
from generules.rules.evaluation.transforms import UNDETECTED_CT, DeltaCt, could_be_cycles
from generules.rules.format.schema import ResultWarning
from generules.rules.vocabulary import is_missing, is_undetected, meaning, names_cycles, plain
from generules.service.readers.grid import Grid, Run
from generules.service.readers.rows import Row, Rows
from generules.service.readers.source import Source
from generules.service.readers.table import Table

AGREEING = 1.0  # cycles between replicates. Less would flag most wells near the limit of detection.
NO_AMPLIFICATION = 999.0  # BioMark's Ct for it

MAX_WELLS = 2_000_000  # The largest chips have under 10,000.

_COLUMNS = {
    "sample": ("samplename", "sample", "sampleid"),
    "target": ("targetname", "target", "detector", "detectorname"),
    "well": ("well", "wellposition", "pos", "position"),
    "task": ("task", "content"),
    "omit": ("omit", "omitted"),
}
_NO_TEMPLATE = re.compile(r"(ntc|negctrl|notemplate(control)?)\d*")
_WATER = re.compile(r"(h2o|water|blank)\d*")
_OTHER_CONTROL = re.compile(r"(std|standard|pos(itive)?(ctrl|control)|n[ra]t|nac|nrc|ipc\w*)\d*")
_QUANTSTUDIO = re.compile(r"(\* *)?block type|\[(sample setup|amplification data|results)]")
_SECTION = re.compile(r"\[.*]")
_HOUSEKEEPERS = re.compile(r"\W*endogenous controls?\s*=?(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    cells: list[str]
    places: dict[str, int]

    @classmethod
    def of(cls, row: Row) -> Self | None:
        if not 3 <= len(row.cells) <= 200:
            return None
        keys = list(map(plain, row.cells))
        if {"rconc", "value", "call"} <= set(keys) and keys.count("name") == 2:
            # BioMark has a Name and a Type for the sample, and then for the assay.
            k = keys.index("name")
            if keys[k + 1 : k + 3] != ["type", "rconc"]:
                return None
            places = {"sample": k, "task": k + 1, "target": keys.index("name", k + 1)}
            return cls(row.cells, places | {"ct": keys.index("value"), "call": keys.index("call")})
        places = {
            role: keys.index(present[0])
            for role, names in _COLUMNS.items()
            if (present := [name for name in names if name in keys])
        }
        # A mean may cover wells that the file no longer has, so the well's own Ct comes first.
        cycles = sorted(filter(names_cycles, keys), key=len)
        if cycles and {"sample", "target"} <= set(places):
            return cls(row.cells, places | {"ct": keys.index(cycles[0])})
        return None

    def cell(self, row: Row, role: str) -> str:
        k = self.places.get(role, len(row.cells))
        return row.cells[k].strip() if k < len(row.cells) else ""


def is_qpcr(head: list[Row]) -> bool:
    """QuantStudio's results may lie far below the head, but its preamble shows."""
    return any(
        _QUANTSTUDIO.match(row.cells[0].strip().lower()) or "rConc" in row.cells or Header.of(row)
        for row in head[:80]
    )


def read_qpcr(head: list[Row], rows: Rows, source: Source) -> Grid:
    plate, header, ended = _Plate(source), None, False
    for row in chain(head, rows.stream):
        may_be_header = header is None or ended or row.cells == header.cells
        if named := _HOUSEKEEPERS.fullmatch(" ".join(row.cells[:2])):
            plate.housekeepers = list(filter(None, map(str.strip, re.split("[,;]", named[1]))))
        elif may_be_header and (new_header := Header.of(row)):
            header, ended = new_header, False
        elif _SECTION.fullmatch(row.cells[0].strip()) and not any(row.cells[1:]):
            ended = True
        elif header and not ended:
            plate.add(row, header)
    if header is None:
        raise source.error(
            "it has no results, or their columns were moved. Export them, with each well's sample, "
            "target and Ct."
        )
    return plate.grid()


class _Plate:
    def __init__(self, source: Source) -> None:
        self._source, self._n_wells = source, 0
        self._cycles = defaultdict[tuple[str, str], list[float]](list)  # by sample and target
        self._signals: dict[str, str] = {}  # by target: a no-template well that has one
        self._details = defaultdict[str, dict[str, str]](dict)
        self._skipped = Counter[str]()
        self.housekeepers: list[str] = []

    def add(self, row: Row, header: Header) -> None:
        self._n_wells += 1
        self._source.check(self._n_wells, MAX_WELLS, "wells")
        sample, target, well = (header.cell(row, role) for role in ("sample", "target", "well"))
        task, last = plain(header.cell(row, "task")), header.places["ct"]
        if len(row.cells) < min(last + 2, len(header.cells)) and (target or well.isdigit()):
            raise self._source.error("the row is cut short. Export the file again.", row.line)
        if not target:
            self._skipped["row with no target"] += bool(sample)
        elif plain(header.cell(row, "omit")) in ("true", "yes", "1", "wahr", "vrai"):
            self._skipped["omitted well"] += 1
        elif _has_no_template(task, plain(sample)):
            self._skipped["no-template well"] += 1
            if 0 < (ct := self._ct(row, header)) < UNDETECTED_CT:
                self._signals[target] = f"{quoted(target)} at Ct {ct:.1f}"
        elif _OTHER_CONTROL.fullmatch(task):
            self._skipped["standard or control well"] += 1
        elif not sample:
            self._skipped["well with no sample"] += 1
        else:
            self._cycles[sample, target].append(self._ct(row, header))
            for heading, cell in zip(header.cells, row.cells, strict=False):
                if _is_detail(heading):
                    self._details[heading.strip()][sample] = cell.strip()

    def _ct(self, row: Row, header: Header) -> float:
        """NaN for a well that failed."""
        cell = header.cell(row, "ct")
        if re.fullmatch(r"999([.,]0*)?", cell):  # It is called "Fail" too.
            return UNDETECTED_CT
        if plain(header.cell(row, "call")) == "fail":
            return math.nan
        # CFX, whose column is "Content", has no word of its own for a well that never amplified.
        cfx = "task" in header.places and plain(header.cells[header.places["task"]]) == "content"
        if is_undetected(cell) or (cfx and is_missing(cell)):
            return UNDETECTED_CT
        if is_missing(cell):
            return math.nan
        if not re.fullmatch(r"\d{1,3}([.,]\d+)?", cell):
            raise self._source.error(f"{quoted(cell)} is not a Ct value. Correct it.", row.line)
        return float(cell.replace(",", "."))

    def grid(self) -> Grid:
        source = self._source
        if not self._cycles:
            raise source.error("no well has a sample and a target. Name them, and export again.")
        samples, targets = (
            {name: k for k, name in enumerate(dict.fromkeys(names))}
            for names in zip(*self._cycles, strict=True)
        )
        source.check(len(samples) * len(targets), source.limits.values, "values")
        values = np.full((len(targets), len(samples)), np.nan)
        discordant, spoiled = (defaultdict[str, list[str]](list) for _ in range(2))
        for (sample, target), cycles in self._cycles.items():
            wells = np.array([ct for ct in cycles if not math.isnan(ct)])
            self._skipped["failed well"] += len(cycles) - len(wells)
            values[targets[target], samples[sample]], agree = combined(wells)
            if not agree:
                discordant[sample].append(target)
            if target in self._signals:
                spoiled[sample].append(self._signals[target])
        warnings = {s: [*_warnings(discordant[s], spoiled[s])] for s in samples}
        genes = {"Target": list(targets)}
        return replace(
            Grid.of(source, "qPCR wells, with replicates averaged", genes, list(samples), values),
            described={
                h: [by_sample.get(s, "") for s in samples] for h, by_sample in self._details.items()
            },
            skipped=+self._skipped,
            run=Run("delta-ct", self.housekeepers, warnings),
        )


def _has_no_template(task: str, sample: str) -> bool:
    return any(map(_NO_TEMPLATE.fullmatch, (task, sample))) or bool(_WATER.fullmatch(sample))


def combined(wells: Floats) -> tuple[float, bool]:
    """Replicates' mean Ct, and whether they agree. An undetected well has no Ct to average."""
    if not len(wells):
        return math.nan, True
    detected = wells[DeltaCt.detected(wells)]
    if 2 * len(detected) < len(wells):
        return UNDETECTED_CT, not len(detected)
    agree = len(detected) == len(wells) and np.ptp(detected) <= AGREEING
    return math.fsum(detected) / len(detected), bool(agree)


def _warnings(discordant: list[str], signals: list[str]) -> Iterator[ResultWarning]:
    if signals:
        text = f"A no-template well has a signal: {', '.join(signals[:5])}."
        yield ResultWarning(code="no_template_signal", message=text)
    if discordant:
        yield ResultWarning(
            code="replicate_wells",
            message=f"The replicate wells of {listing(discordant, 10)} disagree by more than "
            f"{AGREEING:g} cycle. Check them, and omit any that failed.",
        )


@lru_cache(maxsize=256)
def _is_detail(heading: str) -> bool:
    return meaning(heading) in ("label", "patient", "sample detail")


def mark_cycles(table: Table) -> None:
    """Notice a plain table of Ct values by its heading, and make its 999 undetected."""
    listed = all(map(names_cycles, table.samples)) and could_be_cycles(table.values)
    if not table.run and (listed or names_cycles(table.measurement or "")):
        table.run = Run("delta-ct")
    elif table.run and table.run.transform == "delta-ct":
        table.measurement = table.measurement or "Ct"
    if table.values.size <= MAX_WELLS and (flat := table.values == NO_AMPLIFICATION).any():
        cycles = np.where(flat, UNDETECTED_CT, table.values)
        if (table.run and table.run.transform == "delta-ct") or could_be_cycles(cycles):
            table.values = cycles
