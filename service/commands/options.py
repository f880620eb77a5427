"""Arguments and options that several commands share."""

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from pydantic.fields import FieldInfo
from typer import Argument, Context, Option

from generules.learn.parameters import OPTIONS
from generules.rules.errors import InputError
from generules.rules.model import Model
from generules.service.readers.source import Options
from generules.service.terminal import flag_of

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
        help="A table of the samples' patients, specimens, orders, controls and corrections.",
    ),
]
PatientSystem = Annotated[
    str | None,
    Option(metavar="URI", help="The system of patients' ids. FHIR is then a transaction to file."),
]
AuditLogFile = Annotated[
    Path | None, Option("--audit-log", metavar="FILE", help="Append a JSON line for each result.")
]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Labels = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Each sample's class. Not needed if the matrix's file has them."),
]
Replace = Annotated[
    bool, Option("--replace", help="Replace a model that is signed, edited or has evidence.")
]


def load_model(path: Path, key: Path | None) -> Model:
    if key is None:
        return Model.load(path)
    from generules.service.signatures import signed_model  # slow to import

    return signed_model(path, key)


def with_flags(
    command: Callable[..., None], unused: Collection[str] = (), because: str = ""
) -> Callable[..., None]:
    """Offer a group of flags for each of a command's arguments `parameters` and `reading`.

    The parameters that the command leaves `unused` are not in its help, and giving one is an error.
    Such a command takes a `context`.
    """
    arguments = signature(command).parameters
    groups = {"parameters": OPTIONS, "reading": Options.model_fields}
    groups = {group: fields for group, fields in groups.items() if group in arguments}

    @wraps(command)
    def grouped(**values: Any) -> None:
        if unused:
            refuse_flags(values["context"], unused, because)
        for group, fields in groups.items():
            values[group] = {name: values.pop(name) for name in fields}
        if "reading" in groups:
            values["reading"] = Options(
                **{k: flag for k, flag in values["reading"].items() if flag}
            )
        command(**values)

    flat = [argument for argument in arguments.values() if argument.name not in groups]
    for fields in groups.values():
        flat += [_flag(name, field, hidden=name in unused) for name, field in fields.items()]
    grouped.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    grouped.__annotations__ = {argument.name: argument.annotation for argument in flat}
    return grouped


def _flag(name: str, field: FieldInfo, hidden: bool) -> Parameter:
    """A file, text or list that is not given is None."""
    kind: Any = {"FILE": Path, "TEXT": str}.get(field.title or "", field.annotation)
    default = None if kind in (Path, str, list[str]) else field.default
    option = Option(flag_of(name), metavar=field.title, help=field.description, hidden=hidden)
    kind = kind | None if default is None else kind
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


def refuse_flags(context: Context, names: Iterable[str], because: str) -> None:
    """An option that would change nothing is an error."""
    defaults = {flag.name: flag.default for flag in context.command.params}
    changed = (name for name in names if context.params[name] not in (defaults[name], (), []))
    if flags := list(map(flag_of, changed)):
        raise InputError(f"{because}, so leave out {', '.join(flags)}.")
