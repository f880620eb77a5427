"""A folder's runs, and the Levey–Jennings charts that show when one of them has drifted."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import NamedTuple, Self

import numpy as np

from generules.rules.drift import ADVICE, MIN_BATCH, run_shift, shift_limit
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.software import VERSION
from generules.rules.text.wording import listed
from generules.service.reports.sample import SampleReport, model_title

# A chart's limits come from its first runs and then stay fixed, so that a slow drift cannot drag
# them along. Fewer runs would give limits sooner, but such wide ones that they would flag little.
FEWEST_RUNS, BASELINE_RUNS = 5, 20
BEYOND_3_SD = 0.00135  # the share of a normal distribution, on one side
# Until then, the shift may come within this many spreads of the limit at which every report is
# warned, and the depth may fall this many doublings under that of nearly all training samples.
STRICTER_SHIFT, SHALLOWER = 0.3, 0.5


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
    """The median of its samples' depths."""
    training_depth: float | None
    """The depth that 95% of the model's training samples reached, if the model records it."""

    @classmethod
    def of(cls, reports: Sequence[SampleReport]) -> Self:
        first, ordinary, controls = reports[0], [], []
        for report in reports:
            if outcome := report.workings.control:
                name = f"{outcome.expected or 'none'} {report.subject.specimen_id or ''}".strip()
                controls.append(Control(name=name, passed=outcome.passed, lead=outcome.lead))
            else:
                ordinary.append(report.result)
        depths = [depth for r in reports if math.isfinite(depth := r.workings.depth)]
        usual = (first.model.rules.file.about.usual_scores or {}).get("depth", {})
        return cls(
            date=f"{first.issued:%Y-%m-%d %H:%M %Z}",
            files=list(dict.fromkeys(report.file_name for report in reports)),
            model=model_title(first.model),
            version=VERSION,
            samples=len(ordinary),
            called=sum(result.status == "called" for result in ordinary),
            controls=controls,
            withheld=any(r.result.checks.get("failed_control") == "failed" for r in reports),
            shift=run_shift(np.hstack([report.workings.gene_shifts for report in reports])),
            shift_limit=shift_limit(first.model.rules.engine.layout, len(reports)),
            depth=median(depths) if len(depths) >= MIN_BATCH else None,
            training_depth=fmean(own.low for own in usual.values()) if usual else None,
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

    def first_limit(self, measure: Measure) -> float | None:
        """Give the limit that training sets for a measure, until a chart has limits of its own."""
        if measure == SHIFT and self.shift_limit:
            return self.shift_limit - STRICTER_SHIFT
        if measure == DEPTH and self.training_depth is not None:
            return self.training_depth - SHALLOWER
        return None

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
    flagged: list[tuple[float, int]] = field(default_factory=list)  # the same of those left out

    def add(self, number: int, run: Run, value: float) -> Point:
        """Judge a run by the earlier ones. Only a good run may then help to set the limits."""
        self.points.append(point := Point(number, value, *self._limits(run)))
        if not run.faults:
            (self.flagged if point.fault else self.baseline).append((value, run.size))
        if len(self.flagged) == FEWEST_RUNS and not self.baseline:
            # The laboratory differs from training in every run, so its own level is followed.
            self.baseline = self.flagged[:]
        return point

    def _limits(self, run: Run) -> tuple[float | None, float | None, float | None]:
        """Return the mean, and the limits 3 SD under and over it."""
        first, baseline = run.first_limit(self.measure), self.baseline[:BASELINE_RUNS]
        if (n := len(baseline)) < FEWEST_RUNS:
            return (None, None, first) if self.measure.has_high else (None, first, None)
        from scipy.special import stdtrit  # slow to import

        values, sizes = zip(*baseline, strict=True)
        # The SD comes from the steps between runs, which a slow drift hardly inflates.
        sd = max(math.sqrt(np.mean(np.diff(values) ** 2) / 2), self.measure.least_sd)
        # Student's t widens the limits as far as the SD is uncertain, but not past training's.
        mean, reach = fmean(values), float(stdtrit(n - 1, 1 - BEYOND_3_SD)) * sd
        reach *= math.sqrt(1 + 1 / n)
        if first is not None:
            reach = min(reach, max(first - mean if self.measure.has_high else mean - first, 3 * sd))
        high = mean + reach if self.measure.has_high else None
        if high and self.measure == SHIFT:  # Chance alone shifts a smaller run further.
            high *= math.sqrt(max(median(sizes) / run.size, 1))
            high = min(high, run.shift_limit or math.inf)
        return mean, mean - reach if self.measure.has_low else None, high


class Trends:
    """The charts of some runs, and what is wrong with each run. Runs are numbered from 1."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.flags = dict(enumerate(runs, start=1)), dict[int, list[str]]()
        self._crossed = defaultdict[int, list[str]](list)  # the measures that each run is out of
        charts: dict[tuple[str, Measure], Chart] = {}
        for number, run in self.runs.items():
            self.flags[number] = run.faults
            for measure, value in run.values().items():
                chart = charts.setdefault((run.model, measure), Chart(run.model, measure))
                if fault := chart.add(number, run, value).fault:
                    self.flags[number].append(f"{measure.name} is {fault} ({measure.unit})")
                    self._crossed[number].append(measure.name)
        self.charts = sorted(charts.values(), key=lambda chart: -chart.points[-1].run)

    def of_results(self, number: int) -> list[ResultWarning]:
        """Give the warning that each of a run's results carries, if the run is out of a limit."""
        if not (crossed := self._crossed[number]):
            return []
        text = f"About this run: it is out of the laboratory's limits for {listed(crossed)}."
        return [ResultWarning(code="unusual_run", message=f"{text} {ADVICE}")]

    def warnings(self, numbers: Sequence[int]) -> list[str]:
        return [
            f"Run {number} is flagged: {'; '.join(self.flags[number])}. {ADVICE}"
            for number in numbers
            if self.flags[number]
        ]
