"""Reports as a FHIR R4 Bundle. It claims no profile."""

import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

from generules.rules.errors import InputError, listing, quoted
from generules.rules.software import VERSION
from generules.service.ehr.concepts import (
    GENETIC_REPORT,
    HL7,
    OWN,
    Resource,
    absent,
    concept,
    known,
    own_concept,
    quantity,
    string,
)
from generules.service.ehr.measurement import measurement, specimen_label
from generules.service.reports.sample import RESEARCH_USE, SampleReport, check_can_be_filed
from generules.service.subjects import Subject, name_parts

_FILED = f"{OWN}filed"  # the system of the identifier by which a server finds what to replace
_GENETICS = concept("Genetics", f"{HL7}v2-0074", "GE", "Genetics")
_LABORATORY = concept("Laboratory", f"{HL7}observation-category", "laboratory", "Laboratory")
_UNSURE = concept("Indeterminate", f"{HL7}v3-ObservationInterpretation", "IND", "Indeterminate")


def bundle(reports: Sequence[SampleReport], patient_system: str | None = None) -> Resource:
    """One DiagnosticReport for each sample but the controls, with all that it refers to.

    Given the system of the patients' ids, each result is a transaction that a server can file.
    Servers limit a transaction's entries, so several results make a batch of transactions.
    """
    check_can_be_filed(reports)
    filed = [report for report in reports if report.can_be_filed]
    if not patient_system:
        return _Bundle(None, filed).content
    check_patients_are_known(filed)
    transactions = [_Bundle(patient_system, [report]).content for report in filed]
    if len(transactions) == 1:
        return transactions[0]
    entries = [{"resource": own, "request": {"method": "POST", "url": "/"}} for own in transactions]
    return known(resourceType="Bundle", type="batch", entry=entries)


def check_patient_system(system: str | None) -> None:
    if system is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*:[!-~]+", system):
        raise InputError(f"--patient-system: {quoted(system)} is not a URI, such as urn:oid:1.2.3.")


def check_patients_are_known(reports: Sequence[SampleReport]) -> None:
    filed = (report for report in reports if not report.subject.control)
    if unknown := [report.result.sample for report in filed if not report.subject.patient_id]:
        raise InputError(
            f"No FHIR transaction is written for {listing(unknown, 200)}, because it is filed by "
            "the patient_id. Add that to the table of subjects."
        )


def patient_system_in(saved: str) -> str | None:
    """The system of the patient's id, if a saved Bundle is a transaction."""
    search = re.search(r'"reference":\s*"Patient\?identifier=([^"]+)"', saved)
    escaped = search and re.match(r"(\\.|[^|])*", unquote(search[1]))  # up to the first bare |
    return re.sub(r"\\(.)", r"\1", escaped[0]) if escaped else None


def _search(system: str, value: str) -> str:
    escaped = (re.sub(r"[\\$,|]", r"\\\g<0>", text) for text in (system, value))
    return f"identifier={quote('|'.join(escaped), safe=':/|')}"


class _Bundle:
    """A collection or, given the system of the patients' ids, a transaction."""

    def __init__(self, patient_system: str | None, reports: Sequence[SampleReport]) -> None:
        self._patient_system, self._entries = patient_system, dict[str, Resource]()
        for report in reports:
            self._add_report(report)
        self.content = known(
            resourceType="Bundle",
            type="transaction" if patient_system else "collection",
            timestamp=reports and reports[0].issued.isoformat(),
            entry=list(self._entries.values()),
        )

    def _add_report(self, report: SampleReport) -> None:
        result, about = report.result, report.model.rules.file.about
        subject, key = report.subject, report.key
        patient, collected = self._patient(subject, key), _date_time(subject.collected)
        device = self._add(
            "Device",
            f"{result.fingerprint} {VERSION}",
            identifier=[{"type": concept("SHA-256 of the rule file"), "value": result.fingerprint}],
            deviceName=[{"name": string(about.name), "type": "model-name"}],
            version=[{"type": concept("generules"), "value": VERSION}],
            note=[{"text": string(f"{RESEARCH_USE} {about.intended_use or ''}")}],
        )
        specimen = self._add(
            "Specimen",
            key,
            identifier=[{"value": string(result.sample)}],
            accessionIdentifier=known(value=subject.specimen_id),
            type=about.specimen and concept(about.specimen),
            subject=patient,
            collection=known(collectedDateTime=collected),
        ) | specimen_label(report)
        shared = {
            "status": "corrected" if subject.correction else "preliminary",
            "basedOn": self._order(subject, patient, about.name, key),
            "subject": patient,
            "effectiveDateTime": collected,
            "issued": report.issued.isoformat(),
        }
        observed = {"category": [_LABORATORY, _GENETICS], "specimen": specimen, "device": device}
        # FHIR calls a test on a rejected specimen cancelled, but a correction must be seen as one.
        cancelled = result.status == "rejected" and not subject.correction
        standing = {"status": "cancelled"} if cancelled else {}
        answer: Resource = _answer(report) | standing
        numbers = list(_numbers(report))
        if self._patient_system:  # As components, they are replaced together with the answer.
            answer["component"], numbers = answer["component"] + numbers, []
        self._add(
            "DiagnosticReport",
            key,
            identifier=[{"system": f"{OWN}DiagnosticReport", "value": key}],
            **shared | standing,
            category=[_GENETICS],
            code=_test(about.name),
            specimen=[specimen],
            result=[
                self._add("Observation", f"{key}-{k}", **shared | observed | content)
                for k, content in enumerate([answer, *numbers, measurement(report)], start=1)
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
        resource, url = {"resourceType": kind, **known(**content)}, uuid.uuid4()
        entry: Resource = {"fullUrl": url.urn, "resource": resource}
        if self._patient_system:
            # Two hospitals on one server may use the same ids, so their system is part of the key.
            name = uuid.uuid5(uuid.NAMESPACE_URL, f"{self._patient_system} {key}").hex
            resource.setdefault("identifier", []).append({"system": _FILED, "value": name})
            search = _search(_FILED, name)
            entry["request"] = {"method": "PUT", "url": f"{kind}?{search}"}
            if kind == "Device":  # All results share it, so it is made once and never rewritten.
                entry["request"] = {"method": "POST", "url": kind, "ifNoneExist": search}
        else:
            resource["id"] = str(url)
        return {"reference": self._entries.setdefault(f"{kind}/{key}", entry)["fullUrl"]}


def _answer(report: SampleReport) -> Resource:
    result = report.result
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
    return {"code": code, "component": components} | outcome


def _numbers(report: SampleReport) -> Iterator[Resource]:
    """The probabilities, if there is a call, and the values of the rules' genes."""
    rules = report.model.rules
    for name, share in report.probabilities.items():
        yield quantity(own_concept(f"Probability of {name}", "probability"), share)
    for reading in map(report.workings.reading, rules.deciding_genes):
        code = own_concept(f"Expression of {reading.gene.label}", "transformed-expression")
        yield quantity(code, reading.value, rules.file.input.unit)


def _test(model: str) -> Resource:
    title = f"Gene-expression classification by {model}"
    return concept(title, "http://loinc.org", *GENETIC_REPORT)


def _name(text: str) -> Resource:
    family, *forenames = name_parts(text)
    return {"text": text} | ({"family": family, "given": forenames[0].split()} if forenames else {})


def _date_time(iso: str | None) -> str | None:
    """FHIR takes no time without its zone, and none may be guessed."""
    return iso and (iso if datetime.fromisoformat(iso).tzinfo else iso[:10])
