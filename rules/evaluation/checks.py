"""The checks on a sample: each one's limits, its code and its words.

docs/architecture.md lists the steps of adding one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from generules.rules.arrays import Bools, Floats
from generules.rules.evaluation.codes import (
    CLASS,
    IDENTITY,
    INDETERMINATE,
    MEASUREMENT,
    OTHER_CLASS,
    REJECTED,
    VERDICT_CODES,
    Code,
    only,
)
from generules.rules.evaluation.limits import Limit, Ways
from generules.rules.evaluation.measures import MIXTURE_SHARE, Layout
from generules.rules.evaluation.transforms import Housekeeping

MIN_GENES = 5  # With fewer values, shares and distances say too little to reject a sample.
MIN_GENES_FOR_SIGN = 20  # Fewer log ratios may well all be positive.
_ENOUGH_GENES = Limit("n", ">=", MIN_GENES)


@dataclass(frozen=True, kw_only=True)
class Need(Code):
    """An input without which a check cannot pass. A sample that lacks it gets no call."""

    ways: Callable[[Layout], Ways]
    """Gives the ways in which a sample can lack it."""
    genes: str | None = None
    """If genes are what is needed, this is their list's name in `Layout.gene_lists`."""
    lack: str = "too few of the genes for that have a value"
    """A report gives this as the reason why the check did not run."""


@dataclass(frozen=True, kw_only=True)
class Check(Code):
    """A test of whether a sample suits the model. Its code is the reason that a failure gives."""

    title: str
    ways: Callable[[Layout], Ways] = lambda _: []
    """Gives the ways to fail it. There are none if a model has nothing to run the check with."""
    status: int = REJECTED
    """A sample that fails gets this status."""
    need: Need | None = None
    skipped: Callable[[Layout], Ways] = lambda _: []
    """Gives the values of `called` and `nearest` for which the check has nothing to test."""
    why_skipped: str = ""
    listed: Callable[[Layout], bool] | None = None
    """Says whether a model's results list the check. By default they do if the model can run it."""


def _any(score: str) -> list[list[Limit]]:
    """Fail a sample whose score, a count, is not 0."""
    return [[Limit(score, ">", 0)]]


def _missing(layout: Layout, genes: str, relation: str = ">", share: float = 0.5) -> Limit:
    """Compare the missing genes of a list with a share of it. By default, ask if over half are."""
    return Limit(f"missing_{genes}", relation, share * len(layout.gene_lists[genes]))


def _too_many_missing(layout: Layout) -> Ways:
    deciding = _missing(layout, "deciding", share=layout.file.checks.max_missing)
    return [[deciding], [_missing(layout, "reference")]]


def _on_ranges(layout: Layout, *ways: list[Limit]) -> Ways:
    """Keep the ways, but not for a tiny panel of version 1 or 2, which never had these checks."""
    return ways if len(layout.ranged) >= MIN_GENES or layout.file.format_version >= 3 else []


def _wrong_scale(layout: Layout) -> Ways:
    checks, enough_for_sign = layout.file.checks, Limit("n", ">=", MIN_GENES_FOR_SIGN)
    return _on_ranges(
        layout,
        [_ENOUGH_GENES, Limit("under", ">", checks.max_one_sided, per_gene=True)],
        [_ENOUGH_GENES, Limit("over", ">", checks.max_one_sided, per_gene=True)],
        [enough_for_sign, Limit("negative", "<", checks.min_negative, per_gene=True)],
        [enough_for_sign, Limit("negative", ">", checks.max_negative, per_gene=True)],
    )


def _mean_over(score: str, setting: str, layout: Layout) -> Ways:
    """Fail a sample whose score, divided by its number of genes, is over a setting of `Checks`."""
    limit = Limit(score, ">", getattr(layout.file.checks, setting), per_gene=True)
    return _on_ranges(layout, [_ENOUGH_GENES, limit])


