"""What one sample's report says. Its page, and each form for the chart, come from this."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from generules.rules.describing import wording
from generules.rules.describing.changes import smallest_change
from generules.rules.describing.explanation import Explanation, TrunkStep, lead_needed, trunk_paths
from generules.rules.describing.purpose import origin_and_aim
from generules.rules.describing.reasons import GENES_FOLLOW, MAX_LISTED, Reason
from generules.rules.evaluation.checks import CODES, cause
from generules.rules.evaluation.codes import WEAK_EVIDENCE
from generules.rules.evaluation.inspection import Outcome
from generules.rules.evaluation.samples import Origin
from generules.rules.model import Assessment, Model
from generules.rules.results import Result, results
from generules.service.reports.gauge import Gauge
from generules.service.reports.opinions import Opinions
from generules.service.reports.readings import Firing, Reading, firings_of, readings_of
from generules.service.reports.track_record import track_record
from generules.service.reports.waterfall import Waterfall
from generules.service.subjects.subject import CLASH, Subject, clashing

RESEARCH_USE = "For research use only."
_SENTENCE_END = re.compile(r"(?<=\.) ")
_FLAG = re.compile(r"(^|\s)--[a-z]")


def for_clinicians(text: str) -> str:
    """Leave out the sentences that tell an operator which option to give, but for the first."""
    first, *rest = _SENTENCE_END.split(text)
    return " ".join([first, *(sentence for sentence in rest if not _FLAG.search(sentence))])


@dataclass(frozen=True)
class SampleReport:
    model: Model
    assessment: Assessment
    position: int
    result: Result
    issued: datetime
    subject: Subject | None = None  # empty if other samples of the batch have one
    clashes: bool = False  # with the subject of another sample of the batch

    @cached_property
    def readings(self) -> dict[str, Reading]:
        return readings_of(self.model.rules, self.assessment.rules, self.position)

    @property
    def firings(self) -> dict[str, list[Firing]]:
        return firings_of(self.model.rules, self.assessment.rules, self.position)

    @property
    def origin(self) -> Origin | None:
        return self.assessment.origins[self.position]

    @property
    def file_name(self) -> str:
        return self.origin.short if self.origin else ""

    @property
    def title(self) -> str:
        """Without the patient, because a browser keeps titles in its history."""
        model = f"{self.model.name} ({self.result.fingerprint[:8]})"
        return f"Sample {self.result.sample} · model {model}"

    @property
    def whose(self) -> str:
        """What each printed page says of itself."""
        entries = self.subject.entries if self.subject else {}
        return " · ".join([self.title, *(f"{k.lower()} {text}" for k, text in entries.items())])

    @property
    def given(self) -> dict[str, float | None]:
        """Every value that the model read, as measured, under the model's own ids."""
        model, found, s = self.model, self.assessment, self.position
        values = dict(zip(model.rules.genes, found.rules.raw[:, s].tolist(), strict=True))
        if model.damc and found.damc_raw is not None:
            own = zip(model.damc.file.genes, found.damc_raw[:, s].tolist(), strict=True)
            values |= {gene: value for gene, value in own if gene not in values}
        return {gene: _known(value) for gene, value in values.items()}

    @property
    def library_size(self) -> float | None:
        sizes = self.assessment.rules.library_size
        return None if sizes is None else _known(float(sizes[self.position]))

    @property
    def notes(self) -> list[str]:
        return self.assessment.rules.notes[self.position]

    @property
    def warnings(self) -> list[str]:
        """Of the model, of the sample's file, of its wells or lane, and of its patient."""
        own = self.origin
        of_file = [w.replace(own.file, self.file_name, 1) for w in own.warnings] if own else []
        of_run = [remark.text for remark in self.assessment.remarks[self.position]]
        return [*self.model.cautions, *of_file, *of_run, *[CLASH] * self.clashes]

    @property
    def first_page_warnings(self) -> list[str]:
        return list(map(for_clinicians, self.warnings))

    @property
    def for_operators(self) -> list[str]:
        """In full, whatever the first page gives in part."""
        texts = [*self.warnings, *(reason.message for reason in self.result.reasons)]
        return [text for text in texts if for_clinicians(text) != text]

    @cached_property
    def ranked(self) -> list[str]:
        """The classes, from the leader down."""
        order = self.assessment.rules.verdict.order(self.position)
        return [self.model.rules.classes[c] for c in order]

    @property
    def points(self) -> dict[str, dict[str, float]]:
        """Each class's, by the kind of rule."""
        verdict, classes = self.assessment.rules.verdict, self.model.rules.classes
        return {
            kind: dict(zip(classes, points[:, self.position].tolist(), strict=True))
            for kind, points in (("fuzzy", verdict.fuzzy.points), ("trunk", verdict.trunk.points))
        }

    @property
    def has_leader(self) -> bool:
        """False if the trunk decides, and has claimed the sample for no class."""
        trunk = self.assessment.rules.verdict.trunk
        return self.model.rules.file.decision.primary == "fuzzy" or trunk.answer[self.position] >= 0

    @cached_property
    def explanation(self) -> Explanation:
        return self.model.explain(self.assessment.rules, self.position)

    @property
    def waterfall(self) -> Waterfall:
        needed = lead_needed(self.model.rules, self.assessment.rules, self.position)
        return Waterfall.of(self.explanation, needed, self.model.rules.gene_by_id)

    def gauge(self, reading: Reading) -> Gauge:
        return Gauge.of(reading.gene, self.ranked, reading.value)

    @cached_property
    def trunk_paths(self) -> list[list[TrunkStep]]:
        return trunk_paths(self.model.rules, self.assessment.rules, self.position)

    @cached_property
    def damc_support(self) -> dict[str, float] | None:
        if self.assessment.damc is None or self.result.damc is None:
            return None
        own = self.assessment.damc.own[self.position].round(1).tolist()
        return dict(zip(self.model.rules.classes, own, strict=True))

    @cached_property
    def opinions(self) -> Opinions:
        if self.result.status == "rejected":
            return Opinions({}, "", called=False)
        return Opinions.of(self.model, self.assessment, self.position, bool(self.result.call))

    @property
    def cross_check(self) -> str:
        file = self.model.rules.file
        return self.opinions.cross_check(self.ranked[0], {c: file.title(c) for c in file.classes})

    @property
    def checks(self) -> list[Outcome]:
        return self.model.rules.engine.outcomes(self.assessment.rules, self.position)

    @property
    def suitable(self) -> bool:
        """Whether it failed no check. Otherwise its probabilities may mean nothing."""
        return "failed" not in self.result.checks.values()

    @property
    def library(self) -> str:
        """For counts: the reads that the sample has, and those that it needs."""
        sizes = self.assessment.rules.library_size
        if sizes is None:
            return ""
        size, needed = sizes[self.position], self.model.rules.file.input.fewest_reads
        has = (
            "is of unknown size"
            if math.isnan(size)
            else f"has {math.floor(min(size, 1e30)):,} reads"
        )
        return f"The library {has}, and the model needs at least {needed:,.0f}."

    @property
    def headline(self) -> str:
        result = self.result
        if result.call is not None and result.probability is not None:
            name = self.model.rules.file.title(result.call)
            chance = wording.leading_percent(result.probability).replace(">", "over ")
            return f"The expression profile is that of {name}, with a probability of {chance}."
        return f"No call, because {cause(reason.code for reason in result.reasons).headline}."

    @property
    def remaining(self) -> str:
        """The classes that remain where none is called."""
        names, shares = self.result.candidates, self.result.probabilities
        if not names or not shares:
            return ""
        either = wording.listed(list(map(self.model.rules.file.title, names)), "or")
        chance = wording.leading_percent(sum(shares[name] for name in names)).replace(">", "over ")
        return f"Of the model’s classes it is {either}, with a probability of {chance} together."

    @property
    def details(self) -> list[str]:
        """The reasons in a clinician's words, but for one that would only repeat the headline."""
        codes = [reason.code for reason in self.result.reasons]
        repeats = not self.result.call and self.model.rules.file.about.signal
        said = WEAK_EVIDENCE.name if repeats and cause(codes) is WEAK_EVIDENCE else None
        return [self._plainly(reason) for reason in self.result.reasons if reason.code != said]

    def _plainly(self, reason: Reason) -> str:
        sizes, needed = self.assessment.rules.library_size, self.model.rules.file.input.fewest_reads
        if sizes is not None and sizes[self.position] < needed:  # It is rejected for that alone.
            return "Check that the total count is right. If it is, sequence the sample again."
        text = for_clinicians(reason.message.partition(GENES_FOLLOW)[0])
        if blames := CODES[reason.code].blames:
            found, rules, own = self.assessment.rules, self.model.rules, [self.position]
            blamed = blames(rules.engine.checks, found.raw[:, own], found.values[:, own])
            labels = [rules.file.genes[g].label for g in np.flatnonzero(blamed)]
            more = [f"{len(labels) - MAX_LISTED} more"] * (len(labels) > MAX_LISTED)
            text += f"{GENES_FOLLOW}{wording.listed([*labels[:MAX_LISTED], *more])}."
        return text

    @property
    def track_record(self) -> str:
        return track_record(self.model, self.result)

    @property
    def conclusion(self) -> str:
        """The first page in a paragraph."""
        status = self.result.status
        sentences = [f"{status.capitalize()}."] * (status != "called")
        sentences += [*self.first_page_warnings, self.headline, self.remaining, *self.details]
        sentences += [self.opinions.by_method] if self.suitable else []
        sentences += [self.track_record] if self.result.call else []
        sentences += ["No patient is named for this sample."] * (self.subject == Subject())
        sentences += [*origin_and_aim(self.model.rules.file), RESEARCH_USE]
        return " ".join(filter(None, sentences))

    @property
    def what_would_change(self) -> str:
        rules, values = self.model.rules, self.assessment.rules.values[:, self.position].copy()
        changes = smallest_change(rules, values)
        effect = "withdraw the call" if self.result.call else "give the lead needed for a call"
        if not changes:
            return f"No change in the measured genes was found that would {effect}."
        values[[rules.genes.index(c.gene.id) for c in changes]] = [c.to for c in changes]
        changed = rules.engine.decide(values[:, None])
        if changed.called[0]:  # The checks would still have their say.
            name = rules.file.full_name(rules.classes[changed.leader[0]])
            effect = f"give {name} the lead needed for a call"
        moves = [
            f"{c.gene.label} at {wording.number(c.to)} instead of "
            f"{wording.measured(self.readings[c.gene.id].value, c.gene)}"
            for c in changes
        ]
        if len(moves) == 1:
            return f"One gene could {effect}: {moves[0]}."
        listed = moves if len(moves) <= 4 else [*moves[:3], f"{len(moves) - 3} more"]
        together = f"These {len(moves)} together would {effect}: {wording.listed(listed)}."
        return f"No single gene could alter the result. {together}"


def sample_reports(
    model: Model, assessment: Assessment, subjects: Sequence[Subject | None] = ()
) -> list[SampleReport]:
    now, whose = datetime.now(UTC).replace(microsecond=0), dict(enumerate(subjects))
    ids = clashing(subjects)
    mixed = {s for s, own in whose.items() if own and own.patient_id in ids}
    return [
        SampleReport(model, assessment, s, result, now, whose.get(s), s in mixed)
        for s, result in enumerate(results(model, assessment))
    ]


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
