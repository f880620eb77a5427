"""The checks on a sample: each one's test, its code and its words.

To add one, list it in CHECKS with an unused bit. The tests then name each export, and the paragraph
of the specification, that still lacks it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import look_up
from generules.rules.evaluation.codes import (
    CLASS,
    IDENTITY,
    INDETERMINATE,
    MEASUREMENT,
    REJECTED,
    VERDICT_CODES,
    Code,
    only,
)
from generules.rules.evaluation.measures import Layout, Measures, class_distance
from generules.rules.evaluation.transforms import Housekeeping

MIN_GENES = 5  # With fewer values, shares and distances say too little to reject a sample.
MIN_GENES_FOR_SIGN = 20  # Fewer log ratios may well all be positive.

State = Literal["passed", "failed", "not checked"]


@dataclass(frozen=True, kw_only=True)
class Need(Code):
    """The input without which a check cannot pass. A sample that lacks it gets no call."""

    key: str  # among the model's `controls`, if it is of genes
    lack: str = "too few of the genes for that have a value"

    def unmet(self, m: Measures) -> Bools:
        if self is TUMOUR_CONTENT:
            return np.isnan(m.tumour_content)
        too_few = m.lacks_most(m.layout.controls[self.key]) | (m.n < self.fewest_ranged)
        return too_few | m.lacks_part.get(self.key, False)

    @property
    def fewest_ranged(self) -> int:
        return MIN_GENES if self.key == "ranges" else 0


@dataclass(frozen=True, kw_only=True)
class Check(Code):
    title: str  # what holds of a sample that passes
    fails: Callable[[Measures], Bools]
    status: int = REJECTED  # of a sample that fails
    need: Need | None = None
    has_means: Callable[[Layout], bool] = lambda _: True  # False if a model cannot run it
    calls_only: bool = False  # True if it has nothing to test where the rules make no call
    applies: Callable[[Layout], bool] = lambda _: True  # False where it would mean nothing


def _bad_housekeepers(m: Measures) -> Bools:
    transform, rows = m.layout.transform, m.layout.reference
    assert isinstance(transform, Housekeeping)
    level = transform.level(m.raw[rows])
    usual = (level >= transform.levels.low) & (level <= transform.levels.high)
    return ~usual | _beyond_possible(m.layout, m.values, rows).any(axis=0)


def _failed_housekeepers(layout: Layout, raw: Floats, _values: Floats) -> Bools:
    """Those that are missing or undetected. With none such, each is measured against all."""
    assert isinstance(layout.transform, Housekeeping)
    absent = only(layout.reference, ~layout.transform.detected(raw))
    return only(layout.reference, absent | ~absent.any(axis=0))


def _has_housekeepers(layout: Layout) -> bool:
    return layout.transform.needs_housekeepers


def _needs_tumour_content(layout: Layout) -> bool:
    return layout.limits.min_tumour_content is not None


def _beyond_possible(layout: Layout, values: Floats, rows: Ints | slice) -> Bools:
    return (values[rows] < layout.lowest[rows]) | (values[rows] > layout.highest[rows])


def _too_many_missing(m: Measures) -> Bools:
    deciding = m.layout.deciding
    failed = m.missing[deciding].sum(axis=0) > m.limits.max_missing * len(deciding)
    return failed | m.lacks_most(m.layout.reference)


def _constant_profile(m: Measures) -> Bools:
    lowest, highest = np.fmin(m.ranged_raw, np.inf), np.fmax(m.ranged_raw, -np.inf)  # not NaN
    return (m.n >= 2) & (lowest.min(axis=0) == highest.max(axis=0))


def _wrong_scale(m: Measures) -> Bools:
    one_sided = np.maximum(m.under, m.over) > m.limits.max_one_sided * m.n
    negative = (m.ranged_raw < 0).sum(axis=0)  # A floor would hide the sign.
    signs = (negative < m.limits.min_negative * m.n) | (negative > m.limits.max_negative * m.n)
    return (m.n >= MIN_GENES) & one_sided | (m.n >= MIN_GENES_FOR_SIGN) & signs


def _platform_shift(m: Measures) -> Bools:
    return (m.n >= MIN_GENES) & (m.under + m.over > m.limits.max_unusual * m.n)


def _out_of_range(m: Measures) -> Bools:
    return _impossible(m.layout, m.raw, m.values, m.layout.deciding).sum(axis=0) > 0


def _impossible(layout: Layout, raw: Floats, values: Floats, rows: Ints | slice) -> Bools:
    """A floor would hide a 0 that was filled in, so the raw value is tested for that."""
    return _beyond_possible(layout, values, rows) | layout.positive[rows] & (raw[rows] <= 0)


def _unlike_every_class(m: Measures) -> Bools:
    distance = class_distance(m.ranged, m.layout.medians, m.layout.spread)
    return (m.n >= MIN_GENES) & (distance > m.limits.max_distance * m.n)


def _can_judge_ranges(layout: Layout) -> bool:
    """A saved panel of fewer genes never had these checks. A new model may not go without."""
    return len(layout.ranged) >= MIN_GENES or layout.file.format_version >= 3


def _has_ranges(layout: Layout) -> bool:
    """Another platform may put a gene at any rank, so a portable model's ranges are open."""
    return not layout.transform.portable


