"""A process that answers requests. Two extra threads take commands and send reports."""

import gc
import socket
import sys
import threading
import time
from typing import Any

import uvicorn

from factorloom._server.app import create_app
from factorloom._server.children import handle_command, until_supervisor_ends
from factorloom._server.connections import SharedListener, TimedProtocol
from factorloom._server.copies import ModelCopy
from factorloom._server.options import Access
from factorloom._server.pool import Listen, SetHealth
from factorloom._server.reporter import Reporter
from factorloom._server.request_warnings import divert_warnings
from factorloom._server.sharing import Served, open_copy

_SECONDS_BETWEEN_REPORTS = 0.5
# The longest time for which a large request or a new model may keep other threads waiting.
_SWITCH_SECONDS = 0.001


def run_worker(commands: Any, reports: Any, listener: socket.socket, access: Access) -> None:
    divert_warnings()
    _Worker(commands, reports, access).run(listener)


class _Worker:
    def __init__(self, commands: Any, reports: Any, access: Access) -> None:
        self._commands = commands
        # A request takes its model once, so a replacement never reaches one that has begun.
        self._models: dict[str, Served] = {}
        self._reporter = Reporter(reports, self._models)
        self._is_stale = False
        self._may_listen = False
        self._config = uvicorn.Config(
            create_app(self._models, access, self._reporter, lambda: self._is_stale),
            loop="asyncio",
            http=TimedProtocol,
            ws="none",
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
        )

    def run(self, listener: socket.socket) -> None:
        gc.freeze()  # Otherwise each full collection would scan every module, and delay requests.
        while not self._may_listen:
            handle_command(self._commands, self._handle)
        sys.setswitchinterval(_SWITCH_SECONDS)
        for task in (self._keep_taking_commands, self._keep_reporting):
            threading.Thread(target=task, daemon=True).start()
        shared = SharedListener(listener.family, listener.type, listener.proto, listener.detach())
        uvicorn.Server(self._config).run([shared])

    def _handle(self, command: ModelCopy | SetHealth | Listen) -> None:
        match command:
            case ModelCopy():
                model = open_copy(command)
                self._reporter.report()  # The old model's traffic would be lost with it.
                self._models[command.name] = model
            case SetHealth():
                self._is_stale = command.is_stale
            case Listen():
                self._may_listen = True

    def _keep_taking_commands(self) -> None:
        with until_supervisor_ends():
            while True:
                handle_command(self._commands, self._handle)

    def _keep_reporting(self) -> None:
        with until_supervisor_ends():
            while True:
                time.sleep(_SECONDS_BETWEEN_REPORTS)
                self._reporter.report()
