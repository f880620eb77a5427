"""The rule file as pydantic models. docs/specification.md gives the arithmetic."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Final, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from generules.rules.arrays import Ints

FORMAT: Final = "generules"
FORMAT_VERSION: Final = 4

# Within these bounds, no step of the arithmetic overflows in any runtime.
LARGEST = 1e15
SMALLEST = 1e-12
MAX_RULE_GENES = 200  # Training allows no more, so that their rules fit the limits below.
HIGHEST_SCALE = 1e3

MAX_NAME = 500  # A name may have this many characters.
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00]*$")]
Text = Annotated[str, Field(max_length=5000)]
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Field(ge=SMALLEST, le=LARGEST)]
Share = Annotated[float, Field(ge=0, le=1)]
Threshold = Annotated[float, Field(gt=0.5, le=1)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Duplicates = Literal["mean", "sum", "max"]
Primary = Literal["fuzzy", "trunk"]
Term = Literal["low", "medium", "high"]
Measurement = Literal[
    "counts", "normalised counts", "CPM", "TPM", "FPKM", "FPKM-UQ", "intensity", "Ct"
]


# A result lists its warnings in this order.
WarningCode = Literal[
    "patient_conflict",
    "control_sample",
    "failed_control",
    "controls",
    "no_signal",
    "confounded",
    "written_rules",
    "edited_rules",
    "stale_validation",
    "unsigned_figures",
    "unusual_run",
    "disputed_call",
    "failed_run_controls",
    "no_template_signal",
    "wrong_units",
    "replicate_wells",
    "file_reading",
    "gene_matching",
    "no_patient",
    "subjects_table",
]


class Unit(NamedTuple):
    """What a transform gives, and what it needs of a rule file."""

    name: str
    settings: tuple[str, ...] = ()  # The rule file's `input` must have these keys.
    needs_reference: bool = False
    measurement: Measurement | None = None  # The transform is made for this measurement.


UNITS = {
    "none": Unit("as measured"),
    "log2": Unit("log2", ("floor",)),
    "log2-cpm": Unit("log2(CPM + 1)", ("profile_genes",), measurement="counts"),
    "rank": Unit("rank, 0 to 100", needs_reference=True),
    "delta-ct": Unit("housekeepers’ mean Ct − Ct", ("lowest", "housekeeping"), True, "Ct"),
    "log2-housekeeping": Unit(
        "log2 of the ratio to the housekeepers", ("lowest", "housekeeping"), True, "counts"
    ),
}


if TYPE_CHECKING:
    TransformName = str
else:
    TransformName = Literal[*UNITS]


class Record(BaseModel):
    """Plain, immutable data. An unknown key is refused, because it is probably a typing error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def updated(self, **changes: object) -> Self:
        """Make a copy with some fields changed. The changes are not checked."""
        return self.model_copy(update=changes)


def _in_order(corners: list[float | None]) -> list[float | None]:
    for start, end in (corners[:2], corners[2:]):
        if (start is None) != (end is None):
            raise ValueError("an open side needs null for both of its corners")
        if start is not None and end is not None and end - start < SMALLEST:
            raise ValueError("the trapezoid is out of order: it needs a < b <= c < d")
    finite = [corner for corner in corners if corner is not None]
    if not finite:
        raise ValueError("a trapezoid needs at least one closed side")
    if any(second < first for first, second in pairwise(finite)):
        raise ValueError("the trapezoid is out of order: it needs a < b <= c < d")
    return corners


Trapezoid = Annotated[
    list[Number | None], Field(min_length=4, max_length=4), AfterValidator(_in_order)
]


class ResultWarning(Record):
    """Something that every reader of a result should know. Its code is stable, for programs."""

    code: WarningCode
    message: str


class Parent(Record):
    """The model that a bridged one was moved from."""

    name: Name
    fingerprint: Text
    bridging_samples: Count
    lost_genes: dict[Name, Text] = {}
    """The genes that did not carry over, each with the cause."""


class Range(Record):
    low: Number
    high: Number

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