def _unlike(key: str, m: Measures) -> Bools:
    test = m.layout.correlation_checks[key]
    return ~m.lacks_most(test.rows) & test.fails(m.values, m.nearest)


def _need(key: str, name: str, bit: int, question: str) -> Need:
    return Need(
        key=key,
        name=name,
        bit=bit,
        question=MEASUREMENT if key == "ranges" else IDENTITY,
        headline="too few genes were measured to check the sample: supply more of them",
        message=f"Not checked: {question}. Too few of the genes for that have a value. Add those "
        "that are listed, or build a panel whose checks fit in the genes that you measure.",
        blames=lambda layout, raw, _: only(layout.controls[key], np.isnan(raw)),
    )


RANGED_GENES = _need(
    "ranges", "ranges_not_checked", 12, "whether the values are on the model's scale and platform"
)
TISSUE_GENES = _need(
    "tissue", "tissue_not_checked", 13, "whether the tissue is like the training samples"
)
CONFIRMING_GENES = _need(
    "confirmation", "class_not_checked", 14, "whether further markers point to this class alone"
)
TUMOUR_CONTENT = Need(
    key="tumour_content",
    name="tumour_content_needed",
    bit=21,
    lack="it was not given",
    headline="the tumour content was not given: supply it",
    message="The model needs a tumour content of at least {least_tumour}%, and none was given. Add "
    "the sample's tumour_content, in percent.",
)
NEEDS = (RANGED_GENES, TISSUE_GENES, CONFIRMING_GENES, TUMOUR_CONTENT)

