"""A qPCR export, which has a row for each well and target: QuantStudio's, CFX's or BioMark's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from generules.rules.errors import listing, quoted
from generules.rules.evaluation.transforms import UNDETECTED_CT, DeltaCt, could_be_cycles
from generules.rules.format.schema import ResultWarning
from generules.rules.vocabulary import is_missing, is_undetected, meaning, names_cycles, plain
from generules.service.readers.grid import Grid
from generules.service.readers.rows import Row, Rows
from generules.service.readers.source import Source
from generules.service.readers.table import Table

# Replicates may differ by this many cycles. Less would flag most wells near the limit of detection.
MAX_DIFFERENCE = 1.0
NO_AMPLIFICATION = 999.0  # BioMark writes this Ct for a well that never amplified.
MAX_WELLS = 2_000_000  # The largest chips have under 10,000.

_COLUMNS = {
    "sample": ("samplename", "sample", "sampleid"),
    "target": ("targetname", "target", "detector", "detectorname"),
    "well": ("well", "wellposition", "pos", "position"),
    "task": ("task", "content"),
    "omit": ("omit", "omitted"),
}
_NO_TEMPLATE = re.compile(r"(ntc|negctrl|notemplate(control)?)\d*")
_NO_SAMPLE = re.compile(rf"{_NO_TEMPLATE.pattern}|(h2o|water|blank)\d*")
_OTHER_CONTROL = re.compile(r"(std|standard|pos(itive)?(ctrl|control)|n[ra]t|nac|nrc|ipc\w*)\d*")
_QUANTSTUDIO = re.compile(r"(\* *)?block type|\[(sample setup|amplification data|results)]")
_SECTION = re.compile(r"\[.*]")
_HOUSEKEEPERS = re.compile(r"\W*endogenous controls?\s*=?(.*)", re.IGNORECASE)


def _columns_of(row: Row) -> dict[str, int] | None:
    """If a row is the header of a table of wells, return the column that has each role."""
    if not 3 <= len(row.cells) <= 200:
        return None
    keys = list(map(plain, row.cells))
    if {"rconc", "value", "call"} <= set(keys) and keys.count("name") == 2:
        # BioMark has a Name and a Type for the sample, and then for the assay.
        k = keys.index("name")
        columns = {"sample": k, "task": k + 1, "target": keys.index("name", k + 1)}
        columns |= {"ct": keys.index("value"), "call": keys.index("call")}
        return columns if keys[k + 1 : k + 3] == ["type", "rconc"] else None
    present = {role: [name for name in names if name in keys] for role, names in _COLUMNS.items()}
    # A mean may cover wells that the file no longer has, so the well's own Ct comes first.
    present["ct"] = sorted(filter(names_cycles, keys), key=len)
    columns = {role: keys.index(names[0]) for role, names in present.items() if names}
    return columns if {"sample", "target", "ct"} <= columns.keys() else None


def is_qpcr(head: list[Row]) -> bool:
    """QuantStudio's results may lie far below the head, so it is also known by its preamble."""
    return any(
        _QUANTSTUDIO.match(row.cells[0].strip().lower()) or "rConc" in row.cells or _columns_of(row)
        for row in head[:80]
    )


def read_qpcr(rows: Rows) -> Grid | None:
    if not is_qpcr(rows.head):
        return None
    plate, in_table = _Plate(rows.source), False
    for row in rows:
        if named := _HOUSEKEEPERS.fullmatch(" ".join(row.cells[:2])):
            plate.housekeepers = list(filter(None, map(str.strip, re.split("[,;]", named[1]))))
        elif (not in_table or row.cells == plate.header) and (columns := _columns_of(row)):
            plate.header, plate.columns, in_table = row.cells, columns, True
        elif _SECTION.fullmatch(row.cells[0].strip()) and not any(row.cells[1:]):
            in_table = False
        elif in_table:
            plate.add(row)
    if not plate.header:
        raise rows.source.error(
            "it has no results, or their columns were moved. Export them, with each well's sample, "
            "target and Ct."
        )
    return plate.grid()


