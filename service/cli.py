"""The `generules` command. Each command imports what it needs, so that `predict` starts quickly."""

import io
import os
import sys
from typing import Annotated

import typer

from generules.rules.errors import InputError
from generules.rules.software import VERSION
from generules.service.commands import classifying, sharing, training
from generules.service.demo.run import demo
from generules.service.terminal import tell

INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # They would print local variables, such as patients' values.
    rich_markup_mode=None,
)
for command in (
    demo,
    classifying.inspect,
    training.train,
    training.validate,
    training.panel,
    training.bridge,
    classifying.predict,
    classifying.report,
    sharing.review,
    sharing.diff,
    sharing.export,
    sharing.sign,
    sharing.verify,
    sharing.serve,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"generules {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn readable rules from tumour gene expression, and apply them. For research use only."""


_generules = typer.main.get_command(app)  # once, however often `main` is called


def main(arguments: list[str] | None = None) -> None:
    """Run a command. An error in the input ends it with a message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may be in any script, whatever the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        _generules(arguments, prog_name="generules")
    except InputError as error:
        tell(f"Error: {error}")
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            tell("Interrupted.")
            os._exit(INTERRUPTED)  # An ordinary exit would wait for the threads that are learning.
        raise
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        tell(f"Error: {error}.")
        sys.exit(2)