def _low_correlation(key: str, layout: Layout, *when: Limit) -> Ways:
    if not (check := layout.file.checks.correlation_checks.get(key)):
        return []
    least = [check.min_correlation[name] for name in layout.file.classes]
    return [[*when, _missing(layout, key, "<="), Limit(key, "<", least)]]


def _low_tumour_content(layout: Layout) -> Ways:
    least = layout.file.checks.min_tumour_content
    return [[Limit("tumour_content", "<", least)]] if least else []


def _mixed(layout: Layout) -> Ways:
    return [[Limit("other_markers", ">", MIXTURE_SHARE)]] if layout.mixture else []


def _declined(layout: Layout) -> Ways:
    declined = map(layout.file.classes.index, layout.file.checks.declined or ())
    return [[Limit("nearest", "=", c)] for c in declined]


def _hosts_without_markers(layout: Layout) -> Ways:
    hosts = {mixture.host for mixture in layout.file.checks.mixtures or ()}
    classes = enumerate(layout.file.classes)
    return [[Limit("nearest", "=", c)] for c, name in classes if name not in hosts]


def _has_ranges(layout: Layout) -> bool:
    """Another platform may put a gene at any rank, so a portable model's ranges are open."""
    return not layout.transform.portable


def _failed_housekeepers(layout: Layout, raw: Floats, _values: Floats) -> Bools:
    """Blame the housekeepers that are missing or undetected or, if none is, all of them."""
    assert isinstance(layout.transform, Housekeeping)
    absent = only(layout.reference, ~layout.transform.detected(raw))
    return only(layout.reference, absent | ~absent.any(axis=0))


def _lacks_genes(key: str, layout: Layout) -> Ways:
    """A check cannot run without half of the genes that it relies on. Some need more besides."""
    ways = [[_missing(layout, f"for_{key}")]]
    if key == "ranges":
        ways.append([Limit("n", "<", MIN_GENES)])
    if key in layout.correlation_checks:
        ways.append([_missing(layout, f"{key}_tumour")])
    return ways + _any("hidden_classes") if key == "confirmation" and layout.mixture else ways


def _gene_need(key: str, name: str, bit: int, question: str) -> Need:
    return Need(
        name=name,
        bit=bit,
        ways=partial(_lacks_genes, key),
        genes=f"for_{key}",
        question=MEASUREMENT if key == "ranges" else IDENTITY,
        headline="too few genes were measured to check the sample",
        finding=f"Not checked: {question}. Too few of the genes for that have a value.",
        step="Add the listed genes, or build a panel whose checks fit in those that you measure.",
        blames=lambda layout, raw, _: only(layout.gene_lists[f"for_{key}"], np.isnan(raw)),
    )


RANGED_GENES = _gene_need(
    "ranges", "ranges_not_checked", 12, "whether the values are on the model's scale and platform"
)
TISSUE_GENES = _gene_need(
    "tissue", "tissue_not_checked", 13, "whether the tissue is like the training samples"
)
CONFIRMING_GENES = _gene_need(
    "confirmation", "class_not_checked", 14, "whether further markers point to this class alone"
)
TUMOUR_CONTENT = Need(
    name="tumour_content_needed",
    bit=21,
    ways=lambda _: _any("no_tumour_content"),
    lack="it was not given",
    headline="the tumour content was not given",
    finding="The model needs a tumour content of at least {least_tumour}%, and none was given.",
    step="Add the sample's tumour_content, in percent.",
)
NEEDS = (RANGED_GENES, TISSUE_GENES, CONFIRMING_GENES, TUMOUR_CONTENT)

