"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from generules.rules.evaluation.transforms import TRANSFORM_CHOICES
from generules.rules.format.schema import MAX_RULE_GENES
from generules.service.readers.source import Options

ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A model folder, or a rules.json alone.")
]
Samples = Annotated[list[Path], Argument(metavar="SAMPLES...", help="Files of samples.")]
Expression = Annotated[
    list[Path], Argument(metavar="EXPRESSION...", help="A matrix, or one file per sample.")
]
OutFile = Annotated[Path, Option("--out", metavar="FILE", help="The file to write.")]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write into.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Labels = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Each sample's class. Not needed if the matrix's file has them."),
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="Default: 'label', or the only other column.")
]
Classes = Annotated[
    list[str] | None, Option(metavar="A,B", help="Keep only these classes. May be repeated.")
]
Genes = Annotated[
    Path | None,
    Option(metavar="FILE", help="A table of the genes' names, descriptions and aliases."),
]
Panel = Annotated[
    Path | None,
    Option(metavar="FILE", help="The only genes that the model may use, one to a line."),
]
MaxGenes = Annotated[
    int | None,
    Option(
        min=1,
        max=MAX_RULE_GENES,
        metavar="N",
        help="The most genes in the fuzzy rules. Default: 12 for two classes, else 12 a class.",
    ),
]
if TYPE_CHECKING:
    _Transforms = str
else:
    _Transforms = Literal[*TRANSFORM_CHOICES]
TransformChoice = Annotated[
    _Transforms, Option(help="The way to the unit that rules are learned in.")
]
Portable = Annotated[
    bool,
    Option("--portable", help="Learn on ranks within each sample, for use in other laboratories."),
]
PrimaryChoice = Annotated[Literal["fuzzy", "trunk"], Option(help="The rules that make the call.")]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same rules.")
]
Jobs = Annotated[
    int,
    Option(
        min=-1, max=256, metavar="N", help="Threads; -1 is one per core. It never changes a result."
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the validation folds on this Dask cluster.")
]


def model_files(path: Path) -> list[Path]:
    """The files that a MODEL argument stands for, so that no output replaces one."""
    return [path, *(path / name for name in ("rules.json", "damc.json", "validation.json"))]


def _reading(
    samples_in: Annotated[
        Literal["rows", "columns"] | None, Option(help="Which way round a table lies.")
    ] = None,
    gene_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of the genes' ids.")
    ] = None,
    value_column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The measurement or column to read. # stands for any number, and * alone for "
            "every numeric column. May be repeated.",
        ),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet.")] = None,
    layer: Annotated[str | None, Option(metavar="NAME", help="An AnnData file's layer.")] = None,
    entrez: Annotated[bool, Option("--entrez", help="Bare numbers are Entrez ids.")] = False,
) -> Options:
    return Options(samples_in, gene_column, value_column or (), sheet, layer, entrez)


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the flags that settle a reader's questions, and pass them on as `reading`."""
    flags, own = signature(_reading).parameters, signature(command)

    @wraps(command)
    def with_flags(**given: Any) -> None:
        reading = _reading(**{name: given.pop(name) for name in flags})
        command(**given, reading=reading)

    parameters = [p for p in own.parameters.values() if p.name != "reading"] + [*flags.values()]
    with_flags.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags
