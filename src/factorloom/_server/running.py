"""Starting the server: its settings, its socket and its supervisor."""

import contextlib
import dataclasses
import logging
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from factorloom._recommend.live.store import Store
from factorloom._runtime.messages import notice, showing
from factorloom._runtime.signals import remove_scratch_folder
from factorloom._runtime.wording import Message
from factorloom._server.options import Access, is_loopback, tile_origin
from factorloom._server.supervisor import Supervisor
from factorloom.errors import InputError, StoreError

TOKEN_VARIABLE = "FACTORLOOM_TOKEN"
_BACKLOG = 2048


def serve(
    paths: Sequence[Path],
    *,
    host: str,
    port: int,
    no_token: bool,
    quiet: bool,
    workers: int,
    tiles: str,
    store: Path | None = None,
) -> None:
    """Serve until interrupted. The address is printed once the models are warm."""
    access = _access(host, no_token, tiles)
    paths_by_name = {path.stem: path for path in paths}
    if len(paths_by_name) < len(paths):
        raise InputError(
            "a model is named after its file's stem, so each file needs a different one"
        )
    if workers > 1 and sys.platform == "win32":
        reason = "where workers cannot share a port; run several servers"
        raise InputError(Message("`workers` must be 1 on Windows, ") + reason)
    if store:
        access = dataclasses.replace(access, store=_checked_store(store))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("factorloom.server").setLevel(logging.WARNING if quiet else logging.INFO)
    remove_scratch_folder()  # The server needs none, and would leave it behind if killed.
    with (
        _bind(host, port) as listener,
        Supervisor(paths_by_name, listener, access, workers) as supervisor,
    ):
        with showing(not quiet):
            notice(f"Loading {len(paths)} model(s)")
        supervisor.start()
        listener.listen(_BACKLOG)
        host_in_url = f"[{host}]" if ":" in host else host
        print(f"http://{host_in_url}:{listener.getsockname()[1]}", flush=True)
        supervisor.watch()


def _access(host: str, no_token: bool, tiles: str) -> Access:
    token = "" if no_token else os.environ.get(TOKEN_VARIABLE, "").strip()
    local_only = not (token or no_token)
    if local_only and not is_loopback(host):
        raise InputError(
            Message(
                "others may reach {host!r}: set a bearer token in {variable}, "
                "or pass `token=False`",
                host=host,
                variable=TOKEN_VARIABLE,
            )
        )
    tile_origin(tiles)  # This refuses a bad address.
    return Access(token or None, local_only, tiles)


def _checked_store(path: Path) -> Path:
    """Make the store if need be, and finish any deletion that a crash cut short."""
    with contextlib.closing(Store(path)) as store, contextlib.suppress(StoreError):
        store.flush_log()
    return path.absolute()


def _bind(host: str, port: int) -> socket.socket:
    """Return a bound socket. Binding early reports a busy port before any model is loaded."""
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, socket_type, protocol, _, address = addresses[0]
        listener = socket.socket(family, socket_type, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host} at port {port}: {error}") from error
    return listener
