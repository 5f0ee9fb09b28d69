"""The `factorloom` command: its subcommands, and how it reports warnings and errors."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Collection
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from factorloom import __version__
from factorloom._cli.options import command_group
from factorloom._cli.spelling import with_flags
from factorloom._runtime.messages import rendering_notices
from factorloom._runtime.signals import exit_on_signals
from factorloom._runtime.wording import message_of
from factorloom.errors import DriftError, FactorloomError, FactorloomWarning

_ERROR_STATUS = 2
_DRIFT_STATUS = 3
_GROUPS = ("click", "items", "poi")
_COMMANDS = ("demo", "check", "info", "serve", "warm")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def build_app(names: Collection[str] = _GROUPS + _COMMANDS) -> typer.Typer:
    """Return the command with these subcommands. Each is the module of its name."""
    app = command_group(
        "Factorisation models on sparse events: "
        "will they click, what will they want, and where will they go?"
    )
    app.callback()(_top_level_flags)
    for name in names:
        module = import_module(f"{__package__}.{name}")
        if name in _GROUPS:
            app.add_typer(module.app, name=name)
        else:
            app.command()(getattr(module, name))
    return app


def __getattr__(name: str) -> typer.Typer:
    """Build `app`, the whole command, only for a tool that asks for it by that usual name."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return build_app()


def _show_version(requested: bool) -> None:
    if requested:
        print(f"factorloom {__version__}")
        raise typer.Exit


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
    words = sys.argv[1:] if arguments is None else arguments
    # Declaring the other groups' flags would take longer than a small job does.
    app = build_app(words[:1]) if words and words[0] in _GROUPS else build_app()
    with warnings.catch_warnings(), rendering_notices(with_flags):
        warnings.simplefilter("always", FactorloomWarning)
        warnings.showwarning = _show_warning
        try:
            app(words, prog_name="factorloom", obj=words)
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
    # The imports make many objects and no garbage, so searching them is time lost.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    main()