# The first of these that rejects a sample is its only reason. The others only withhold a call.
CHECKS = (
    Check(
        name="low_tumour_content",
        bit=20,
        fails=lambda m: m.tumour_content < (m.limits.min_tumour_content or 0),
        need=TUMOUR_CONTENT,
        has_means=_needs_tumour_content,
        applies=_needs_tumour_content,
        title="tumour content",
        headline="the specimen holds too little tumour: enrich it, or take another",
        message="The tumour content is under the {least_tumour}% that the model needs. Enrich the "
        "specimen for tumour, or take another.",
    ),
    Check(
        name="bad_housekeepers",
        bit=15,
        fails=_bad_housekeepers,
        has_means=_has_housekeepers,
        applies=_has_housekeepers,
        title="housekeepers",
        headline="the housekeeping genes are missing or out of range: measure the sample again",
        message="A housekeeper is missing, undetected or far outside its training range, so the "
        "sample cannot be normalised. The model expects {expects}. Check the amount and the "
        "quality of the RNA, and measure the sample again.",
        blames=_failed_housekeepers,
    ),
    Check(
        name="too_many_missing",
        bit=0,
        fails=_too_many_missing,
        title="genes measured",
        headline="too many genes are missing: supply them and submit the sample again",
        message="Too many of the genes that decide the call have no value. Check the gene "
        "identifiers, or measure the missing genes.{zeros}",
        blames=lambda layout, raw, _: only(np.r_[layout.deciding, layout.reference], np.isnan(raw)),
    ),
    Check(
        name="library_size_needed",
        bit=1,
        fails=lambda m: m.no_library,
        applies=lambda layout: layout.transform.needs_library_size,
        title="library size",
        headline="the library size is unknown or too small: check the total count",
        message="The library size is unknown, or under the {fewest_reads} reads that the model "
        "needs. Give the sample's library_size (its total count), or raw counts of all of its "
        "genes.",
    ),
    Check(
        name="constant_profile",
        bit=2,
        fails=_constant_profile,
        title="variation among values",
        headline="all values are the same: check the file, or measure the sample again",
        message="Every gene has the same value, so the measurement or its export failed. Check "
        "the file, or measure the sample again.",
    ),
    Check(
        name="wrong_scale",
        bit=3,
        fails=_wrong_scale,
        need=RANGED_GENES,
        has_means=_can_judge_ranges,
        applies=lambda layout: _has_ranges(layout) or layout.limits.min_negative > 0,
        title="scale",
        headline="the values are not on the model's scale: check their unit and platform",
        message="The scale looks wrong, or the platform differs: the values are shifted to one "
        "side of the training range. The model expects {expects}. Convert the values, and check "
        "their platform and that they belong to their genes.{portable}",
    ),
    Check(
        name="platform_shift",
        bit=4,
        fails=_platform_shift,
        need=RANGED_GENES,
        has_means=_can_judge_ranges,
        applies=_has_ranges,
        title="platform",
        headline="the values are shifted from the model's: check their unit and platform",
        message="Many values are shifted outside the training range, as happens with another "
        "platform, normalisation or scale, or with values beside the wrong genes. The model "
        "expects {expects}. Process the sample as the training cohort was.{portable}",
    ),
    Check(
        name="out_of_range",
        bit=5,
        fails=_out_of_range,
        applies=_has_ranges,
        title="range of values",
        headline="a value is far outside the training range: check it and submit it again",
        message="A value is far outside the training range. Check it for a typing or unit error. "
        "If 0 stands for a missing value, leave the cell empty instead.",
        blames=lambda layout, raw, v: only(
            layout.deciding, _impossible(layout, raw, v, slice(None))
        ),
    ),
    Check(
        name="unlike_every_class",
        bit=6,
        question=IDENTITY,
        fails=_unlike_every_class,
        need=RANGED_GENES,
        has_means=_can_judge_ranges,
        title="overall profile",
        headline="the profile is unlike every known class: check the specimen",
        message="The profile is unlike every class that the model knows. Check the tissue, the "
        "platform, and that the values belong to their genes.{portable}",
    ),
    Check(
        name="unfamiliar_tissue",
        bit=10,
        question=IDENTITY,
        fails=partial(_unlike, "tissue"),
        status=INDETERMINATE,
        need=TISSUE_GENES,
        has_means=lambda layout: "tissue" in layout.correlation_checks,
        title="tissue",
        headline="the tissue is unlike the samples that the model was trained on: check the "
        "specimen",
        message="The tissue is unlike the training samples. It may be normal tissue, be of "
        "another organ or type, hold little tumour, or have been measured or processed in another "
        "way. Check the specimen, and classify it by another method.",
    ),
    Check(
        name="class_not_confirmed",
        bit=11,
        question=IDENTITY,
        fails=lambda m: m.called & _unlike("confirmation", m),
        status=INDETERMINATE,
        need=CONFIRMING_GENES,
        has_means=lambda layout: "confirmation" in layout.correlation_checks,
        applies=lambda layout: "confirmation" in layout.correlation_checks,
        calls_only=True,
        title="confirming markers",
        headline="further markers do not confirm the leading class: use another method",
        message="One class leads, but its wider set of markers does not bear it out. The tumour "
        "may be of a type that the model does not know, or lie between its types. Classify the "
        "sample by another method.",
    ),
    Check(
        name="mixed_sample",
        bit=18,
        question=IDENTITY,
        fails=lambda m: m.other_class >= 0,
        status=INDETERMINATE,
        need=CONFIRMING_GENES,
        has_means=lambda layout: bool(layout.mixture),
        applies=lambda layout: bool(layout.mixture),
        title="markers of other classes",
        headline=f"markers of {CLASS} are present too: check the tumour content",
        message=f"Markers of {CLASS} are present beside those of the leading class. The specimen "
        "may be a mixture, such as a metastasis in its host organ. Check the tumour content, and "
        "enrich the specimen for tumour.",
    ),
    Check(
        name="declined_class",
        bit=19,
        question=IDENTITY,
        fails=lambda m: look_up(m.layout.declined, m.nearest),
        status=INDETERMINATE,
        has_means=lambda layout: bool(layout.limits.declined),
        applies=lambda layout: bool(layout.limits.declined),
        title="classes that are never called",
        headline=f"the sample is most like {CLASS}, which this model never calls",
        message=f"The sample is most like {CLASS}, which the model was trained to recognise and "
        "never to call. Check the specimen and its tumour content.",
    ),
)
# A sample's file shows these, and its values do not. So a reader runs them, before the others, and
# no export can.
RUN_CONTROLS: Check = Check(
    name="failed_run_controls",
    bit=16,
    fails=lambda m: m.run_failures & RUN_CONTROLS.mask > 0,
    title="the run’s controls",
    headline="the run failed its quality checks: count or measure the sample again",
    message="The run's own figures on imaging, control probes or assigned reads show that its "
    "counts cannot be trusted. Count or measure the sample again.",
)
NO_TEMPLATE: Check = Check(
    name="no_template_signal",
    bit=17,
    fails=lambda m: m.run_failures & NO_TEMPLATE.mask > 0,
    title="no-template wells",
    headline="a no-template well has a signal: find the contamination and repeat the run",
    message="A well with no template amplified, so the plate may be contaminated. Find the source, "
    "and repeat the run.",
)
WRONG_UNITS: Check = Check(
    name="wrong_units",
    bit=22,
    fails=lambda m: m.run_failures & WRONG_UNITS.mask > 0,
    title="the kind of measurement",
    headline="the file holds another measurement than the model's: supply the model's",
    message="The file holds another measurement. The model expects {expects}. Supply those, or "
    "use a model that was trained on this measurement, or bridged to it.",
)
FAILED_CONTROL: Check = Check(
    name="failed_control",
    bit=23,
    fails=lambda m: m.run_failures & FAILED_CONTROL.mask > 0,
    title="the plate’s control samples",
    headline="a control of its plate failed: find the cause, and repeat the run",
    message="A control of the sample's plate did not give its known result, so none of the plate's "
    "results can be trusted. Find the cause, and repeat the run.",
)
RUN_CHECKS: tuple[Check, ...] = (FAILED_CONTROL, WRONG_UNITS, RUN_CONTROLS, NO_TEMPLATE)
# Every reason by name, in the order in which results list them.
CODES = {
    code.name: code
    for code in sorted((*CHECKS, *RUN_CHECKS, *NEEDS, *VERDICT_CODES), key=lambda code: code.bit)
}


