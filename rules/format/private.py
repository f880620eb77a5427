"""The files of a model that hold patients' values, without names, and stay in the laboratory.

`damc.json` has DAMC-MC's training rows. `bridging.json` has the samples that a bridged model has
seen, so that validation can leave them out. `patients.json` has digests of the ids of the
patients that a model has seen, for the same purpose.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from generules.rules.format.schema import Count, Name, Number, Positive, Record, Text

Subset = Annotated[list[Count], Field(min_length=1)]


class DamcFile(Record):
    format: Literal["generules-damc"] = "generules-damc"
    format_version: Literal[1] = 1
    training_run: Text
    classes: list[Name] = Field(min_length=2)
    neighbours: Annotated[int, Field(ge=1)]
    genes: list[Name]
    aliases: dict[Name, list[Name]] = {}
    centres: list[Number]
    spreads: list[Positive]
    subsets: list[Subset]
    """Positions in `genes`: one subset for each class, then the one for the whole set."""
    labels: list[Count]
    rows: list[list[Number]]

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        widths = {len(row) for row in (self.centres, self.spreads, *self.rows)}
        if (
            widths != {len(self.genes)}
            or len(self.subsets) != len(self.classes) + 1
            or not self.neighbours <= len(self.labels) == len(self.rows)
            or max(map(max, self.subsets)) >= len(self.genes)
            or max(self.labels) >= len(self.classes)
        ):
            raise ValueError("the sizes of its tables do not agree")
        return self


class SampleRows(Record):
    genes: list[Name]
    aliases: dict[Name, list[Name]] = {}
    rows: list[list[Number]] = Field(min_length=1)
    """One for each sample, in the model's unit. A missing value is the gene's mean."""

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if {len(row) for row in self.rows} != {len(self.genes)}:
            raise ValueError("each row needs one value for each gene")
        return self


class BridgingFile(Record):
    format: Literal["generules-bridging"] = "generules-bridging"
    format_version: Literal[1] = 1
    training_run: Text
    samples: list[SampleRows]
    """The bridging samples, and then those that the parent had seen."""


class PatientDigests(Record):
    """Digests of one cohort's patient ids: of each alone, with its class and with its study."""

    salt: Text = ""
    complete: bool = False
    """True if every sample of the cohort had an id."""
    digests: list[Text] = []


class PatientsFile(Record):
    format: Literal["generules-patients"] = "generules-patients"
    format_version: Literal[4] = 4
    training_run: Text
    cohorts: list[PatientDigests] = Field(min_length=1)
    """The model's own cohort, and then those of its parent."""
