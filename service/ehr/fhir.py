"""Reports as a FHIR R4 Bundle. It claims no profile."""

import math
import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any
from urllib.parse import quote, unquote

from generules.rules.errors import InputError, listing, quoted
from generules.service.ehr.concepts import (
    GENETIC_REPORT,
    HL7,
    OWN,
    Resource,
    absent,
    concept,
    known,
    own_concept,
    string,
)
from generules.service.ehr.identity import result_key
from generules.service.ehr.measurement import measurement
from generules.service.reports.sample import RESEARCH_USE, SampleReport, check_can_be_filed
from generules.service.subjects import Subject, name_parts

_GENETICS = concept("Genetics", f"{HL7}v2-0074", "GE", "Genetics")
_LABORATORY = concept("Laboratory", f"{HL7}observation-category", "laboratory", "Laboratory")
_UNSURE = concept("Indeterminate", f"{HL7}v3-ObservationInterpretation", "IND", "Indeterminate")


def bundle(reports: Sequence[SampleReport], patient_system: str | None = None) -> Resource:
    """One DiagnosticReport for each sample, with all that it refers to.

    Given the system of the patients' ids, it is a transaction that a server can file.
    """
    check_can_be_filed(reports)
    if patient_system:
        check_patients_are_known(reports)
    entries = _Entries(reports[0], patient_system)
    for report in reports:
        entries.add_report(report)
    return {
        "resourceType": "Bundle",
        "type": "transaction" if patient_system else "collection",
        "timestamp": reports[0].issued.isoformat(),
        "entry": list(entries.by_key.values()),
    }


def check_patient_system(system: str | None) -> None:
    if system is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*:[!-~]+", system):
        raise InputError(f"--patient-system: {quoted(system)} is not a URI, such as urn:oid:1.2.3.")


def check_patients_are_known(reports: Sequence[SampleReport]) -> None:
    if unknown := [r.result.sample for r in reports if not (r.subject and r.subject.patient_id)]:
        raise InputError(
            f"No FHIR transaction is written for {listing(unknown, 200)}, because it is filed by "
            "the patient_id. Add that to the table of subjects."
        )


def patient_system_in(saved: str) -> str | None:
    """The system of the patient's id, if a saved Bundle is a transaction."""
    if not (search := re.search(r'"reference":\s*"Patient\?identifier=([^"]+)"', saved)):
        return None
    characters = re.findall(r"\\?.", unquote(search[1]))
    return "".join(escaped[-1] for escaped in takewhile(lambda c: c != "|", characters))


def _search(system: str, value: str) -> str:
    escaped = (re.sub(r"[\\$,|]", r"\\\g<0>", text) for text in (system, value))
    return f"identifier={quote('|'.join(escaped), safe=':/|')}"


class _Entries:
    def __init__(self, first: SampleReport, patient_system: str | None) -> None:
        self.by_key: dict[str, Resource] = {}
        self._patient_system, rules = patient_system, first.model.rules
        self._device = self._add(
            "Device",
            rules.fingerprint,
            identifier=[{"type": {"text": "SHA-256 of the rule file"}, "value": rules.fingerprint}],
            deviceName=[{"name": string(rules.file.about.name), "type": "model-name"}],
            note=[{"text": string(f"{RESEARCH_USE} {rules.file.about.intended_use or ''}")}],
        )

    def add_report(self, report: SampleReport) -> None:
        result, about = report.result, report.model.rules.file.about
        subject, key = report.subject or Subject(), result_key(report)
        patient, collected = self._patient(subject, key), _date_time(subject.collected)
        specimen = self._add(
            "Specimen",
            key,
            identifier=[{"value": string(result.sample)}],
            accessionIdentifier=known(value=subject.specimen_id),
            type=about.specimen and concept(about.specimen),
            subject=patient,
            collection=known(collectedDateTime=collected),
        ) | {"display": string(subject.specimen_id or result.sample)}
        shared = {
            "status": "preliminary",
            "basedOn": self._order(subject, patient, about.name, key),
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
            key,
            **shared | _standing(report),
            category=[_GENETICS],
            code=_test(about.name),
            specimen=[specimen],
            result=[
                self._add("Observation", f"{key}-{k}", **shared | observed | content)
                for k, content in enumerate(_observations(report), start=1)
            ],
            conclusion=string(report.conclusion),
            conclusionCode=[concept(result.status.capitalize(), f"{OWN}status", result.status)],
        )

    def _patient(self, subject: Subject, key: str) -> Resource | None:
        """In a transaction it is searched for, so the server refuses one that it does not have."""
        if self._patient_system and subject.patient_id:
            return {"reference": f"Patient?{_search(self._patient_system, subject.patient_id)}"}
        if not any(subject.patient):
            return None
        return self._add(
            "Patient",
            repr(subject.patient) if subject.patient_id else key,  # A name alone may be another's.
            identifier=subject.patient_id and [{"value": subject.patient_id}],
            name=subject.patient_name and [_name(subject.patient_name)],
            gender=subject.sex,
            birthDate=subject.birth_date,
        )

    def _order(
        self, subject: Subject, patient: Resource | None, model: str, key: str
    ) -> list[Resource]:
        """A transaction only names it, since the EHR has the order already."""
        named = known(identifier=known(value=subject.order_id))
        if self._patient_system or not (subject.order_id or subject.requester):
            return [{"type": "ServiceRequest"} | named] if named else []
        order = self._add(
            "ServiceRequest",
            key,
            identifier=subject.order_id and [{"value": subject.order_id}],
            status="unknown",
            intent="order",
            code=_test(model),
            subject=patient or {"display": "Not given"},
            requester=known(display=subject.requester),
        )
        return [order | named]

    def _add(self, kind: str, key: str, /, **content: Any) -> Resource:
        """Add a resource once for each lasting key, and return a reference to it."""
        system, resource = f"{OWN}{kind}", {"resourceType": kind, **known(**content)}
        if self._patient_system or kind == "DiagnosticReport":
            resource["identifier"] = [
                *resource.get("identifier", ()),
                {"system": system, "value": key},
            ]
        url = uuid.uuid4()
        entry: Resource = {"fullUrl": url.urn, "resource": resource}
        if self._patient_system:  # If the server has it already, nothing is added or changed.
            entry["request"] = {"method": "POST", "url": kind, "ifNoneExist": _search(system, key)}
        else:
            resource["id"] = str(url)
        return {"reference": self.by_key.setdefault(f"{kind}/{key}", entry)["fullUrl"]}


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
    code = own_concept("Class by gene expression", "class")
    yield {"code": code, "component": components} | outcome | _standing(report)
    for name, share in report.probabilities.items():
        yield {
            "code": own_concept(f"Probability of {name}", "probability"),
            "valueQuantity": {"value": share},
        }
    for gene in rules.deciding_genes:
        reading = report.workings.reading(gene)
        value = {"valueQuantity": {"value": reading.value, "unit": rules.file.input.unit}}
        code = own_concept(f"Expression of {reading.gene.label}", "transformed-expression")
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
    family, *forenames = name_parts(text)
    return {"text": text} | ({"family": family, "given": forenames[0].split()} if forenames else {})


def _date_time(iso: str | None) -> str | None:
    """FHIR takes no time without its zone, and none may be guessed."""
    return iso and (iso if datetime.fromisoformat(iso).tzinfo else iso[:10])