class _Plate:
    """Collects the wells of a run, and then averages their replicates."""

    def __init__(self, source: Source) -> None:
        self.header, self.columns, self.housekeepers = list[str](), dict[str, int](), list[str]()
        self._source, self._n_wells, self._left_out = source, 0, Counter[str]()
        self._cycles = defaultdict[tuple[str, str], list[float]](list)  # by sample and target
        self._contaminated: dict[str, str] = {}  # the targets that a no-template well amplified
        self._blanks = set[str]()
        self._details = defaultdict[str, dict[str, str]](dict)  # by heading and sample

    def add(self, row: Row) -> None:
        self._n_wells += 1
        self._source.check(self._n_wells, MAX_WELLS, "wells")
        sample, target, well = (self._cell(row, role) for role in ("sample", "target", "well"))
        task, needed = plain(self._cell(row, "task")), min(self.columns["ct"] + 2, len(self.header))
        if len(row.cells) < needed and (target or well.isdigit()):
            raise self._source.error("the row is cut short. Export the file again.", row.line)
        if not target:
            self._left_out["row with no target"] += bool(sample)
        elif plain(self._cell(row, "omit")) in ("true", "yes", "1", "wahr", "vrai"):
            self._left_out["omitted well"] += 1
        elif _NO_TEMPLATE.fullmatch(task) or _NO_SAMPLE.fullmatch(plain(sample)):
            self._left_out["no-template well"] += 1
            self._blanks.add(sample or task)
            if 0 < (ct := self._ct(row)) < UNDETECTED_CT:
                self._contaminated[target] = f"{quoted(target)} at Ct {ct:.1f}"
        elif _OTHER_CONTROL.fullmatch(task):
            self._left_out["standard or control well"] += 1
        elif not sample:
            self._left_out["well with no sample"] += 1
        else:
            self._cycles[sample, target].append(self._ct(row))
            for heading, cell in zip(self.header, row.cells, strict=False):
                if _is_detail(heading):
                    self._details[heading.strip()][sample] = cell.strip()

    def _cell(self, row: Row, role: str) -> str:
        k = self.columns.get(role, len(row.cells))
        return row.cells[k].strip() if k < len(row.cells) else ""

    def _ct(self, row: Row) -> float:
        """Return a well's Ct, or NaN if the well failed."""
        cell = self._cell(row, "ct")
        if re.fullmatch(r"999([.,]0*)?", cell):  # BioMark also calls such a well "Fail".
            return UNDETECTED_CT
        if plain(self._cell(row, "call")) == "fail":
            return math.nan
        if is_missing(cell):
            # CFX, whose tasks are headed "Content", writes N/A for a well that never amplified.
            is_cfx = (
                "task" in self.columns and plain(self.header[self.columns["task"]]) == "content"
            )
            return UNDETECTED_CT if is_cfx else math.nan
        if is_undetected(cell):
            return UNDETECTED_CT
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
        discordant, signals = (defaultdict[str, list[str]](list) for _ in range(2))
        for (sample, target), cycles in self._cycles.items():
            wells = [ct for ct in cycles if not math.isnan(ct)]
            self._left_out["failed well"] += len(cycles) - len(wells)
            values[targets[target], samples[sample]], agree = _averaged(wells)
            if not agree:
                discordant[sample].append(target)
            if target in self._contaminated:
                signals[sample].append(self._contaminated[target])
        format = "qPCR wells, with replicates averaged"
        grid = Grid.of(source, format, {"Target": list(targets)}, list(samples), values)
        grid.details = {h: [of.get(s, "") for s in samples] for h, of in self._details.items()}
        grid.rows_left_out, grid.assay = self._left_out, "delta-ct"
        grid.blank_wells = self._blanks
        grid.housekeepers = self.housekeepers
        for column, sample in zip(grid.numeric, samples, strict=True):
            grid.run_warnings[column] += _warnings(discordant[sample], signals[sample])
        return grid


def _averaged(wells: list[float]) -> tuple[float, bool]:
    """Return replicates' mean Ct, and whether they agree. An undetected well has none to add."""
    if not wells:
        return math.nan, True
    detected = np.compress(DeltaCt.detected(np.array(wells)), wells)
    if 2 * len(detected) < len(wells):
        return UNDETECTED_CT, not len(detected)
    agree = len(detected) == len(wells) and np.ptp(detected) <= MAX_DIFFERENCE
    return math.fsum(detected) / len(detected), bool(agree)


def _warnings(discordant: list[str], signals: list[str]) -> Iterator[ResultWarning]:
    if signals:
        text = f"A no-template well has a signal: {', '.join(signals[:5])}."
        yield ResultWarning(code="no_template_signal", message=text)
    if discordant:
        yield ResultWarning(
            code="replicate_wells",
            message=f"The replicate wells of {listing(discordant, 10)} disagree by more than "
            f"{MAX_DIFFERENCE:g} cycle. Check them, and omit any that failed.",
        )


@lru_cache(maxsize=256)
def _is_detail(heading: str) -> bool:
    return meaning(heading) in ("label", "patient", "sample detail")


def recognise_cycles(table: Table) -> None:
    """Recognise a plain table of Ct values by its heading, and read its 999 as undetected."""
    grid = table.grid
    headed = all(map(names_cycles, table.samples)) and could_be_cycles(table.values)
    if grid.assay == "delta-ct":
        table.measurement = table.measurement or "Ct"
    elif not grid.assay and (headed or names_cycles(table.measurement or "")):
        grid.assay = "delta-ct"
    if table.values.size <= MAX_WELLS and (undetected := table.values == NO_AMPLIFICATION).any():
        cycles = np.where(undetected, UNDETECTED_CT, table.values)
        if grid.assay == "delta-ct" or could_be_cycles(cycles):
            table.values = cycles
