"""The `factorloom` command: its groups, and how it ends."""

import io
import os
import sys
import warnings
from typing import Annotated, Any, NoReturn

import typer

from factorloom import __version__
from factorloom._cli import check, click, demo, info, items, poi, serve, warm
from factorloom._cli.options import command_group
from factorloom._cli.spelling import with_flags
from factorloom._runtime.messages import respelling
from factorloom._runtime.signals import exit_on_signals
from factorloom.errors import DriftError, FactorloomError, FactorloomWarning

app = command_group(
    "Factorisation models on sparse events: will they click, what will they want, and where will they go?"
)
app.add_typer(click.app, name="click")
app.add_typer(items.app, name="items")
app.add_typer(poi.app, name="poi")
app.command()(demo.demo)
app.command()(check.check)
app.command()(info.info)
app.command()(serve.serve)
app.command()(warm.warm)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"factorloom {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {with_flags(str(message))}", file=sys.stderr)


def _refuse(message: str, status: int = 2) -> NoReturn:
    print(f"error: {with_flags(message)}", file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. A fault that the user can mend is a message and exit status 2, never a traceback."""
    with warnings.catch_warnings(), respelling(with_flags):
        warnings.simplefilter("always", FactorloomWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="factorloom")
        except FactorloomError as error:
            _refuse(str(error), 3 if isinstance(error, DriftError) else 2)
        except MemoryError:
            _refuse("out of memory; try fewer factors, a higher --min-count or less data")
        except OSError as error:
            _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def run() -> None:
    """The entry point of the installed command."""
    exit_on_signals()
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # As on standard error, escape what the encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault(
        "OPENBLAS_THREAD_TIMEOUT", "4"
    )  # Idle BLAS threads would spin on the kernels' cores.
    main()