class About(Record):
    """Where the model came from and whom it is for. None of it affects a result."""

    name: Name
    intended_use: Text | None = None
    specimen: Text | None = None
    platform: Text | None = None
    class_names: dict[Name, Name] | None = None
    """The full names that pages give the classes."""
    training_samples: dict[Name, Count] = {}
    """The number of training samples in each class."""
    studies: list[Name] | None = None
    """The training studies, if several. Unless portable, the model is for the first's platform."""
    signal: bool = True
    """False if the rules failed on held-out training samples, so that they make no calls."""
    warnings: list[ResultWarning] | None = None
    """What training found that every reader of a result should know."""
    prevalence: dict[Name, Annotated[float, Field(gt=0, lt=1)]] | None = None
    """Each class's share of those tested, which the baseline allows for. By default equal."""
    sensitivity: dict[Name, Share] | None = None
    """The share of a class that is not to be called as another. The thresholds are set for it."""
    usual_scores: dict[Name, dict[Name, Range]] | None = None
    """For each score of the checks and each class, the range of 90% of the training samples."""
    parent: Parent | None = None
    software: Text | None = None
    seed: int | None = None
    training_run: Text | None = None
    """A digest of the cohort and the options. damc.json must carry the same."""
    trained_logic: Text | None = None
    """The fingerprint of all but `about` and `selection`, as trained. It differs after an edit."""
    trained_rules: dict[Name, Name] | None = None
    """For each rule's id, digests of the rule and of what its counts depend on, as trained."""
    trained_settings: list[Annotated[list[Name], Field(min_length=3)]] | None = None
    """For each value of `input`, `decision` and `checks`: its keys, and its digest as trained."""


class LibraryGene(Record):
    """A gene that stands for a share of the training reads, its own or those of genes like it."""

    id: Name
    name: Name | None = None
    per_mille: Annotated[int, Field(ge=1, le=1000)]


class Input(Record):
    """The way from the user's values to the unit that every threshold is written in."""

    transform: TransformName = "none"
    measurement: Measurement | None = None
    """What the training files said that they hold. A file that names another is rejected."""
    floor: Positive | None = None
    """With log2: lower values are raised to this first."""
    profile_genes: Count | None = None
    """With log2-cpm: a sample with this many values may be summed to find its library size."""
    library_genes: Annotated[list[LibraryGene], Field(max_length=1000)] | None = None
    """With log2-cpm: to be summed, a sample also needs values for 900 per mille of these."""
    min_library_size: Annotated[float, Field(ge=1, le=1e7)] | None = None
    """With log2-cpm: a smaller library is rejected, because its counts are mostly chance."""
    lowest: Number | None = None
    """With housekeepers: the value of an undetected gene. Lower values are raised to it."""
    housekeeping: Range | None = None
    """With housekeepers: the range in which their mean Ct, or mean log2 count, must lie."""
    duplicates: Duplicates = "mean"
    """How several values of one gene in one sample are combined, before the transform."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key in type(self).model_fields:
            names = [name for name, unit in UNITS.items() if key in unit.settings]
            if names and (self.transform in names) != (getattr(self, key) is not None):
                raise ValueError(
                    f"{key} goes with the {' or '.join(names)} transform, and with no other"
                )
        return self

    @property
    def fewest_reads(self) -> float:
        return self.min_library_size or 1.0

    @property
    def expected_measurement(self) -> Measurement | None:
        return self.measurement or UNITS[self.transform].measurement

    @property
    def unit(self) -> str:
        return UNITS[self.transform].name


class ClassSummary(Range):
    """One gene's usual range in one class, which holds about 90% of it, and its centre."""

    median: Number
    """The class's centre. From version 3 it is the mean, so that it is no patient's value."""


class Gene(Record):
    """A gene that the model reads. One that no rule names serves only to check the sample."""

    id: Name
    name: Name | None = None
    description: Text | None = None
    aliases: list[Name] = []
    reference: bool | None = None
    """True for a housekeeper, or for a gene that ranks are taken among."""
    profile_only: bool | None = None
    """True for a gene that the checks on ranges and scale pass over."""
    positive: bool | None = None
    """True if a raw value of 0 or less is no measurement, and so is out of range."""
    terms: dict[Term, Trapezoid] = {}
    """Trapezoids [a, b, c, d] in the model's unit. Null corners leave a side open."""
    expected: Range
    """The training range with a margin. A value beyond it is unusual."""
    possible: Range
    """A much wider range. A value beyond it rejects the sample, if a rule names the gene."""
    spread: Positive
    """The typical distance of a training value from its class's centre."""
    by_class: dict[Name, ClassSummary]

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def other_names(self) -> list[str]:
        return [*self.aliases, self.name] if self.name else self.aliases

    @property
    def title(self) -> str:
        """The label with the user's own id beside it, where they differ."""
        return self.id if self.label == self.id else f"{self.name} [{self.id}]"


