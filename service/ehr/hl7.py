"""A report as an HL7 v2.5.1 ORU^R01 message."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from generules.rules.errors import InputError, listing
from generules.rules.software import VERSION
from generules.service.ehr.concepts import GENETIC_REPORT
from generules.service.reports.sample import SampleReport, check_can_be_filed
from generules.service.subjects import name_parts, one_line

Field = str | None | Sequence[str]  # a text, or its components

_ESCAPES = {ord(mark): f"\\{letter}\\" for mark, letter in zip("\\|^~&", "EFSRT", strict=True)}
_UNNAMED = [*[""] * 6, "U"]  # a name of an unspecified type. "" would erase the one on record.
MAX_STRING = 190  # characters in a name or an id; the type ST allows 199
MAX_ORDER, MAX_SPECIMEN = 22, 79  # characters in OBR-2, and in the two ids of SPM-2 together


def messages(reports: Sequence[SampleReport]) -> str:
    """One for each sample but the controls."""
    check_can_be_filed(reports)
    return "".join(message(report) for report in reports if report.can_be_filed)


def message(report: SampleReport) -> str:
    """Each sample has its own, or one without a patient would fall to the patient before it."""
    result, subject = report.result, report.subject
    issued, collected = _moment(report.issued.isoformat()), _moment(subject.collected)
    # C corrects a value and D deletes one. P is preliminary, and X could not be obtained.
    valued, empty = ("C", "D") if subject.correction else ("P", "X")
    status = "X" if result.status == "rejected" and not subject.correction else valued
    notes = [report.conclusion]

    def short(text: str) -> str:
        if len(_escaped(text)) <= MAX_STRING:
            return text
        notes.append(f"In full: {text}")
        starts = (f"{text[:n]}..." for n in range(MAX_STRING, 0, -1))
        return next(start for start in starts if len(_escaped(start)) <= MAX_STRING)

    ids, overlong = _ids(report)
    notes += [f"The {what} is too long for its field: {text}" for what, text in overlong.items()]
    requester = subject.requester and ["", *name_parts(short(subject.requester))]
    header: dict[int, Field] = {
        3: "generules",
        7: issued,
        9: ["ORU", "R01", "ORU_R01"],
        10: secrets.token_hex(10),
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    software = {1: "generules", 2: VERSION, 3: "generules", 4: VERSION}
    segments = [_segment("MSH|^~\\&", header, first=3), _segment("SFT", software)]
    if ids["patient id"]:
        name = name_parts(short(subject.patient_name)) if subject.patient_name else _UNNAMED
        born, sex = _moment(subject.birth_date), subject.sex and subject.sex[0].upper()
        patient = {1: "1", 3: subject.patient_id, 5: name, 7: born, 8: sex}
        segments.append(_segment("PID", patient))
    elif any(subject.patient):  # PID needs an id.
        details_given = ", ".join(filter(None, subject.patient))
        notes.append(f"The patient, who has no id in PID: {details_given}.")
    if not collected:
        notes.append("The time of collection is not known, so OBR-7 has that of this report.")
    order: dict[int, Field] = {2: ids["order id"], 3: report.key}
    test: dict[int, Field] = {1: "1", 4: [*GENETIC_REPORT, "LN"], 7: collected or issued}
    segments += [
        _segment("ORC", {1: "RE", **order, 12: requester}),
        _segment("OBR", {**test, **order, 16: requester, 22: issued, 24: "LAB", 25: status}),
    ]
    details = []
    for k, (kind, code, sub_id, title, value) in enumerate(_observations(report), start=1):
        fields = {1: str(k), 2: kind, 3: [code, short(title), "99GR"], 4: str(sub_id), 5: value}
        details.append(_segment("OBX", fields | {11: valued if value else empty, 14: collected}))
    material = ["", short(report.model.rules.file.about.specimen or "Not stated")]
    specimen = [ids["specimen id"], ids["sample name"]]
    details.append(_segment("SPM", {1: "1", 2: specimen, 4: material, 17: collected}))
    segments += [_segment("NTE", {1: str(k), 2: "L", 3: text}) for k, text in enumerate(notes, 1)]
    return "".join(segment + "\r" for segment in (*segments, *details))


def _ids(report: SampleReport) -> tuple[dict[str, str], dict[str, str]]:
    """What each id's field is to hold, and the ids that are too long for theirs.

    Those are left out, because a receiver may cut one short, and then match another's.
    """
    subject = report.subject
    beside = len(_escaped(subject.specimen_id or ""))
    limits = {
        "patient id": (subject.patient_id or "", MAX_STRING),
        "order id": (subject.order_id or "", MAX_ORDER),
        "specimen id": (subject.specimen_id or "", MAX_SPECIMEN),
        "sample name": (report.result.sample, MAX_SPECIMEN - beside),
    }
    overlong = {what: text for what, (text, most) in limits.items() if len(_escaped(text)) > most}
    return {what: "" if what in overlong else text for what, (text, _) in limits.items()}, overlong


def check_ids_fit(reports: Sequence[SampleReport]) -> None:
    filed = (report for report in reports if report.can_be_filed)
    overlong = {report.result.sample: found for report in filed if (found := _ids(report)[1])}
    if kinds := sorted({what for found in overlong.values() for what in found}):
        raise InputError(
            f"The {' or '.join(kinds)} of {listing(overlong, 200)} is too long for its field in "
            "HL7, so the message has it only in a note, and the receiver cannot match by it."
        )


def _observations(report: SampleReport) -> Iterator[tuple[str, str, int, str, Field]]:
    """Each one's type, code, sub-id, title and value.

    A receiver replaces segments by their code and sub-id. Every result of a model has the same
    ones, with or without a value, so that none is left over from an earlier result.
    """
    result, shares = report.result, report.probabilities
    answer = result.call or ("Indeterminate" if result.status == "indeterminate" else None)
    yield "TX", "class", 1, "Class by gene expression", answer
    yield "ST", "status", 1, "Status", result.status
    for kind, found in (("reason", result.reasons), ("warning", result.warnings)):
        for code in dict.fromkeys(each.code for each in found) or ["none"]:
            yield "ST", kind, 1, kind.capitalize(), code
    for c, name in enumerate(report.model.rules.classes, start=1):
        share = f"{shares[name]:.6f}" if shares else None
        yield "NM", "probability", c, f"Probability of {name}", share
    yield "TX", "model", 1, "Model", report.model.name
    yield "ST", "fingerprint", 1, "SHA-256 of the rule file", result.fingerprint


def _segment(name: str, fields: Mapping[int, Field], first: int = 1) -> str:
    written = [name]
    for number in range(first, max(fields) + 1):
        field = fields.get(number) or ""
        parts = [field] if isinstance(field, str) else field
        written.append("^".join(_escaped(part) for part in parts))
    return "|".join(written).rstrip("|")


def _escaped(text: str) -> str:
    """Two quotation marks alone would tell the receiver to erase the field."""
    text = one_line(text).translate(_ESCAPES)
    return "\\X2222\\" if text == '""' else text


def _moment(iso: str | None) -> str | None:
    pattern = "%Y%m%d%H%M%S%z" if iso and "T" in iso else "%Y%m%d"
    return iso and datetime.fromisoformat(iso).strftime(pattern)
