"""Codes, standard where one fits and otherwise our own, and FHIR's way of writing them."""

import math
from typing import Any

from generules.service.subjects import one_line

Resource = dict[str, Any]

HL7 = "http://terminology.hl7.org/CodeSystem/"
OWN = "urn:generules:"
GENETIC_REPORT = "51969-4", "Genetic analysis report"  # in LOINC


def concept(text: str, system: str = "", code: str = "", display: str = "") -> Resource:
    coding = {"system": system, "code": code} | ({"display": display} if display else {})
    return {"text": string(text)} | ({"coding": [coding]} if system else {})


def own_concept(text: str, code: str) -> Resource:
    """What an Observation, or a component of one, is of."""
    return concept(text, f"{OWN}observation", code)


def absent(code: str = "unknown", text: str = "Unknown") -> Resource:
    return {"dataAbsentReason": concept(text, f"{HL7}data-absent-reason", code)}


def quantity(code: Resource, value: float, unit: str = "") -> Resource:
    """An Observation or a component with a number, or with none if that is missing."""
    number = {"valueQuantity": {"value": float(value)} | known(unit=unit)}
    return {"code": code} | (number if math.isfinite(value) else absent())


def string(text: str) -> str:
    """FHIR allows neither control characters nor an empty string."""
    return one_line(text) or "unnamed"


def known(**content: Any) -> Resource:
    """Nor does it allow null."""
    return {key: value for key, value in content.items() if value}
