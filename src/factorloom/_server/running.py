"""Listening."""

import logging
import os
import socket
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from factorloom._runtime.messages import notice, showing
from factorloom._server.app import create_app
from factorloom._server.metrics import Metrics
from factorloom._server.middleware import Access, is_loopback
from factorloom._server.registry import ModelRegistry
from factorloom.errors import InputError

TOKEN_VARIABLE = "FACTORLOOM_TOKEN"


def serve(paths: Sequence[Path], host: str, port: int, no_token: bool, quiet: bool) -> None:
    """Serve until interrupted. The address is printed once the models are warm."""
    token = None if no_token else os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (token or no_token or is_loopback(host)):
        raise InputError(f"others may reach {host!r}: set a bearer token in {TOKEN_VARIABLE}, or pass `token=False`")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("factorloom.server").setLevel(logging.WARNING if quiet else logging.INFO)
    with _bound(host, port) as listener:
        with showing(not quiet):
            notice(f"Loading {len(paths)} model(s)")
        registry = ModelRegistry(paths, metrics := Metrics())
        app = create_app(registry.models, Access(token, local_only=not (token or no_token)), metrics)
        listener.listen(2048)
        print(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False, proxy_headers=False)
        with registry.watching():
            uvicorn.Server(config).run([listener])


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
