"""The commands that hand a model on: review, diff, export, sign, verify and serve."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from generules.rules.errors import listing
from generules.rules.evaluation.engine import PURE
from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import PRIVATE, Model, model_files
from generules.rules.ruleset import RuleSet
from generules.service.commands import options as o
from generules.service.commands.classifying import assess_files
from generules.service.readers.source import Options
from generules.service.terminal import say, tell, warn

Key = Annotated[Path, Option("--key", metavar="FILE", help="An Ed25519 key, as PEM or JWK.")]


def review(model_path: o.ModelPath, out: o.OutFile, key: o.SignedBy = None) -> None:
    """Write one HTML file in which a reviewer can check a model offline."""
    from generules.service.reports.review import review_page

    check_writable(out, folder=False, inputs=model_files(model_path))
    model = o.load_model(model_path, key)
    warn(warning.message for warning in model.warnings)
    write_files({out: review_page(model)})
    tell(f"Wrote {out}.")


@o.with_flags
def diff(
    old: Annotated[Path, Argument(metavar="MODEL", help="The earlier model.")],
    new: Annotated[Path, Argument(metavar="MODEL", help="The later model.")],
    samples: Annotated[
        list[Path] | None, Argument(metavar="[SAMPLES...]", help="Show whose results change.")
    ] = None,
    *,
    reading: Options,
) -> None:
    """Say in words what changed between two models."""
    from generules.rules.result import batch_warnings, results
    from generules.rules.review.differences import changed_results, differences

    models = [Model(RuleSet.load(path)) for path in (old, new)]
    lines = differences(models[0].rules, models[1].rules)
    if old.is_dir() and new.is_dir():
        for name in (*PRIVATE, "validation.json"):
            paths = old / name, new / name
            if len({path.read_bytes() if path.is_file() else None for path in paths}) > 1:
                lines.append(f"{name} differs between the two folders.")
    if samples:
        batches = [
            results(model, assess_files(model, samples, reading, tumour_content=PURE)[0])
            for model in models
        ]
        warn(text for batch in batches for text in batch_warnings(batch))
        lines = [*changed_results(*batches), "", *lines]
    say("\n".join(lines))


def export(
    context: Context,
    model_path: o.ModelPath,
    to: Annotated[Literal["onnx", "javascript", "sql", "vectors"], Option(help="The target.")],
    out: o.OutFile,
    table: Annotated[
        str, Option(metavar="NAME", help="For SQL: the table of (sample, gene, value).")
    ] = "expression",
    key: o.SignedBy = None,
) -> None:
    """Write the rules for another system, or the vectors that prove that it agrees."""
    from generules.rules.export.javascript import as_declarations, as_module
    from generules.rules.export.onnx import as_onnx
    from generules.rules.export.sql.query import as_sql
    from generules.rules.export.vectors import as_vectors

    if to != "sql":
        o.refuse_flags(context, ["table"], "Only SQL reads a table")
    check_writable(out, folder=False, inputs=model_files(model_path))
    model = o.load_model(model_path, key)
    warn(warning.message for warning in model.warnings)
    rules = model.rules
    files: dict[Path, str | bytes]
    if to == "javascript":
        declarations = out.with_suffix(".d.mts" if out.suffix == ".mjs" else ".d.ts")
        files = {out: as_module(rules), declarations: as_declarations(rules)}
    elif to == "sql":
        files = {out: as_sql(rules, table)}
    else:
        files = {out: as_onnx(rules) if to == "onnx" else as_vectors(rules)}
    write_files(files)
    tell(f"Wrote {' and '.join(map(str, files))}. Fingerprint: {rules.fingerprint}")


def sign(
    model_path: o.ModelPath,
    key: Key,
    new_key: Annotated[
        bool, Option("--new-key", help="First create FILE and its public half, FILE.pub.")
    ] = False,
) -> None:
    """Sign a model with all its files. The signature goes into rules.json.sig."""
    from generules.service.signatures import create_key, signature_file, write_signature

    rules = RuleSet.load(model_path)
    if new_key:
        tell(f"Wrote the private key {key}, and the public key {create_key(key)}.")
    tell(f"The signature covers {listing(write_signature(rules, model_path, key), 20)}.")
    say(f"Signed {rules.fingerprint} in {signature_file(model_path)}.")


def verify(model_path: o.ModelPath, key: Key) -> None:
    """Check that a key signed a model as it is now. Exits 2 if it did not."""
    from generules.service.signatures import verified

    checked = verified(model_path, key)
    say(f"The signature of {checked.rules.fingerprint} is valid.")
    warn(warning.message for warning in checked.warnings)
    if checked.left_out:
        warn([f"Unsigned, and so not shown under this key: {listing(checked.left_out, 20)}."])


def serve(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Model folders or rule files.")
    ],
    host: Annotated[str, Option("--host", metavar="HOST")] = "127.0.0.1",
    port: o.Port = 8000,
    allow_open: Annotated[
        bool, Option("--allow-open", help="Listen beyond loopback without GENERULES_TOKEN.")
    ] = False,
    key: o.SignedBy = None,
    audit_log: o.AuditLogFile = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Another name that the service goes by. May be repeated."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site whose pages may use the service. May be repeated."),
    ] = None,
    cds_keys: Annotated[
        Path | None, Option(metavar="FILE", help="The JWK Set of the EHR that calls CDS Hooks.")
    ] = None,
    patient_system: o.PatientSystem = None,
) -> None:
    """Serve models over HTTP, with an upload page."""
    from generules.service.web.access import ANY_HOST
    from generules.service.web.app import create_app
    from generules.service.web.server import run

    names = allow_host or ([ANY_HOST] if allow_open else [])
    app = create_app(
        *models,
        key=key,
        audit_log=audit_log,
        allow_open=True,  # `run` sees the address, and refuses a public one unless it is allowed.
        allow_host=[host or "localhost", *names],
        allow_origin=allow_origin or (),
        cds_keys=cds_keys,
        patient_system=patient_system,
    )
    run(app, host, port, allow_open=allow_open)
