"""CDS Hooks 2.0: what a model's service asks of the chart, and the card that it answers with."""

import re
import uuid
from collections.abc import Sequence

import numpy as np

from generules.rules.describing import wording
from generules.rules.model import Model
from generules.service.chart.concepts import OWN, Resource, string
from generules.service.chart.measurement import CODE, Measured
from generules.service.reports.sample import RESEARCH_USE, SampleReport

HOOK, PREFETCH = "patient-view", "expression"
MAX_FETCHED = 20  # of a patient's measurements, the newest first
MAX_CARDS = 3  # for measurements of one day
MAX_SUMMARY = 139  # characters, by the specification
_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&!]|(?<=:)/|(?<=www)\.|@")


def description(model: Model, key: str) -> Resource:
    query = f"code={OWN}observation|{CODE}&_sort=-date&_count={MAX_FETCHED}"
    use = model.rules.file.about.intended_use or ""
    return {
        "hook": HOOK,
        "id": key,
        "title": string(f"Gene-expression classification by {_titled(model)}"),
        "description": string(f"Classifies the patient's latest specimen. {RESEARCH_USE} {use}"),
        "prefetch": {PREFETCH: "Observation?patient={{context.patientId}}&" + query},
    }


def latest(model: Model, found: Sequence[Measured], patient: str) -> tuple[list[Measured], int]:
    """The last day's measurements that have the rules' genes, and how many others have them."""
    rules, distinct = model.rules, dict[object, Measured]()
    for own in sorted(found, key=lambda own: own.moment, reverse=True):
        if own.suits(rules, patient):
            given = own.profiles()
            match = rules.matcher.match(given.genes)
            if np.isin(rules.engine.checks.deciding, match.positions).any():
                # One that was filed twice counts once, but two blocks of a specimen may disagree.
                key = own.specimen.display, own.effectiveDateTime, given.values.tobytes()
                distinct.setdefault(key, own)
    usable = list(distinct.values())
    shown = [own for own in usable if own.moment[0] == usable[0].moment[0]][:MAX_CARDS]
    return shown, len(usable) - len(shown)


def card(report: SampleReport, measured: Measured, others: int) -> Resource:
    result, file = report.result, report.model.rules.file
    outcome, ending = f"No call ({result.status})", " by gene expression. For research use only."
    if result.call and result.probability:
        ending = f", probability {wording.leading_percent(result.probability)},{ending}"
        outcome = string(file.title(result.call))
    if len(outcome + ending) > MAX_SUMMARY:
        outcome = outcome[: MAX_SUMMARY - len(ending) - 1] + "…"
    day = measured.effectiveDateTime[:10]
    whose = f"Specimen {result.sample}" + f", collected {day}" * bool(day) + "."
    whose += f" Not shown: {wording.counted(others, 'other measurement')}." * bool(others)
    doubtful = not result.call or report.first_page_warnings or report.warnings("disputed_call")
    paragraphs = whose, report.conclusion
    return {
        "uuid": str(uuid.uuid4()),
        "summary": outcome + ending,
        "indicator": "warning" if doubtful else "info",
        "detail": "\n\n".join(_MARKDOWN.sub(r"\\\g<0>", string(text)) for text in paragraphs),
        "source": {"label": string(f"generules, model {_titled(report.model)}")},
    }


def _titled(model: Model) -> str:
    return f"{model.name} ({model.rules.fingerprint[:8]})"