# The checks run in this order. The first that rejects a sample is its only reason. Those with the
# status INDETERMINATE only withhold a call, and a sample gets the code of each that it fails.
CHECKS = (
    Check(
        name="low_tumour_content",
        bit=20,
        ways=_low_tumour_content,
        need=TUMOUR_CONTENT,
        title="tumour content",
        headline="the specimen holds too little tumour",
        finding="The tumour content is under the {least_tumour}% that the model needs.",
        step="Enrich the specimen for tumour, or take another.",
    ),
    Check(
        name="bad_housekeepers",
        bit=15,
        ways=lambda layout: _any("bad_housekeepers") if layout.transform.needs_housekeepers else [],
        title="housekeepers",
        headline="the housekeeping genes are missing or out of range",
        finding="A housekeeper is missing, undetected or far outside its training range, so the "
        "sample cannot be normalised. The model expects {expects}.",
        step="Measure the sample again, with enough RNA of good quality.",
        blames=_failed_housekeepers,
    ),
    Check(
        name="too_many_missing",
        bit=0,
        ways=_too_many_missing,
        title="genes measured",
        headline="too many genes are missing",
        finding="Too many of the genes that decide the call have no value.{zeros}",
        step="Supply the missing genes, under the identifiers that the model knows.",
        blames=lambda layout, raw, _: only(np.r_[layout.deciding, layout.reference], np.isnan(raw)),
    ),
    Check(
        name="library_size_needed",
        bit=1,
        ways=lambda layout: _any("no_library") if layout.transform.needs_library_size else [],
        title="library size",
        headline="the library size is unknown or too small",
        finding="The library size is unknown, or under the {fewest_reads} reads that the model "
        "needs.",
        step="Give the sample's library_size (its total count), or raw counts of all of its genes.",
    ),
    Check(
        name="constant_profile",
        bit=2,
        ways=lambda _: [[Limit("n", ">=", 2), Limit("constant", ">", 0)]],
        title="variation among values",
        headline="all values are the same",
        finding="Every gene has the same value, so the measurement or its export failed.",
        step="Check the file against the instrument's own output.",
    ),
    Check(
        name="wrong_scale",
        bit=3,
        ways=_wrong_scale,
        need=RANGED_GENES,
        listed=lambda layout: _has_ranges(layout) or layout.file.checks.min_negative > 0,
        title="scale",
        headline="the values are not on the model's scale",
        finding="The scale looks wrong, or the platform differs: the values are shifted to one "
        "side of the training range. The model expects {expects}.",
        step="Check the values' unit and platform, and that they belong to their genes.{portable}",
    ),
    Check(
        name="platform_shift",
        bit=4,
        ways=partial(_mean_over, "unusual", "max_unusual"),
        need=RANGED_GENES,
        listed=_has_ranges,
        title="platform",
        headline="the values are shifted from the model's",
        finding="Many values are shifted outside the training range, as happens with another "
        "platform, normalisation or scale, or with values beside the wrong genes. The model "
        "expects {expects}.",
        step="Process the sample as the training cohort was.{portable}",
    ),
    Check(
        name="out_of_range",
        bit=5,
        ways=lambda _: _any("impossible"),
        listed=_has_ranges,
        title="range of values",
        headline="a value is far outside the training range",
        finding="A value is far outside the training range. If 0 stands for a missing value, the "
        "cell must be empty instead.",
        step="Check the value for a typing or unit error.",
        blames=lambda layout, raw, values: only(layout.deciding, layout.impossible(raw, values)),
    ),
    Check(
        name="unlike_every_class",
        bit=6,
        question=IDENTITY,
        ways=partial(_mean_over, "distance", "max_distance"),
        need=RANGED_GENES,
        listed=lambda _: True,
        title="overall profile",
        headline="the profile is unlike every known class",
        finding="The profile is unlike every class that the model knows. It may be of another "
        "tissue or platform, or its values may stand beside the wrong genes.",
        step="Check that the specimen and its file are the intended ones.{portable}",
    ),
    Check(
        name="unfamiliar_tissue",
        bit=10,
        question=IDENTITY,
        ways=partial(_low_correlation, "tissue"),
        status=INDETERMINATE,
        need=TISSUE_GENES,
        listed=lambda _: True,
        title="tissue",
        headline="the tissue is unlike the samples that the model was trained on",
        finding="The tissue is unlike the training samples. It may be normal tissue, be of "
        "another organ or type, hold little tumour, or have been measured or processed in another "
        "way.",
        step="Classify the specimen by another method, such as histology.",
    ),
    # Only saved models of versions 2 and 3 have the genes for this one.
    Check(
        name="class_not_confirmed",
        bit=11,
        question=IDENTITY,
        ways=lambda layout: _low_correlation("confirmation", layout, Limit("called", ">", 0)),
        status=INDETERMINATE,
        need=CONFIRMING_GENES,
        skipped=lambda _: [[Limit("called", "=", 0)]],
        why_skipped="there was no call to confirm",
        title="confirming markers",
        headline="further markers do not confirm the leading class",
        finding="One class leads, but its wider set of markers does not bear it out. The tumour "
        "may be of a type that the model does not know, or lie between its types.",
        step="Classify the sample by another method.",
    ),
    Check(
        name="mixed_sample",
        bit=18,
        question=IDENTITY,
        ways=_mixed,
        status=INDETERMINATE,
        need=CONFIRMING_GENES,
        skipped=_hosts_without_markers,
        why_skipped="the model has no markers that would show another class in this one",
        title="markers of other classes",
        headline=f"markers of both {CLASS} and {OTHER_CLASS} are present",
        finding=f"The sample is most like {CLASS}, but markers of {OTHER_CLASS} are present too. "
        "The specimen may be a mixture, such as a metastasis in its host organ.",
        step="Check the specimen's tumour content on its histology.",
    ),
    Check(
        name="declined_class",
        bit=19,
        question=IDENTITY,
        ways=_declined,
        status=INDETERMINATE,
        title="classes that are never called",
        headline=f"the sample is most like {CLASS}, which this model never calls",
        finding=f"The sample is most like {CLASS}, which the model was trained to recognise and "
        "never to call.",
        step="Check the specimen's tumour content on its histology.",
    ),
)
# These rest on a sample's file or plate, and not on its values. So they have no limits, and no
# export can run them. A sample fails one if it comes with a warning of the same code.
RUN_CHECKS = (
    Check(
        name="failed_control",
        bit=23,
        title="the plate’s control samples",
        headline="a control of its plate failed",
        finding="A control of the sample's plate did not give its known result, so none of the "
        "plate's results can be trusted.",
        step="Find the cause, and repeat the run.",
    ),
    Check(
        name="wrong_units",
        bit=22,
        title="the kind of measurement",
        headline="the file holds another measurement than the model's",
        finding="The file holds another measurement. The model expects {expects}.",
        step="Supply those, or use a model that was trained on this measurement, or bridged to it.",
    ),
    Check(
        name="failed_run_controls",
        bit=16,
        title="the run’s controls",
        headline="the run failed its quality checks",
        finding="The run's own figures on imaging, control probes or assigned reads show that its "
        "counts cannot be trusted.",
        step="Count or measure the sample again.",
    ),
    Check(
        name="no_template_signal",
        bit=17,
        title="no-template wells",
        headline="a no-template well has a signal",
        finding="A well with no template amplified, so the plate may be contaminated.",
        step="Find the source, and repeat the run.",
    ),
)
# This has every reason by its name, in the order in which results list them.
CODES = {
    code.name: code
    for code in sorted((*CHECKS, *RUN_CHECKS, *NEEDS, *VERDICT_CODES), key=lambda code: code.bit)
}


def cause(names: Iterable[str]) -> Code:
    """Choose, among a result's codes, the one that best says why it is no call.

    A class that is never called says most. The other failed checks follow in their order, because
    neither a mixture nor weak evidence means much in a foreign tissue. Missing genes come last,
    because they may have done no harm.
    """
    order = [CODES["declined_class"], *RUN_CHECKS, *CHECKS, *NEEDS, *VERDICT_CODES]
    return min((CODES[name] for name in names), key=order.index)