class Evidence(Record):
    """The training samples that matched a rule, and those of them that it was right about."""

    matched: Count
    correct: Count


class Condition(Record):
    gene: Name
    is_: Term = Field(alias="is")


class FuzzyRule(Record):
    """Gives its class `weight` points, times the lowest membership among its conditions."""

    id: Name
    if_: list[Condition] = Field(alias="if", min_length=1, max_length=8)
    then: Name
    against: Annotated[list[Name], Field(min_length=1)] | None = None
    """For a rule of a second line: the rivals against which it counts, if both classes remain."""
    weight: Annotated[float, Field(ge=1e-6, le=1e6)]
    evidence: Evidence | None = None
    """A rule of a second line is counted among its class and its rivals only."""


class Comparison(Record):
    gene: Name
    is_: Literal["at_most", "at_least"] = Field(alias="is")
    value: Number


class TrunkRule(Record):
    """One branch of a trunk. In each trunk, the first rule that holds is the only one to fire."""

    id: Name
    trunk: Name | None = None
    """The class that this trunk tells from all others. Absent where one trunk does for all."""
    if_: list[Comparison] = Field(alias="if", min_length=1, max_length=1)
    then: Name | None = None
    """The class that gains the weight. If absent, the trunk's own class loses it."""
    weight: Annotated[float, Field(ge=1e-6, le=1e6)]
    evidence: Evidence | None = None


Rule = FuzzyRule | TrunkRule


class Decision(Record):
    """The way from points to probabilities, and to a call."""

    primary: Primary = "fuzzy"
    baseline: dict[Name, Number]
    """Each class's score before any rule fires: minus the points that it needs."""
    min_lead: Positive | None = None
    """A class remains for the second lines if it trails the first line's best score by less."""
    head_starts: dict[Name, dict[Name, Number]] | None = None
    """For a class and a rival: minus the points that the class needs in their second line."""
    call_lead: dict[Name, Positive] | None = None
    """The lead over every other class at which each is called. Without it, probabilities decide."""
    min_points: dict[Name, Number] = {}
    """The fuzzy points below which a class's markers count as off, so that it is not called."""
    scale: Annotated[float, Field(ge=0, le=HIGHEST_SCALE)]
    """The log-odds that a lead of one point is worth."""
    smoothing: Annotated[float, Field(ge=1e-6, le=0.5, alias="doubt")]
    """The share of probability that is spread evenly over the classes."""
    min_probability: Threshold
    """What a call needs without `call_lead`, and what a result's candidates reach together."""
    class_min_probability: dict[Name, Threshold] | None = None
    """For some classes, the probability that a call needs in place of `min_probability`."""

    def threshold(self, name: str) -> float:
        """Return the probability that a call of a class needs, if there is no `call_lead`."""
        return (self.class_min_probability or {}).get(name, self.min_probability)

    def need(self, name: str, rival: str | None = None) -> float:
        """Return the points that a class needs in the first line, or in its second with a rival.

        If a need would be negative, all needs of that line are raised alike, which changes no lead.
        """
        starts, second = self.baseline, self.head_starts or {}
        if rival is not None:
            starts = {a: second.get(a, {}).get(b, 0.0) for a, b in ((name, rival), (rival, name))}
        return round(max(0.0, *starts.values()) - starts[name], 9)


class CentroidCorrelation(Record):
    """How closely a sample must follow a class's centres, over a list of genes."""

    genes: list[Name] = Field(min_length=3, max_length=2000)
    min_correlation: dict[Name, Annotated[float, Field(ge=-1, le=1)]]
    tumour_genes: Annotated[list[Name], Field(min_length=1, max_length=2000)] | None = None
    """Genes that are high in tumours of every class. Too little of them lowers the correlation."""
    tumour_weight: Share = 0.0


