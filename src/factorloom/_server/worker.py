"""A process that answers requests. Extra threads take commands, send reports and use the store."""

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
from factorloom._server.following import Follower
from factorloom._server.options import Access
from factorloom._server.pool import Listen, SetHealth
from factorloom._server.reporter import Reporter
from factorloom._server.request_warnings import divert_warnings
from factorloom._server.served_recommender import ServedRecommender
from factorloom._server.sharing import Served, open_copy
from factorloom._server.writer import Writer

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
        self._follower = Follower(access.store, self._models) if access.store else None
        writer = Writer(access.store) if access.store else None
        self._config = uvicorn.Config(
            create_app(self._models, access, self._reporter, self._answers_are_old, writer),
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
        tasks = [self._keep_taking_commands, self._keep_reporting]
        if self._follower:
            tasks.append(self._follower.keep_following)
        for task in tasks:
            threading.Thread(target=task, daemon=True).start()
        shared = SharedListener(listener.family, listener.type, listener.proto, listener.detach())
        uvicorn.Server(self._config).run([shared])

    def _handle(self, command: ModelCopy | SetHealth | Listen) -> None:
        match command:
            case ModelCopy():
                self._take_up(command.name, open_copy(command))
            case SetHealth():
                self._is_stale = command.is_stale
            case Listen():
                self._may_listen = True

    def _take_up(self, name: str, model: Served) -> None:
        def serve() -> None:
            self._reporter.report()  # The old model's traffic would be lost with it.
            self._models[name] = model

        if self._follower and isinstance(model, ServedRecommender):
            self._follower.take_up(name, model, serve)
        else:
            serve()

    def _answers_are_old(self) -> bool:
        return self._is_stale or bool(self._follower and self._follower.is_behind)

    def _keep_taking_commands(self) -> None:
        with until_supervisor_ends():
            while True:
                handle_command(self._commands, self._handle)

    def _keep_reporting(self) -> None:
        with until_supervisor_ends():
            while True:
                time.sleep(_SECONDS_BETWEEN_REPORTS)
                self._reporter.report()
