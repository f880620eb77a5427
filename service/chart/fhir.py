"""Reports as a FHIR R4 Bundle. It claims no profile."""

import math
import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from generules.service.chart.concepts import (
    GENETIC_REPORT,
    HL7,
    OWN,
    Resource,
    absent,
    concept,
    known,
    own,
    string,
)
from generules.service.chart.measurement import measurement
from generules.service.reports.sample import RESEARCH_USE, SampleReport, check_can_be_filed
from generules.service.subjects.subject import Subject, name_parts

_GENETICS = concept("Genetics", f"{HL7}v2-0074", "GE", "Genetics")
_LABORATORY = concept("Laboratory", f"{HL7}observation-category", "laboratory", "Laboratory")
_UNSURE = concept("Indeterminate", f"{HL7}v3-ObservationInterpretation", "IND", "Indeterminate")


def bundle(reports: Sequence[SampleReport]) -> Resource:
    """One DiagnosticReport for each sample, with all that it refers to."""
    check_can_be_filed(reports)
    entries = _Entries(reports[0])
    for report in reports:
        entries.add_report(report)
    issued = reports[0].issued.isoformat()
    return {
        "resourceType": "Bundle",
        "type": "collection",
        "timestamp": issued,
        "entry": entries.all,
    }


class _Entries:
    def __init__(self, first: SampleReport) -> None:
        self.all: list[Resource] = []
        self._patients: dict[tuple[str | None, ...], Resource] = {}
        rules = first.model.rules
        self._device = self._add(
            "Device",
            identifier=[{"type": {"text": "SHA-256 of the rule file"}, "value": rules.fingerprint}],
            deviceName=[{"name": string(rules.file.about.name), "type": "model-name"}],
            note=[{"text": string(f"{RESEARCH_USE} {rules.file.about.intended_use or ''}")}],
        )

    def add_report(self, report: SampleReport) -> None:
        result, about = report.result, report.model.rules.file.about
        subject = report.subject or Subject()
        patient, collected = self._patient(subject), _date_time(subject.collected)
        specimen = self._add(
            "Specimen",
            identifier=[{"value": string(result.sample)}],
            accessionIdentifier=known(value=subject.specimen_id),
            type=about.specimen and concept(about.specimen),
            subject=patient,
            collection=known(collectedDateTime=collected),
        ) | {"display": string(subject.specimen_id or result.sample)}
        shared = {
            "status": "preliminary",
            "basedOn": self._order(subject, patient, about.name),
            "subject": patient,
            "effectiveDateTime": collected,
            "issued": report.issued.isoformat(),
        }
        observed = {
            "category": [_LABORATORY, _GENETICS],
            "specimen": specimen,
            "device": self._device,
        }
        self._add(
            "DiagnosticReport",
            **shared | _standing(report),
            category=[_GENETICS],
            code=_test(about.name),
            specimen=[specimen],
            result=[
                self._add("Observation", **shared | observed | o) for o in _observations(report)
            ],
            conclusion=string(report.conclusion),
            conclusionCode=[concept(result.status.capitalize(), f"{OWN}status", result.status)],
        )

    def _patient(self, subject: Subject) -> Resource | None:
        if not any(subject.patient):
            return None
        key = subject.patient
        if key not in self._patients or not subject.patient_id:  # A name alone may be another's.
            self._patients[key] = self._add(
                "Patient",
                identifier=subject.patient_id and [{"value": subject.patient_id}],
                name=subject.patient_name and [_name(subject.patient_name)],
                gender=subject.sex,
                birthDate=subject.birth_date,
            )
        return self._patients[key]

    def _order(self, subject: Subject, patient: Resource | None, model: str) -> list[Resource]:
        if not (subject.order_id or subject.requester):
            return []
        order = self._add(
            "ServiceRequest",
            identifier=subject.order_id and [{"value": subject.order_id}],
            status="unknown",
            intent="order",
            code=_test(model),
            subject=patient or {"display": "Not given"},
            requester=known(display=subject.requester),
        )
        return [order | known(identifier=known(value=subject.order_id))]

    def _add(self, kind: str, /, **content: Any) -> Resource:
        """Append a resource, and return a reference to it."""
        key = uuid.uuid4()
        resource = {"resourceType": kind, "id": str(key), **known(**content)}
        self.all.append({"fullUrl": key.urn, "resource": resource})
        return {"reference": key.urn}


def _observations(report: SampleReport) -> Iterator[Resource]:
    result, rules = report.result, report.model.rules
    outcome: Resource
    if result.call:
        outcome = {"valueCodeableConcept": concept(result.call)}
    elif result.status == "rejected":
        outcome = absent("not-performed", "The sample was rejected as unsuitable")
    else:
        outcome = absent(text="Indeterminate") | {"interpretation": [_UNSURE]}
    parts = [("Status", result.status), *(("Reason", reason.code) for reason in result.reasons)]
    parts += [("Warning", code) for code in dict.fromkeys(w.code for w in result.warnings)]
    parts += [(f"Answer of {method}", answer) for method, answer in report.answers.items()]
    components = [{"code": concept(name), "valueString": string(value)} for name, value in parts]
    code = own("Class by gene expression", "class")
    yield {"code": code, "component": components} | outcome | _standing(report)
    for name, share in report.probabilities.items():
        yield {
            "code": own(f"Probability of {name}", "probability"),
            "valueQuantity": {"value": share},
        }
    for gene in rules.deciding_genes:
        reading = report.workings.reading(gene)
        value = {"valueQuantity": {"value": reading.value, "unit": rules.file.input.unit}}
        code = own(f"Expression of {reading.gene.label}", "transformed-expression")
        yield {"code": code} | (value if math.isfinite(reading.value) else absent())
    yield measurement(report)


def _standing(report: SampleReport) -> Resource:
    """FHIR calls a test on a rejected specimen cancelled."""
    return {"status": "cancelled"} if report.result.status == "rejected" else {}


def _test(model: str) -> Resource:
    return concept(
        f"Gene-expression classification by {model}", "http://loinc.org", *GENETIC_REPORT
    )


def _name(text: str) -> Resource:
    family, *given = name_parts(text)
    return {"text": text} | ({"family": family, "given": given[0].split()} if given else {})


def _date_time(iso: str | None) -> str | None:
    """FHIR takes no time without its zone, and none may be guessed."""
    return iso and (iso if datetime.fromisoformat(iso).tzinfo else iso[:10])
