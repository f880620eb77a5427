"""A report as an HL7 v2.5.1 ORU^R01 message."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from generules.service.ehr.concepts import GENETIC_REPORT
from generules.service.reports.sample import SampleReport, check_can_be_filed
from generules.service.subjects import Subject, name_parts, one_line

Field = str | None | Sequence[str]  # a text, or its components

_ESCAPES = {ord(mark): f"\\{letter}\\" for mark, letter in zip("\\|^~&", "EFSRT", strict=True)}
_UNNAMED = [*[""] * 6, "U"]  # a name of an unspecified type. "" would erase the one on record.
MAX_STRING = 190  # characters in a name or an id; the type ST allows 199


def message(report: SampleReport) -> str:
    """Each sample has its own, or one without a patient would fall to the patient before it."""
    check_can_be_filed([report])
    result, subject = report.result, report.subject or Subject()
    issued, collected = _moment(report.issued.isoformat()), _moment(subject.collected)
    status, notes = "X" if result.status == "rejected" else "P", [report.conclusion]

    def short(text: str) -> str:
        if len(text) > MAX_STRING:
            notes.append(f"In full: {text}")
        return text if len(text) <= MAX_STRING else f"{text[: MAX_STRING - 3]}..."

    requester = subject.requester and ["", *name_parts(subject.requester)]
    header: dict[int, Field] = {
        3: "generules",
        7: issued,
        9: ["ORU", "R01", "ORU_R01"],
        10: secrets.token_hex(10),
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    segments = [_segment("MSH|^~\\&", header, first=3)]
    if subject.patient_id:
        name = name_parts(subject.patient_name) if subject.patient_name else _UNNAMED
        born, sex = _moment(subject.birth_date), subject.sex and subject.sex[0].upper()
        patient = {1: "1", 3: subject.patient_id, 5: name, 7: born, 8: sex}
        segments.append(_segment("PID", patient))
    elif any(subject.patient):  # PID needs an id.
        notes.append(f"The patient, who has no id: {', '.join(filter(None, subject.patient))}.")
    if not collected:
        notes.append("The time of collection is not known, so OBR-7 has that of this report.")
    order: dict[int, Field] = {2: subject.order_id, 3: report.identifier}
    test: dict[int, Field] = {
        1: "1",
        4: [*GENETIC_REPORT, "LN"],
        7: collected or issued,
        16: requester,
    }
    segments += [
        _segment("ORC", {1: "RE", **order, 12: requester}),
        _segment("OBR", {**test, **order, 22: issued, 24: "LAB", 25: status}),
    ]
    details = []
    for k, (kind, code, title, value) in enumerate(_observations(report), start=1):
        what = [code, short(title), "99GR"]
        fields = {1: str(k), 2: kind, 3: what, 4: str(k), 5: value, 14: collected}
        details.append(_segment("OBX", fields | {11: "P" if value or status == "P" else "X"}))
    material = ["", short(report.model.rules.file.about.specimen or "Not stated")]
    specimen = [subject.specimen_id or "", short(result.sample)]
    details.append(_segment("SPM", {1: "1", 2: specimen, 4: material, 17: collected}))
    segments += [_segment("NTE", {1: str(k), 2: "L", 3: text}) for k, text in enumerate(notes, 1)]
    return "".join(segment + "\r" for segment in (*segments, *details))


def _observations(report: SampleReport) -> Iterator[tuple[str, str, str, Field]]:
    """Each one's type, code, title and value."""
    result = report.result
    yield (
        "TX",
        "class",
        "Class by gene expression",
        result.call or ("Indeterminate" if result.status == "indeterminate" else None),
    )
    yield "ST", "status", "Status", result.status
    for reason in result.reasons:
        yield "ST", "reason", "Reason", reason.code
    for code in dict.fromkeys(warning.code for warning in result.warnings):
        yield "ST", "warning", "Warning", code
    for name, share in report.probabilities.items():
        yield "NM", "probability", f"Probability of {name}", f"{share:.6f}"
    yield "TX", "model", "Model", report.model.name
    yield "ST", "fingerprint", "SHA-256 of the rule file", result.fingerprint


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
