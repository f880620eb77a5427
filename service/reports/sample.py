"""What one sample's report says. Its page, and each form for the EHR, come from this."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import get_args

import numpy as np

from generules.rules.controls import IS_CONTROL
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.checks import CODES, NEEDS, RUN_CHECKS, cause
from generules.rules.evaluation.codes import Code
from generules.rules.evaluation.samples import RUN_FAILURES
from generules.rules.format.schema import WarningCode
from generules.rules.margins import Margin
from generules.rules.model import Assessment, Model
from generules.rules.result import Reading, Result, Workings, results
from generules.rules.text import wording
from generules.rules.text.reasons import genes_in_words
from generules.rules.text.wording import listed, origin_and_operating_point
from generules.service.reports.evidence import Evidence
from generules.service.reports.track_record import track_record
from generules.service.subjects import CONFLICT, Subject

RESEARCH_USE = "For research use only."
_SENTENCE_END = re.compile(r"(?<=\.) ")
_FLAG = re.compile(r"(^|\s)--[a-z]|`[a-z_]+`")

METHODS = {"fuzzy": "the fuzzy rules", "trunk": "the trunk", "damc": "DAMC-MC"}

Backed = Mapping[str, list[str]]  # the classes, by method; the one that makes the call is first

MOST_DISPUTED = 2  # There are two cross-checks, and more tables would not fit the second page.


def for_clinicians(text: str) -> str:
    """Leave out the sentences that tell an operator which flag to give, but for the first."""
    first, *rest = _SENTENCE_END.split(text)
    return " ".join([first, *(sentence for sentence in rest if not _FLAG.search(sentence))])


@dataclass(frozen=True)
class SampleReport:
    model: Model
    result: Result
    workings: Workings
    issued: datetime
    subject: Subject
    block: str = ""  # It tells the sample from others of the same specimen in its run.

    @property
    def is_blank(self) -> bool:
        return len(np.unique(self.workings.raw)) == 1

    @cached_property
    def digest(self) -> str:
        """A short hash of what was measured. Blank wells are all alike, so theirs has the file."""
        size = self.workings.library_size
        values = np.r_[self.workings.raw, [] if size is None else [size]]
        in_file = RUN_FAILURES - {"failed_control"}  # That one depends on the table of subjects.
        text = "".join(w.message for w in self.result.warnings if w.code in in_file)
        text += self.file_name if self.is_blank else ""
        return hashlib.sha256(values.tobytes() + text.encode(errors="replace")).hexdigest()[:12]

    @property
    def key(self) -> str:
        """The number by which a receiver replaces a result for one patient, specimen and order.

        A sample's name is no proof of its specimen, since wells repeat on each plate. So without
        both ids, a result shares its number only with another report on the same measurement.
        """
        own = self.subject
        facts = [self.result.fingerprint, own.patient_id, own.specimen_id, own.order_id, self.block]
        if not (own.patient_id and own.specimen_id):
            facts += [self.result.sample, own.collected, self.digest]
            facts += [] if own.patient_id else [*own.patient, self.file_name]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]  # HL7's OBR-3 holds 22.

    @property
    def ranked(self) -> list[str]:
        return self.workings.ranked

    @property
    def file_name(self) -> str:
        return self.workings.origin.short if self.workings.origin else ""

    @property
    def table_name(self) -> str:
        """Of the table of subjects, if there was one."""
        return self.workings.origin.subjects if self.workings.origin else ""

    @property
    def how_read(self) -> str:
        """Without what was left out of the file, which may be other patients' samples."""
        summary = self.workings.origin.summary if self.workings.origin else ""
        return re.sub("; left out: .*", ".", summary, flags=re.DOTALL)

    @property
    def title(self) -> str:
        """Without the patient, because a browser keeps titles in its history."""
        return f"Sample {self.result.sample} · model {model_title(self.model)}"

    @property
    def whose(self) -> str:
        """What each printed page says of itself."""
        entries = (f"{label.lower()} {text}" for label, text in self.subject.entries.items())
        return " · ".join([self.title, *entries])

    @property
    def can_be_filed(self) -> bool:
        """False for a control, and for an id with two identities, since an EHR would pick one."""
        return {CONFLICT, IS_CONTROL}.isdisjoint(self.result.warnings)

    def warnings(self, *codes: str) -> list[str]:
        return [
            for_clinicians(warning.message)
            for warning in self.result.warnings
            if warning.code in codes
        ]

    @property
    def first_page_warnings(self) -> list[str]:
        """The other warnings have places of their own on the page."""
        elsewhere = {"gene_matching", "disputed_call", "controls"}
        return self.warnings(*{*get_args(WarningCode)} - elsewhere)

    @property
    def has_leader(self) -> bool:
        """False if the trunk decides, and has claimed the sample for no class."""
        return self.model.rules.file.decision.primary == "fuzzy" or bool(self.result.trunk)

    @cached_property
    def evidence(self) -> Evidence:
        assert self.result.explanation is not None
        return Evidence.of(self.result.explanation, self.workings, self.model.rules.file)

    @cached_property
    def disputed_evidence(self) -> list[Evidence]:
        """The call against each class that disputes it, but for the runner-up in `evidence`."""
        file, workings = self.model.rules.file, self.workings
        if not self.result.call or file.decision.primary != "fuzzy":
            return []
        rivals = [name for name in workings.disputing[:MOST_DISPUTED] if name != self.ranked[1]]
        return [Evidence.of(workings.explanation(name), workings, file) for name in rivals]

    @property
    def probabilities(self) -> dict[str, float]:
        """None are shown without a call, since they could be taken for one."""
        return self.result.probabilities or {} if self.result.call else {}

    @property
    def answers(self) -> dict[str, str]:
        """Each method's answer under its name, for the laboratory. A no-call shows none."""
        backed = self.workings.backed if self.result.call else {}
        return {METHODS[key]: listed(names, "or") or "no answer" for key, names in backed.items()}

    @property
    def cross_check(self) -> str:
        call, file = self.result.call, self.model.rules.file
        return cross_check_in_words(self.workings.backed, call, file.title) if call else ""

    @property
    def suitable(self) -> bool:
        """Whether its checks ran, and passed. Otherwise its probabilities may mean nothing."""
        unchecked = any(CODES[reason.code] in NEEDS for reason in self.result.reasons)
        return not unchecked and "failed" not in self.result.checks.values()

    @property
    def library(self) -> str:
        """For counts: the reads that the sample has, and those that it needs."""
        size, settings = self.workings.library_size, self.model.rules.file.input
        if settings.profile_genes is None:
            return ""
        has = "is of unknown size" if size is None else f"has {math.floor(min(size, 1e30)):,} reads"
        return f"The library {has}, and the model needs at least {settings.fewest_reads:,.0f}."

    @cached_property
    def cause(self) -> Code | None:
        """The one reason that the first page gives. On a call, it is a note on missing genes."""
        return cause(r.code for r in self.result.reasons) if self.result.reasons else None

    @property
    def headline(self) -> str:
        result = self.result
        if result.call is not None and result.probability is not None:
            name = self.model.rules.file.title(result.call)
            chance = wording.leading_percent(result.probability).replace(">", "over ")
            return f"The expression profile is that of {name}, with a probability of {chance}."
        assert self.cause is not None
        return f"No call, because {self.workings.words(self.cause).headline}."

    @property
    def assumption(self) -> str:
        """Normal tissue can pass the checks, so somebody must have seen tumour in the specimen."""
        if not self.result.call or self.subject.control or self.subject.tumour_content is not None:
            return ""
        return "This call assumes a specimen that was confirmed to hold tumour."

    @property
    def remaining(self) -> str:
        """The classes that remain where none is called."""
        if not (names := self.result.candidates):
            return ""
        either = wording.listed(list(map(self.model.rules.file.title, names)), "or")
        return f"If it is of one of the model’s classes, it is probably {either}."

    def finding(self, code: Code) -> str:
        """Say what one of its reasons found, and in which genes."""
        genes = genes_in_words([reading.title for reading in self.workings.blamed(code)])
        return self.workings.words(code).finding + genes

    @property
    def next_step(self) -> str:
        return for_clinicians(self.workings.words(self.cause).step) if self.cause else ""

    @property
    def further_findings(self) -> list[str]:
        """What its other reasons found. They are for the laboratory."""
        codes = (CODES[reason.code] for reason in self.result.reasons)
        return [self.finding(code) for code in codes if code is not self.cause]

    @cached_property
    def margin(self) -> Margin | None:
        return self.workings.margin(self.cause) if self.cause and not self.result.call else None

    @property
    def out_of_range(self) -> list[Reading]:
        """The genes whose values lie behind a rejection, with those that it blames first."""
        if self.result.status != "rejected" or not self.cause or self.cause in RUN_CHECKS:
            return []
        blamed = [gene for gene in self.workings.blamed(self.cause) if not gene.missing]
        return blamed or self.workings.unusual

    @property
    def track_record(self) -> str:
        return track_record(self.model, self.result)

    @property
    def conclusion(self) -> str:
        """The first page in a paragraph, for a message or a card."""
        status, reason = self.result.status, self.subject.correction
        sentences = [f"Corrected result: {reason.rstrip('.')}."] if reason else []
        sentences += [] if status == "called" else [f"{status.capitalize()}."]
        sentences += [self.headline, self.remaining, self.assumption]
        sentences += [for_clinicians(warning.message) for warning in self.result.warnings]
        if self.cause:
            sentences += [self.finding(self.cause), self.next_step, *self.further_findings]
        if self.result.call:
            file = self.model.rules.file
            if file.decision.primary == "fuzzy":
                sentences.append(self.evidence.in_words(file))
            sentences += [self.cross_check, self.track_record]
        sentences += [*origin_and_operating_point(self.model.rules.file), RESEARCH_USE]
        return " ".join(filter(None, sentences))