class Mixture(Record):
    """The markers of one class that would show it among a sample of another."""

    host: Name
    other: Name
    limits: dict[Name, Number] = Field(min_length=2, max_length=50)
    """For each gene, the value that a pure sample of the host hardly ever passes."""


class Checks(Record):
    """Limits past which a sample is rejected, or gets no call."""

    max_missing: Share
    """The share of the deciding genes that may be missing."""
    max_one_sided: Share
    """The share of measured genes that may lie on one side of their expected ranges."""
    max_unusual: Share
    """The share of measured genes that may lie outside their expected ranges."""
    min_negative: Share = 0.0
    """The share of measured genes that must be negative: log ratios always have some."""
    max_negative: Share = 1.0
    """The share that may be negative before the transform: unlogged ratios have none."""
    max_distance: Positive
    """The mean distance, in spreads, to the nearest class's centres."""
    tissue: CentroidCorrelation | None = None
    """The profile that a sample must share with its nearest class."""
    confirmation: CentroidCorrelation | None = None
    """The markers that must bear out a class before it is called."""
    mixtures: Annotated[list[Mixture], Field(min_length=1, max_length=10_000)] | None = None
    declined: Annotated[list[Name], Field(min_length=1)] | None = None
    """The classes that are never called."""
    min_tumour_content: Annotated[float, Field(gt=0, le=100)] | None = None
    """In percent. A sample under it is rejected, and one without it gets no call."""

    @property
    def correlation_checks(self) -> dict[str, CentroidCorrelation]:
        """The centroid correlations that the model has, by their keys."""
        both = {"tissue": self.tissue, "confirmation": self.confirmation}
        return {key: correlation for key, correlation in both.items() if correlation}


class GeneSelection(Record):
    """What FRF-fs found. It does not affect a result."""

    offered: Count
    """The number of genes that it chose from."""
    screened: Count | None = None
    """The number of those that the screen passed to the filter."""
    importance: dict[Name, Number]
    """Each gene that the filter kept, with its importance in the forest's ranking."""
    ranked: list[Name] | None = None
    """The genes that ranked high enough for some class to be offered to the wrapper."""
    subset: list[Name]
    """The genes of the fuzzy rules, which the wrapper chose."""


class RuleFile(Record):
    """A generules model: everything needed to get from a sample's values to its result."""

    format: Literal["generules"]
    format_version: Literal[1, 2, 3, 4]
    about: About
    classes: list[Name] = Field(min_length=2, max_length=100)
    input: Input
    fuzzy_rules: list[FuzzyRule] = Field(min_length=1, max_length=2000)
    trunk_rules: list[TrunkRule] = Field(max_length=2000)
    decision: Decision
    checks: Checks
    genes: list[Gene] = Field(min_length=1, max_length=2000)
    selection: GeneSelection | None = None

    @property
    def reference_genes(self) -> list[str]:
        return [gene.id for gene in self.genes if gene.reference]

    @property
    def reference_rows(self) -> Ints:
        return self.rows_of(self.reference_genes)

    def rows_of(self, ids: Iterable[str]) -> Ints:
        """Return the positions of some genes in `genes`, which are their rows in every array."""
        row_of = {gene.id: row for row, gene in enumerate(self.genes)}
        return np.array([row_of[gene] for gene in ids], np.int64)

    @property
    def fuzzy_genes(self) -> set[str]:
        return {test.gene for rule in self.fuzzy_rules for test in rule.if_}

    @property
    def trunk_genes(self) -> set[str]:
        return {rule.if_[0].gene for rule in self.trunk_rules}

    def full_name(self, name: str) -> str:
        """Name a class as a clinician knows it."""
        return (self.about.class_names or {}).get(name, name)

    def title(self, name: str) -> str:
        """Give a class's full name with the short one beside it, where they differ."""
        return name if self.full_name(name) == name else f"{self.full_name(name)} ({name})"


def group_trunks(rules: Sequence[TrunkRule]) -> list[list[TrunkRule]]:
    """Split trunk rules into their trunks, keeping the file's order."""
    names = dict.fromkeys(rule.trunk for rule in rules)
    return [[rule for rule in rules if rule.trunk == name] for name in names]
