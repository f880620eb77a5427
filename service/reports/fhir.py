"""Reports as a FHIR R4 Bundle. Concepts are plain text, because no standard code fits them."""

import math
import uuid
from collections.abc import Sequence
from typing import Any

from generules.rules.describing.purpose import origin_and_aim
from generules.service.reports.sample import SampleReport

Resource = dict[str, Any]

_ABSENT = {
    "coding": [
        {"system": "http://terminology.hl7.org/CodeSystem/data-absent-reason", "code": "unknown"}
    ]
}
RESEARCH_USE = "For research use only."


def bundle(reports: Sequence[SampleReport]) -> Resource:
    """One DiagnosticReport for each sample, with its Specimen and Observations, and the Device."""
    entries: list[Resource] = []
    rules = reports[0].model.rules
    device = _add(
        entries,
        "Device",
        identifier=[{"type": {"text": "SHA-256 of the rule file"}, "value": rules.fingerprint}],
        deviceName=[{"name": _text(rules.file.about.name), "type": "model-name"}],
        note=[{"text": _text(f"{RESEARCH_USE} {rules.file.about.intended_use or ''}")}],
    )
    for report in reports:
        _add_report(entries, report, device)
    issued = reports[0].issued.isoformat()
    return {"resourceType": "Bundle", "type": "collection", "timestamp": issued, "entry": entries}


def _add_report(entries: list[Resource], report: SampleReport, device: Resource) -> None:
    result, file = report.result, report.model.rules.file
    kind = {"type": _concept(file.about.specimen)} if file.about.specimen else {}
    specimen = _add(entries, "Specimen", identifier=[{"value": _text(result.sample)}], **kind)

    def observe(what: str, **content: Any) -> Resource:
        return _add(
            entries,
            "Observation",
            status="preliminary",
            code=_concept(what),
            specimen=specimen,
            device=device,
            **content,
        )

    outcome = (
        {"valueCodeableConcept": _concept(result.call)}
        if result.call
        else {"dataAbsentReason": _ABSENT}
    )
    parts = [("Status", result.status), *(("Reason", reason.code) for reason in result.reasons)]
    parts += [(f"Answer of {method}", answer) for method, answer in report.opinions.answers.items()]
    components = [{"code": _concept(name), "valueString": _text(value)} for name, value in parts]
    observations = [observe("Class by gene expression", component=components, **outcome)]
    observations += [
        observe(f"Probability of {name}", valueQuantity={"value": share})
        for name, share in (result.probabilities or {}).items()
    ]
    observations += [
        observe(
            f"Expression of {reading.gene.label}",
            **(
                {"valueQuantity": {"value": reading.value, "unit": file.input.unit}}
                if math.isfinite(reading.value)
                else {"dataAbsentReason": _ABSENT}
            ),
        )
        for g, reading in enumerate(report.readings.values())
        if g in report.model.rules.engine.checks.deciding
    ]
    sentences = [*report.first_page_warnings, report.headline, report.remaining, *report.details]
    if report.suitable:
        sentences.append(report.opinions.by_method)
    if result.call:
        sentences.append(report.track_record)
    sentences += origin_and_aim(file)
    _add(
        entries,
        "DiagnosticReport",
        status="preliminary",
        code=_concept(f"Gene-expression classification by {file.about.name}"),
        issued=report.issued.isoformat(),
        specimen=[specimen],
        result=observations,
        conclusion=_text(" ".join([*sentences, RESEARCH_USE])),
    )


def _add(entries: list[Resource], kind: str, /, **content: Any) -> Resource:
    """Append a resource, and return a reference to it."""
    key = uuid.uuid4()
    entries.append(
        {"fullUrl": key.urn, "resource": {"resourceType": kind, "id": str(key), **content}}
    )
    return {"reference": key.urn}


def _concept(text: str) -> Resource:
    return {"text": _text(text)}


def _text(text: str) -> str:
    """FHIR allows neither control characters nor an empty string."""
    return " ".join("".join(c if c >= " " else " " for c in text).split()) or "unnamed"