def sample_reports(
    model: Model, assessment: Assessment, subjects: Sequence[Subject] = ()
) -> list[SampleReport]:
    """`assessment` is of samples that were given these subjects' tumour contents and warnings."""
    now, reports, by_key = datetime.now(UTC).replace(microsecond=0), [], defaultdict(list)
    for s, result in enumerate(results(model, assessment, True)):
        subject = subjects[s] if subjects else Subject()
        reports.append(SampleReport(model, result, Workings(model, assessment, s), now, subject))
        if subject.patient_id and subject.specimen_id:
            by_key[reports[s].key].append(s)
    # Two blocks of a specimen may disagree, so each gets a key of its own, and both results stand.
    for blocks in (alike for alike in by_key.values() if len(alike) > 1):
        names = [reports[s].result.sample for s in blocks]
        for s, name in zip(blocks, names, strict=True):
            block = name if names.count(name) == 1 else f"{name} {reports[s].digest}"
            reports[s] = replace(reports[s], block=block)
    return reports


def model_title(model: Model) -> str:
    return f"{model.name} ({model.rules.fingerprint[:8]})"


def check_can_be_filed(reports: Sequence[SampleReport]) -> None:
    results = (report.result for report in reports if not report.subject.control)
    if held := [result.sample for result in results if CONFLICT in result.warnings]:
        raise InputError(
            f"No HL7 or FHIR is written for {listing(held, 200)}, because a patient id comes with "
            "more than one name, birth date or sex. Correct the table of subjects."
        )


def cross_check_in_words(backed: Backed, call: str, title: Callable[[str], str]) -> str:
    """For a clinician, who need not know the methods by name."""
    _, *others = backed.values()

    def view(names: list[str]) -> str:
        if names == [call]:
            return "agrees"
        if not names or call in names:
            return "gives no clear answer"
        return f"points to {listed(list(map(title, names)), 'or')}"

    views = list(map(view, others))
    if len(views) == 1:
        said = f"Another method serves as a cross-check, and {views[0]}."
    else:
        both = f"each {views[0]}" if views[0] == views[1] else "one {}, and one {}".format(*views)
        said = f"Two other methods serve as a cross-check: {both}."
    blind = " Agreement does not rule out another kind of tumour, since all know the same classes."
    return said + blind if "agrees" in views else said
