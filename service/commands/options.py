"""Arguments and options that several commands share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from generules.rules.errors import InputError
from generules.rules.evaluation.transforms import TRANSFORM_CHOICES
from generules.rules.format.schema import MAX_RULE_GENES
from generules.rules.model import PRIVATE, SIGNATURE, Model, evidence_files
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
SignedBy = Annotated[
    Path | None, Option("--key", metavar="FILE", help="Load a model only if this key signed it.")
]
Subjects = Annotated[
    Path | None,
    Option(
        "--subjects",
        metavar="FILE",
        help="A table of each sample's patient, specimen, order and tumour content.",
    ),
]
PatientSystem = Annotated[
    str | None,
    Option(metavar="URI", help="The system of patients' ids. FHIR is then a transaction to file."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

if TYPE_CHECKING:
    _Transforms = str
else:
    _Transforms = Literal[*TRANSFORM_CHOICES]
_Text = Annotated[str | None, Option(metavar="TEXT", help="Printed on every report.")]


@dataclass(frozen=True)
class Learning:
    """The flags of every command that learns from a cohort."""

    labels: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Each sample's class. Not needed if the matrix's file has them."
        ),
    ] = None
    label_column: Annotated[
        str | None, Option(metavar="NAME", help="Default: 'label', or the only other column.")
    ] = None
    classes: Annotated[
        list[str] | None, Option(metavar="A,B", help="Keep only these classes. May be repeated.")
    ] = None
    genes: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table of the genes' names, descriptions and aliases."),
    ] = None
    panel: Annotated[
        Path | None,
        Option(metavar="FILE", help="The only genes that the model may use, one to a line."),
    ] = None
    include: Annotated[
        list[str] | None, Option(metavar="A,B", help="Known markers that the rules must have.")
    ] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="A,B", help="Genes that the model must not read.")
    ] = None
    max_genes: Annotated[
        int | None,
        Option(
            min=1,
            max=MAX_RULE_GENES,
            metavar="N",
            help="The most genes in the fuzzy rules, over both lines.",
        ),
    ] = None
    transform: Annotated[
        _Transforms, Option(help="The way to the unit that rules are learned in.")
    ] = "auto"
    housekeeping: Annotated[
        list[str] | None,
        Option(
            metavar="A,B,C", help="The genes to normalise by. Default: those that the file names."
        ),
    ] = None
    portable: Annotated[
        bool,
        Option(
            "--portable", help="Learn on ranks within each sample, for use in other laboratories."
        ),
    ] = False
    primary: Annotated[Literal["fuzzy", "trunk"], Option(help="The rules that make the call.")] = (
        "fuzzy"
    )
    sensitivity: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS=0.98", help="Let at most the rest of this class be called as another."
        ),
    ] = None
    prevalence: Annotated[
        list[str] | None,
        Option(metavar="CLASS=0.05", help="Its share of those who are tested. May be repeated."),
    ] = None
    rules: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep the logic of these rules, and fit only the rest."),
    ] = None
    decline: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Learn this class, and never call it. May be repeated."),
    ] = None
    min_tumour_content: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Call only samples that are known to have this much."),
    ] = None
    accept_confounding: Annotated[
        bool,
        Option("--accept-confounding", help="Go on even if class cannot be told from batch."),
    ] = False
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same rules.")
    ] = 0
    jobs: Annotated[
        int,
        Option(
            min=-1,
            max=256,
            metavar="N",
            help="Threads; -1 is one per core. It never changes a result.",
        ),
    ] = -1
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the validation folds on this Dask cluster.")
    ] = None


@dataclass(frozen=True)
class Saving:
    """The flags of every command that writes a model."""

    out: OutFolder
    name: Annotated[str | None, Option(metavar="TEXT", help="Default: the folder's name.")] = None
    intended_use: _Text = None
    specimen: _Text = None
    platform: _Text = None
    class_name: Annotated[
        list[str] | None,
        Option(metavar="CLASS=TEXT", help="A class's full name, for reports. May be repeated."),
    ] = None
    no_validate: Annotated[
        bool, Option("--no-validate", help="Skip validation.json, and its test for a signal.")
    ] = False
    replace: Annotated[
        bool, Option("--replace", help="Replace a model that is signed, edited or has evidence.")
    ] = False


def model_files(path: Path) -> list[Path]:
    """The files that a MODEL argument stands for, so that no output replaces one."""
    names = "rules.json", SIGNATURE, *PRIVATE, "validation.json"
    return [path, Path(f"{path}.sig"), *(path / name for name in names), *evidence_files(path)]


def load_model(path: Path, key: Path | None) -> Model:
    if key is None:
        return Model.load(path)
    from generules.service.signatures import signed_model  # slow to import

    return signed_model(path, key)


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


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Offer a group of flags for each of the parameters `learning`, `saving` and `reading`."""
    own = signature(command).parameters
    makers: dict[str, Callable[..., object]] = {
        "saving": Saving,
        "learning": Learning,
        "reading": _reading,
    }
    groups = {name: signature(make).parameters for name, make in makers.items() if name in own}

    @wraps(command)
    def grouped(**given: Any) -> None:
        for name, flags in groups.items():
            given[name] = makers[name](**{flag: given.pop(flag) for flag in flags})
        command(**given)

    flat = [p for p in own.values() if p.name not in groups]
    flat += [p.replace(kind=p.KEYWORD_ONLY) for flags in groups.values() for p in flags.values()]
    grouped.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    grouped.__annotations__ = {p.name: p.annotation for p in flat}
    return grouped


def refuse_flags(context: Context, names: Sequence[str], because: str) -> None:
    if flags := given_flags(context, names):
        raise InputError(f"{because}, so leave out {flags}.")


def given_flags(context: Context, names: Sequence[str]) -> str:
    """List those of some options that do not have their default."""
    own = context.params
    changed = {
        p.name for p in context.command.params if own[str(p.name)] not in (p.default, (), [])
    }
    return ", ".join(f"--{name.replace('_', '-')}" for name in names if name in changed)
