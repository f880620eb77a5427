"""The command that starts the service."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from generules.service.commands.options import PatientSystem, SignedBy

Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")]


def serve(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Model folders or rule files.")
    ],
    host: Annotated[str, Option("--host", metavar="HOST")] = "127.0.0.1",
    port: Port = 8000,
    allow_open: Annotated[
        bool, Option("--allow-open", help="Listen beyond loopback without GENERULES_TOKEN.")
    ] = False,
    key: SignedBy = None,
    audit_log: Annotated[
        Path | None, Option(metavar="FILE", help="Append a JSON line for each result.")
    ] = None,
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
    patient_system: PatientSystem = None,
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
