"""`factorloom serve`."""

from pathlib import Path
from typing import Annotated

import typer

from factorloom._cli.options import Quiet
from factorloom._runtime.extras import require_extra
from factorloom._server.options import OPEN_STREET_MAP


def serve(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="Each is named after its file's stem.")
    ],
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.sqlite",
            help="Take events, catalogue changes and deletions, and keep them in this file.",
        ),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, set FACTORLOOM_TOKEN too.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 8000,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Answer anyone who can reach the address.")
    ] = False,
    quiet: Quiet = False,
    workers: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Processes, which share the weights.")
    ] = 1,
    tiles: Annotated[
        str,
        typer.Option(
            metavar="URL",
            help="The page's map tiles, if they are turned on.",
            show_default="OpenStreetMap",
        ),
    ] = OPEN_STREET_MAP,
) -> None:
    """Serve models over HTTP, with a page to explore them. A replaced file is reloaded."""
    require_extra("serve")
    from factorloom._server import running

    running.serve(
        models,
        host=host,
        port=port,
        no_token=no_token,
        quiet=quiet,
        workers=workers,
        tiles=tiles,
        store=store,
    )
