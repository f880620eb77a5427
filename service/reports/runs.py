"""A folder's runs, and the Levey–Jennings charts that show when one of them has drifted."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import NamedTuple, Self

import numpy as np

from generules.rules.drift import MIN_BATCH, run_shift, shift_limit
from generules.rules.evaluation.transforms import Housekeeping
from generules.rules.format.schema import Record
from generules.rules.software import VERSION
from generules.service.reports.sample import SampleReport

# A chart's limits come from its first runs and then stay fixed, so that a slow drift cannot drag
# them along. Fewer runs would give limits sooner, but such wide ones that they would flag little.
FEWEST_RUNS, BASELINE_RUNS = 5, 20
BEYOND_3_SD = 0.00135  # the share of a normal distribution, on one side


class Measure(NamedTuple):
    """What a chart follows from run to run."""

    name: str
    unit: str
    least_sd: float  # A steady value, such as a control's full points, may still move a little.
    has_low: bool = True
    has_high: bool = True


SHIFT = Measure("the shift of the control genes", "spreads", 0.02, has_low=False)
DEPTH = Measure("the depth", "log2", 0.25, has_high=False)
LEAST_SD_OF_LEAD = 0.5


class Control(Record):
    """How a control did in one run."""

    name: str
    """Its class and any specimen id, by which it is known again in another run."""
    passed: bool
    lead: float | None


class Run(Record):
    """The samples that one command added to a folder, as they were then."""

    date: str
    files: list[str]
    model: str
    version: str
    samples: int
    """Without the controls."""
    called: int
    controls: list[Control]
    withheld: bool
    """Whether its calls were withheld, because a control failed or was not among the samples."""
    shift: float | None
    shift_limit: float | None
    """The model's own, which needs no earlier runs."""
    depth: float | None

    @classmethod
    def of(cls, reports: Sequence[SampleReport]) -> Self:
        first, ordinary, controls = reports[0], [], []
        for report in reports:
            if (outcome := report.workings.control) and report.subject:
                name = f"{outcome.expected or 'none'} {report.subject.specimen_id or ''}".strip()
                controls.append(Control(name=name, passed=outcome.passed, lead=outcome.lead))
            else:
                ordinary.append(report.result)
        return cls(
            date=f"{first.issued:%Y-%m-%d %H:%M %Z}",
            files=list(dict.fromkeys(report.file_name for report in reports)),
            model=f"{first.model.name} ({first.result.fingerprint[:8]})",
            version=VERSION,
            samples=len(ordinary),
            called=sum(result.status == "called" for result in ordinary),
            controls=controls,
            withheld=any(r.result.checks.get("failed_control") == "failed" for r in reports),
            shift=run_shift(np.hstack([report.workings.control_shifts for report in reports])),
            shift_limit=shift_limit(first.model.rules.engine.layout, len(reports)),
            depth=_depth(reports),
        )

    @property
    def size(self) -> int:
        return self.samples + len(self.controls)

    @property
    def faults(self) -> list[str]:
        failed = dict.fromkeys(
            f"the control {c.name} failed" for c in self.controls if not c.passed
        )
        return list(failed) or (["a control is missing"] if self.withheld else [])

    def values(self) -> dict[Measure, float]:
        """Controls of one name, as on the plates of one run, count by their mean."""
        leads = defaultdict(list)
        for control in self.controls:
            if control.lead is not None:
                name = f"the lead of the control {control.name}"
                leads[Measure(name, "points", LEAST_SD_OF_LEAD)].append(control.lead)
        of_genes = {SHIFT: self.shift, DEPTH: self.depth}
        known = {measure: value for measure, value in of_genes.items() if value is not None}
        return known | {measure: fmean(own) for measure, own in leads.items()}


def _depth(reports: Sequence[SampleReport]) -> float | None:
    """The median library size or housekeepers' level, whose fall the transform would hide."""
    layout = reports[0].model.rules.engine.layout
    if isinstance(transform := layout.transform, Housekeeping):
        raw = np.column_stack([report.workings.raw[layout.reference] for report in reports])
        depths = transform.direction * transform.level(raw)
    else:
        depths = np.log2([report.workings.library_size or np.nan for report in reports])
    known = depths[np.isfinite(depths)]
    return float(np.median(known)) if len(known) >= MIN_BATCH else None


class Point(NamedTuple):
    """A run on a chart, with the limits that it was judged by."""

    run: int
    value: float
    mean: float | None
    low: float | None
    high: float | None

    @property
    def fault(self) -> str:
        if self.low is not None and self.value < self.low:
            return f"{self.value:.2f}, under its limit of {self.low:.2f}"
        if self.high is not None and self.value > self.high:
            return f"{self.value:.2f}, over its limit of {self.high:.2f}"
        return ""


@dataclass
class Chart:
    """One measure, over the runs of one model."""

    model: str
    measure: Measure
    points: list[Point] = field(default_factory=list)
    baseline: list[tuple[float, int]] = field(default_factory=list)  # each run's value and size

    def add(self, number: int, run: Run, value: float) -> Point:
        """Judge a run by the earlier ones. Only a good run may then help to set the limits."""
        mean, low, high = self._limits(run.size)
        if self.measure == SHIFT and run.shift_limit:
            high = min(run.shift_limit, high or math.inf)
        self.points.append(point := Point(number, value, mean, low, high))
        if len(self.baseline) < BASELINE_RUNS and not (point.fault or run.faults):
            self.baseline.append((value, run.size))
        return point

    def _limits(self, size: int) -> tuple[float | None, float | None, float | None]:
        """The mean, less and plus 3 SD. Student's t widens them as far as the SD is uncertain."""
        if (n := len(self.baseline)) < FEWEST_RUNS:
            return None, None, None
        from scipy.special import stdtrit  # slow to import

        values, sizes = zip(*self.baseline, strict=True)
        # The SD comes from the steps between runs, which a slow drift among them hardly inflates.
        sd = math.sqrt(np.mean(np.diff(values) ** 2) / 2)
        mean, sd = fmean(values), max(sd, self.measure.least_sd)
        reach = float(stdtrit(n - 1, 1 - BEYOND_3_SD)) * sd * math.sqrt(1 + 1 / n)
        low, high = mean - reach, mean + reach
        if self.measure == SHIFT:  # Chance alone shifts a smaller run further.
            high *= math.sqrt(max(median(sizes) / size, 1))
        return mean, low if self.measure.has_low else None, high if self.measure.has_high else None


class Trends:
    """The charts of some runs, and what is wrong with each run. Runs are numbered from 1."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.flags = dict(enumerate(runs, start=1)), dict[int, list[str]]()
        charts: dict[tuple[str, Measure], Chart] = {}
        for number, run in self.runs.items():
            self.flags[number] = run.faults
            for measure, value in run.values().items():
                chart = charts.setdefault((run.model, measure), Chart(run.model, measure))
                if fault := chart.add(number, run, value).fault:
                    self.flags[number].append(f"{measure.name} is {fault} ({measure.unit})")
        self.charts = sorted(charts.values(), key=lambda chart: -chart.points[-1].run)

    def warnings(self, numbers: Sequence[int]) -> list[str]:
        return [
            f"Run {number} is flagged: {'; '.join(self.flags[number])}. Check the run, its "
            "reagents and its processing before you release its results."
            for number in numbers
            if self.flags[number]
        ]
