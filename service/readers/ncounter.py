"""nCounter's RCC files, and the control probes in those and in any table of their counts.

The limits are the defaults in NanoString's "Gene Expression Data Analysis Guidelines".
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from generules.rules.errors import listing, quoted
from generules.rules.vocabulary import meaning, plain
from generules.service.readers.grid import Grid
from generules.service.readers.rows import Row, Rows
from generules.service.readers.source import Source, stem
from generules.service.readers.table import Table, run_failure

MIN_IMAGED = 0.75  # of the fields of view
MIN_DENSITY, MAX_DENSITY, MAX_SPRINT_DENSITY = 0.1, 2.25, 1.8  # spots to a square micron
MIN_LINEARITY = 0.95  # R² of the positive controls against their concentrations, in log2
CONCENTRATIONS = {"POS_A": 128, "POS_B": 32, "POS_C": 8, "POS_D": 2, "POS_E": 0.5}  # in fM
PLEXSET = "nCounter PlexSet RCC"
MIN_REFERENCE_COUNT = 20  # With fewer, chance would move a probe's factor by over a fifth.

_CONTROL = re.compile(r"((POS|NEG)_[A-H])([ (.][\d.() ]*)?")
_PLEXSET_CLASS = re.compile(r"([a-z]+)([1-8])s", re.IGNORECASE)  # Each number is a sample.
_GENE_CLASSES = "endogenous", "housekeeping"


def read_rcc(rows: Rows) -> Grid | None:
    """An RCC file holds one lane, in sections such as <Header> ... </Header>."""
    source = rows.source
    if not any(row.cells[0].strip().lower() == "<header>" for row in rows.head[:5]):
        return None
    sections, name, closed = defaultdict[str, list[Row]](list), "", set[str]()
    for n, row in enumerate(rows):
        source.check(n, source.limits.genes, "lines")
        if not (tag := re.fullmatch(r"<(/?)(\w+)>", row.cells[0].strip().lower())):
            sections[name].append(row)
        elif tag[1]:
            closed.add(tag[2])
        elif (name := tag[2]) in closed:
            raise source.error("it holds several lanes. Give each its own RCC file.", row.line)
    if "code_summary" not in closed or len(sections["code_summary"]) < 2:
        raise source.error("the RCC file has no counts, or was cut short. Copy it again.")
    about, sample, lane = (
        {plain(row.cells[0]): ",".join(row.cells[1:]).strip(" ,") for row in sections[part]}
        for part in ("header", "sample_attributes", "lane_attributes")
    )
    header, *probes = sections["code_summary"]
    if list(map(plain, header.cells[:4])) != ["codeclass", "name", "accession", "count"]:
        raise source.error("expected CodeClass, Name, Accession and Count.", header.line)
    for row in probes:
        if len(row.cells) < 4 or not re.fullmatch(r"\d{1,12}", row.cells[3].strip(), re.ASCII):
            raise source.error(f"{quoted(','.join(row.cells))} has no count.", row.line)
    name = sample.get("id") or source.sample_name
    if any(_PLEXSET_CLASS.fullmatch(row.cells[0].strip()) for row in probes):
        grid = _plexset(probes, name, source)
    else:
        headings = enumerate(("CodeClass", "Name", "Accession"))
        genes = {heading: [row.cells[k].strip() for row in probes] for k, heading in headings}
        counts = np.array([[float(row.cells[3])] for row in probes])
        grid = Grid.of(source, "nCounter RCC", genes, [name], counts)
    grid.measurement, grid.assay = "counts", "log2-housekeeping"
    for k in grid.numeric:
        grid.run_warnings[k][:0] = map(run_failure, _lane_failures(about | lane))
    return grid


def _plexset(probes: list[Row], lane: str, source: Source) -> Grid:
    """One lane holds up to eight samples, each with its own probes and one positive control."""
    counts, controls = defaultdict[tuple[str, str], dict[str, float]](dict), {}
    for row in probes:
        kind, name, _, count = map(str.strip, row.cells[:4])
        if plexset := _PLEXSET_CLASS.fullmatch(kind):
            counts[plexset[1], name][plexset[2]] = float(count)
        elif plain(kind).startswith(_GENE_CLASSES):
            raise source.error("this PlexSet probe belongs to no one of its samples.", row.line)
        else:
            controls[name] = float(count)
    sets = sorted({number for by_set in counts.values() for number in by_set})
    genes = {"CodeClass": [kind for kind, _ in counts], "Name": [name for _, name in counts]}
    values = np.array([[by_set.get(k, math.nan) for k in sets] for by_set in counts.values()])
    grid = Grid.of(source, PLEXSET, genes, [f"{lane} set {k}" for k in sets], values)
    grid.rows_left_out["control probe"] = len(controls)
    for column, number in zip(grid.numeric, sets, strict=True):
        if controls.get(f"POS_{number}", math.inf) <= _background(controls):
            failure = run_failure("The sample's positive control is not above the background.")
            grid.run_warnings[column].append(failure)
    return grid


def calibrated(tables: list[Table], ask: bool) -> list[Table]:
    """Even out PlexSet's sets, whose probes differ in efficiency, by the run's reference lane.

    That lane has the same sample in every set. It is no specimen, so it is not returned.
    If the user named no such lane, `ask` says whether that is a question or leaves the counts raw.
    """
    lanes = [table for table in tables if table.grid.format == PLEXSET]
    if not lanes or not ((wanted := lanes[0].grid.source.options.reference_lane) or ask):
        return tables
    names = [lane.grid.source.sample_name for lane in lanes]
    if names.count(name := stem(wanted or "")) != 1 or len(lanes) == 1:
        raise lanes[0].grid.source.question(
            "PlexSet's sets must be calibrated by the lane that has one reference sample in all of "
            "them. Give its file with the others. Which is it?",
            "reference_lane",
            names,
        )
    reference = lanes.pop(names.index(name))
    logs = np.ma.log(np.ma.masked_less(np.nan_to_num(reference.values), MIN_REFERENCE_COUNT))
    factors = np.exp(logs.mean(axis=0) - logs).filled(np.nan)
    for lane in lanes:
        if lane.genes != reference.genes or len(lane.samples) != len(reference.samples):
            raise lane.grid.source.error("its probes are not those of the reference lane.")
        lane.values, lane.measurement = lane.values * factors, f"counts, calibrated by {name}"
        if faint := list(compress(lane.genes, np.isnan(factors).any(axis=0))):
            genes = listing(faint)
            lane.warn(f"too faint in the reference lane to calibrate, so missing: {genes}.")
        for row, warnings in reference.run_warnings.items():
            for failure in (w for w in warnings if w.code == "failed_run_controls"):
                lane.reject(row, run_failure(f"The reference lane failed. {failure.message}"))
    return [table for table in tables if table is not reference]


def _lane_failures(lane: dict[str, str]) -> Iterator[str]:
    try:
        imaged = float(lane["fovcounted"]) / float(lane["fovcount"])
        density = float(lane["bindingdensity"].replace(",", "."))
    except (KeyError, ValueError, ZeroDivisionError):
        yield "The file does not say how its lane was imaged."
        return
    if not imaged >= MIN_IMAGED:
        yield f"Only {imaged:.1%} of the lane's fields were counted; {MIN_IMAGED:.0%} are needed."
    # As in the maker's NanoStringNCTools, the fifth character of a scanner's id names its kind.
    sprint = lane.get("scannerid", "")[4:5].upper() == "P"
    most = MAX_SPRINT_DENSITY if sprint else MAX_DENSITY
    if not MIN_DENSITY <= density <= most:
        yield f"The binding density is {density:g}, outside {MIN_DENSITY:g} to {most:g}."


def set_aside_controls(table: Table) -> None:
    """If the table is nCounter's, check each sample by its control probes, and drop those."""
    kinds = next((c for h, c in table.gene_details.items() if meaning(h) == "probe class"), [])
    has_classes = any(plain(kind).startswith(_GENE_CLASSES) for kind in kinds[:50])
    names = table.genes if len(table.genes) < 5000 else ()  # No panel has that many probes.
    controls = {g: match[1] for g, name in enumerate(names) if (match := _CONTROL.fullmatch(name))}
    if not (has_classes or controls):
        return
    for row, values in enumerate(table.values):
        counts = {name: values[g] for g, name in controls.items() if not math.isnan(values[g])}
        table.run_warnings[row] += map(run_failure, _control_failures(counts))
    kinds = list(map(plain, kinds)) if has_classes else ["endogenous"] * len(table.genes)
    table.grid.assay = table.grid.assay or "log2-housekeeping"
    table.grid.housekeepers = list(compress(table.genes, (k == "housekeeping" for k in kinds)))
    kept = [g for g, k in enumerate(kinds) if k.startswith(_GENE_CLASSES) and g not in controls]
    if not kept:
        raise table.grid.source.error("the table has control probes, but no genes.")
    table.rows_left_out += {"control probe": len(table.genes) - len(kept)}
    table.keep_genes(kept)


def _control_failures(counts: dict[str, float]) -> Iterator[str]:
    if not CONCENTRATIONS.keys() <= counts.keys():
        return
    logged = np.log2(np.maximum([counts[name] for name in CONCENTRATIONS], 1))
    r = np.corrcoef(logged, np.log2([*CONCENTRATIONS.values()]))[0, 1] if np.ptp(logged) else 0.0
    if r < math.sqrt(MIN_LINEARITY):
        yield f"The positive controls' R² is {max(r, 0) ** 2:.3f}; {MIN_LINEARITY} is needed."
    if counts["POS_E"] <= (limit := _background(counts)):
        yield (
            f"The 0.5 fM positive control has {counts['POS_E']:g} counts, which is not above the "
            f"background's limit of {limit:.0f}."
        )


def _background(controls: dict[str, float]) -> float:
    """The limit of detection is two standard deviations above the negative controls' mean."""
    negatives = [count for name, count in controls.items() if name.startswith("NEG")]
    return float(np.mean(negatives) + 2 * np.std(negatives, ddof=1)) if len(negatives) > 1 else -1
