"""A sample's values as one Observation, and back. Being one, it cannot mix with another's."""

import math
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Self
from urllib.parse import quote, unquote

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from generules.rules.errors import InputError
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.migration import migrated_component_code
from generules.rules.format.schema import ResultWarning
from generules.rules.ruleset import RuleSet
from generules.rules.text.warnings import OF_MEASUREMENTS
from generules.service.ehr.concepts import (
    OWN,
    Resource,
    concept,
    known,
    own_concept,
    quantity,
    string,
)
from generules.service.reports.sample import SampleReport
from generules.service.subjects import MAX_LENGTH, Subject

CODE = "expression"
_CONTENT, _CORRECTION = "tumour-content", "correction"
MAX_COMPONENTS = 20_000  # far above the largest model's genes


def measurement(report: SampleReport) -> Resource:
    """The content of an Observation from which the result can be computed again."""
    rules, subject = report.model.rules, report.subject
    unit = getattr(rules.engine.transform, "raw_name", "as measured")
    components = []
    for gene, value in zip(report.model.measured_genes, report.workings.measured, strict=True):
        label = rules.gene_by_id[gene].label if gene in rules.gene_by_id else gene
        code = gene if string(gene) == gene and "%" not in gene else quote(gene)
        components.append(quantity(concept(label, f"{OWN}gene", code), value, unit))
    if (size := report.workings.library_size) is not None:
        components.append(quantity(own_concept("Library size", "library-size"), size, "reads"))
    if (content := subject.tumour_content) is not None:
        components.append(quantity(own_concept("Tumour content", _CONTENT), content, "%"))
    kept = (warning for warning in report.result.warnings if warning.code in OF_MEASUREMENTS)
    components += [_text("Warning", warning.code, warning.message) for warning in kept]
    if subject.correction:
        components.append(_text("Reason for correction", _CORRECTION, subject.correction))
    name = rules.file.input.transform
    method = concept(f"Values for the transform {name}", f"{OWN}transform", name)
    if measured := rules.file.input.measurement:
        method["coding"].append({"system": f"{OWN}measurement", "code": measured})
    return {
        "code": own_concept("Gene expression, as measured", CODE),
        "method": method,
        "component": components,
    }


def specimen_label(report: SampleReport) -> Resource:
    """What a reference says of the specimen, since a card's prefetch has no Specimen."""
    sample, specimen = report.result.sample, report.subject.specimen_id
    display = f"{specimen} ({report.block})" if report.block else specimen or sample
    return known(display=string(display), identifier=known(value=specimen))


def _text(title: str, code: str, text: str) -> Resource:
    return {"code": own_concept(title, code), "valueString": string(text)}


class Element(BaseModel):
    """A server adds elements of its own, and they are passed over."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Coding(Element):
    system: str = ""
    code: str = ""


class Concept(Element):
    coding: list[Coding] = []

    def under(self, system: str) -> str:
        return next((c.code for c in self.coding if c.system == OWN + system), "")


class Quantity(Element):
    value: float | None = None
    comparator: str | None = None


class Component(Element):
    code: Concept
    valueQuantity: Quantity = Quantity()
    valueString: Annotated[str, Field(max_length=5000)] = ""

    @property
    def number(self) -> float:
        value, bound = self.valueQuantity.value, self.valueQuantity.comparator
        return math.nan if value is None or bound else value


class Identifier(Element):
    value: str = ""


class Reference(Element):
    identifier: Identifier = Identifier()
    reference: str = ""
    display: str = ""


class Measured(Element):
    """Any Observation of a search's result. Only those for which `suits` holds are of use."""

    status: str = ""
    code: Concept = Concept()
    method: Concept = Concept()
    subject: Reference = Reference()
    specimen: Reference = Reference()
    basedOn: list[Reference] = []
    effectiveDateTime: str = ""
    issued: str = ""
    component: Annotated[list[Component], Field(max_length=MAX_COMPONENTS)] = []

    def suits(self, rules: RuleSet, patient: str) -> bool:
        """Whether it is this patient's, still stands, and has the kind of values that is needed."""
        *_, kind, key = ["", *self.subject.reference.partition("/_history")[0].split("/")]
        made_for, wanted = self.method.under("transform"), rules.file.input.transform
        held, expected = self.method.under("measurement"), rules.file.input.expected_measurement
        return (
            self.code.under("observation") == CODE
            and self.status not in ("entered-in-error", "cancelled")
            and (kind != "Patient" or key == patient.removeprefix("Patient/"))
            and (made_for == wanted or (wanted == "rank" and made_for != "delta-ct"))
            and (held == expected if held and expected else held != "Ct")
        )

    def replaces(self, other: Self) -> bool:
        """Whether it is a later result for the same specimen and order.

        A server keeps both if they were filed for two models, or one by an earlier release.
        """
        orders = [[order.identifier for order in own.basedOn] for own in (self, other)]
        return (
            bool(self.specimen.identifier.value)  # Without an id, its label may be a well's name.
            and self.specimen.display == other.specimen.display
            and orders[0] == orders[1]
            and self.version > other.version
        )

    @cached_property
    def version(self) -> tuple[datetime, bool]:
        """When it was issued. Within one second, a correction is the later."""
        try:
            issued = datetime.fromisoformat(self.issued).astimezone(UTC)
        except (ValueError, OverflowError):
            issued = datetime.min.replace(tzinfo=UTC)
        return issued, self.status == "corrected"

    @property
    def day(self) -> str:
        """Of collection, or else of the report."""
        return (self.effectiveDateTime or self.issued)[:10]

    @property
    def subject_details(self) -> Subject:
        parts = {part.code.under("observation"): part for part in self.component}
        content = parts[_CONTENT].number if _CONTENT in parts else math.nan
        reason = parts[_CORRECTION].valueString[:MAX_LENGTH] if _CORRECTION in parts else None
        return Subject(tumour_content=content if 0 <= content <= 100 else None, correction=reason)

    def profiles(self) -> Profiles:
        values: dict[str, float] = {}
        size, warnings = math.nan, []
        for part in self.component:
            gene = unquote(part.code.under("gene"))
            what: Any = migrated_component_code(part.code.under("observation"))
            if gene in values:
                raise InputError("An Observation has two values for one gene.")
            if gene:
                values[gene] = part.number
            elif what == "library-size":
                size = part.number
            elif what in OF_MEASUREMENTS:
                warnings.append(ResultWarning(code=what, message=part.valueString))
        name, row = self.specimen.display or "unnamed", np.array([[*values.values()]], float)
        return Profiles([name], list(values), row, np.array([size]), warnings={0: warnings})
