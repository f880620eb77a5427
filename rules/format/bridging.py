"""`bridging.json`: the samples that a bridged model has seen, so that validation can skip them.

Like damc.json it holds patients' values, without names, and stays in the laboratory.
"""

from typing import Final, Literal, Self

from pydantic import Field, model_validator

from generules.rules.format.schema import Name, Number, Record, Text

BRIDGING_FORMAT: Final = "generules-bridging"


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
    format: Literal["generules-bridging"]
    format_version: Literal[1]
    training_run: Text
    samples: list[SampleRows]
    """The bridging samples, and then those that the parent had seen."""
