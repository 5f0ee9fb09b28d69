"""Listening."""

import logging
import os
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path

from factorloom._runtime.messages import notice, showing
from factorloom._server.options import Access, is_loopback, tile_origin
from factorloom._server.supervisor import Supervisor
from factorloom.errors import InputError

TOKEN_VARIABLE = "FACTORLOOM_TOKEN"


def serve(paths: Sequence[Path], host: str, port: int, no_token: bool, quiet: bool, workers: int, tiles: str) -> None:
    """Serve until interrupted. The address is printed once the models are warm."""
    token = None if no_token else os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (token or no_token or is_loopback(host)):
        raise InputError(f"others may reach {host!r}: set a bearer token in {TOKEN_VARIABLE}, or pass `token=False`")
    if len(named := {path.stem: path for path in paths}) < len(paths):
        raise InputError("a model is named after its file's stem, so each file needs a different one")
    tile_origin(tiles)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("factorloom.server").setLevel(logging.WARNING if quiet else logging.INFO)
    access = Access(token, local_only=not (token or no_token), tiles=tiles)
    with _bound(host, port) as listener, _private_folder() as folder:
        with showing(not quiet):
            notice(f"Loading {len(paths)} model(s)")
        with Supervisor(named, listener, access, Path(folder), workers) as supervisor:
            supervisor.start()
            listener.listen(2048)
            print(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}", flush=True)
            supervisor.watch()


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    except FileNotFoundError:  # A read-only container can still write here.
        return tempfile.TemporaryDirectory(dir="/dev/shm", ignore_cleanup_errors=True)


def _bound(host: str, port: int) -> socket.socket:
    """Bound first, so that a port in use is known before the models are loaded."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host} at port {port}: {error}") from error
    return listener
