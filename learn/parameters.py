"""Training's parameters, declared once for the commands, `train` and the estimators.

A message names one in backticks, as `max_genes` or `transform=log2`. The command line shows that
as its flag.
"""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from generules.learn.written_rules import WrittenRules
from generules.rules.errors import InputError, quoted
from generules.rules.evaluation.transforms import TRANSFORM_CHOICES
from generules.rules.format.schema import MAX_RULE_GENES, Name, Primary, Record, Text


def _texts(names: object) -> list[str]:
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(map(str, names))
    return [] if names is None else [str(names)]


def _genes(genes: object) -> list[str]:
    ids = (gene.strip() for entry in _texts(genes) for gene in re.split("[,;]", entry))
    return list(filter(None, ids))


def as_pairs(pairs: object) -> list[str]:
    if isinstance(pairs, Mapping):
        return [f"{name}={value}" for name, value in pairs.items()]
    return _texts(pairs)


def _panel(genes: object) -> list[str] | None:
    if isinstance(genes, str | PathLike):
        raise InputError("`panel` must be a list of genes, not a file's name.")
    return None if genes is None else _texts(genes)


Texts = Annotated[list[str], BeforeValidator(_texts)]
Genes = Annotated[list[str], BeforeValidator(_genes)]
PerClass = Annotated[list[str], BeforeValidator(as_pairs)]  # Each entry reads "CLASS=VALUE".
Panel = Annotated[list[str] | None, BeforeValidator(_panel)]
Rules = Annotated[
    WrittenRules | None, BeforeValidator(lambda rules: rules and WrittenRules.load(rules))
]
if TYPE_CHECKING:
    TransformChoice = str
else:
    TransformChoice = Literal[*TRANSFORM_CHOICES]


def option(default: object, placeholder: str | None, description: str, **limits: Any) -> Any:
    """Declare a field that is also a flag, with the placeholder and the text of its help."""
    return Field(default, title=placeholder, description=description, **limits)


class Parameters(Record):
    """The fields that have a description are the keywords of `train`, and the commands' flags."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    # The cohort
    label_column: str | None = option(None, "NAME", "Default: 'label', or the only likely one.")
    classes: Texts = option([], "A,B", "Keep only these classes. May be repeated.")
    genes: Any = option(None, "FILE", "A table of the genes' names, descriptions and aliases.")
    panel: Panel = option(None, "FILE", "The only genes that the model may use, one to a line.")
    exclude: Genes = option([], "A,B", "Genes that the model must not read.")
    transform: TransformChoice = option("auto", None, "How values are put into the rules' unit.")
    housekeeping: Genes = option([], "A,B,C", "The genes to normalise by. Default: the file's.")
    portable: bool = option(False, None, "Learn on ranks in each sample, for other laboratories.")
    accept_confounding: bool = option(False, None, "Go on if class cannot be told from batch.")

    # The rules
    include: Genes = option([], "A,B", "Known markers that the rules must have.")
    max_genes: int | None = option(
        None,
        "N",
        f"The most genes in both lines of rules, up to {MAX_RULE_GENES}.",
        ge=1,
        le=MAX_RULE_GENES,
    )
    primary: Primary = option("fuzzy", None, "The rules that make the call.")
    rules: Rules = option(None, "FILE", "Keep the logic of these rules, and fit only the rest.")
    panel_size: int | None = None  # The model may read at most so many genes, for any purpose.

    # The operating point
    sensitivity: PerClass = option(
        [], "CLASS=0.98", "With 0.98, at most 2% of the class is called as another."
    )
    prevalence: PerClass = option([], "CLASS=0.05", "Its share of those who are tested.")
    decline: Texts = option([], "CLASS", "Learn this class, and never call it. May be repeated.")
    # A value of up to 1 is refused, since it may be meant as a share.
    min_tumour_content: float | None = option(
        None, "PERCENT", "Call only samples with this much tumour, in percent.", gt=1, le=100
    )

    # The model's description
    name: Name = option("model", "TEXT", "The model's name. Default: its folder's.")
    intended_use: Text | None = option(None, "TEXT", "Printed on every report.")
    specimen: Text | None = option(None, "TEXT", "Printed on every report.")
    platform: Text | None = option(None, "TEXT", "Printed on every report.")
    class_name: PerClass = option([], "CLASS=TEXT", "A class's full name, for reports.")

    # The run
    no_validate: bool = option(False, None, "Skip validation.json, and its test for a signal.")
    seed: int = option(0, "N", "The same seed gives the same rules.", ge=0, le=2**32 - 1)
    jobs: int = option(-1, "N", "Threads, or -1 for one per core. Results are the same.", le=256)
    scheduler: str | None = option(
        None, "ADDRESS", "Run the validation folds on this Dask cluster."
    )

    @classmethod
    def checked(cls, **keywords: Any) -> Self:
        """A keyword that is None keeps its default."""
        if unknown := sorted(keywords.keys() - OPTIONS.keys()):
            raise TypeError(f"There is no parameter {unknown[0]!r}.")
        if keywords.get("no_validate") and keywords.get("scheduler"):
            raise InputError("`no_validate` runs no folds, so leave out `scheduler`.")
        try:
            return cls(**{name: value for name, value in keywords.items() if value is not None})
        except ValidationError as errors:
            error = errors.errors()[0]
            if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
                raise cause from None
            name, problem = str(error["loc"][0]), error["msg"].removeprefix("Input ")
            unit = " It is in percent." if OPTIONS[name].title == "PERCENT" else ""
            raise InputError(f"`{name}`: {problem}, not {quoted(error['input'])}.{unit}") from None


OPTIONS = {name: field for name, field in Parameters.model_fields.items() if field.description}