def cause(names: Iterable[str]) -> Code:
    """Of a result's codes, the one that best says why it is no call."""
    # Weak evidence means little in a foreign tissue, and a missing gene may have done no harm.
    # A reason that names a class says most.
    causes = [CODES[name] for name in names if CODES[name].headline]
    return min(
        causes,
        key=lambda c: (CLASS not in c.headline, not isinstance(c, Check), not isinstance(c, Need)),
    )


def runnable(layout: Layout) -> list[Check]:
    """The checks that a model has the means for."""
    return [c for c in CHECKS if c.has_means(layout)]


def needs(layout: Layout) -> list[Need]:
    return list(dict.fromkeys(check.need for check in runnable(layout) if check.need))


@dataclass(frozen=True)
class Outcome:
    check: Check
    state: State
    why: str = ""  # it was not checked


class Inspector:
    def __init__(self, layout: Layout) -> None:
        self._checks = [*RUN_CHECKS, *runnable(layout)]
        self._shown = [check for check in CHECKS if check.applies(layout)]
        self._needs = needs(layout)
        self.outcomes = cache(self._outcomes)  # There are few different ones.

    def inspect(self, measures: Measures) -> tuple[Ints, Ints]:
        """Each sample's first rejection, and all that withholds its call, as sums of masks."""
        rejection, withheld = np.full_like(measures.n, 0), np.full_like(measures.n, 0)
        for check in reversed(self._checks):
            if check.status == REJECTED:
                rejection = np.where(check.fails(measures), check.mask, rejection)
            else:
                withheld = withheld + check.fails(measures) * check.mask
        for need in self._needs:
            withheld = withheld + need.unmet(measures) * need.mask
        return rejection, withheld

    def _outcomes(self, bits: int, called: bool) -> list[Outcome]:
        """From a sample's rejection and what withholds it, and whether the rules would call it."""
        outcomes, stopped = [], False
        for check in [*(c for c in RUN_CHECKS if bits & c.mask), *self._shown]:
            why = "the sample was rejected first" if stopped else self._idle(check, bits, called)
            failed = bits & check.mask and not stopped
            state: State = "failed" if failed else "not checked" if why else "passed"
            outcomes.append(Outcome(check, state, why))
            stopped |= state == "failed" and check.status == REJECTED
        return outcomes

    def _idle(self, check: Check, bits: int, called: bool) -> str:
        if check not in self._checks:
            return "the model has no genes for it"
        if check.need and bits & check.need.mask:
            return check.need.lack
        return "there was no call to confirm" if check.calls_only and not called else ""
