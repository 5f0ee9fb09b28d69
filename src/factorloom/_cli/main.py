"""The `factorloom` command: its subcommands, and how it reports warnings and errors."""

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
from factorloom._runtime.messages import rendering_notices
from factorloom._runtime.signals import exit_on_signals
from factorloom._runtime.wording import message_of
from factorloom.errors import DriftError, FactorloomError, FactorloomWarning

_ERROR_STATUS = 2
_DRIFT_STATUS = 3

app = command_group(
    "Factorisation models on sparse events: "
    "will they click, what will they want, and where will they go?"
)
app.add_typer(click.app, name="click")
app.add_typer(items.app, name="items")
app.add_typer(poi.app, name="poi")
app.command()(demo.demo)
app.command()(check.check)
app.command()(info.info)
app.command()(serve.serve)
app.command()(warm.warm)


def _show_version(requested: bool) -> None:
    if requested:
        print(f"factorloom {__version__}")
        raise typer.Exit


@app.callback()
def _top_level_flags(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    text = message_of(message) if isinstance(message, Warning) else message
    print(f"warning: {with_flags(text)}", file=sys.stderr)


def _exit_with_error(message: str, status: int = _ERROR_STATUS) -> NoReturn:
    print(f"error: {with_flags(message)}", file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. An error that the user can fix gives a message, and never a traceback."""
    with warnings.catch_warnings(), rendering_notices(with_flags):
        warnings.simplefilter("always", FactorloomWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="factorloom")
        except DriftError as error:
            _exit_with_error(message_of(error), _DRIFT_STATUS)
        except FactorloomError as error:
            _exit_with_error(message_of(error))
        except MemoryError:
            _exit_with_error("out of memory; try fewer factors, a higher --min-count or less data")
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            _exit_with_error(message)


def run() -> None:
    """Set up the process and run one command. This is the installed command's entry point."""
    exit_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape the characters that the output's encoding lacks, as standard error does.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Idle BLAS threads would otherwise spin on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    main()
