"""A process that answers requests. A thread beside them takes the supervisor's orders."""

import contextlib
import gc
import os
import socket
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from factorloom._server.options import Access

_SECONDS_BETWEEN_COUNTS = 1.0
_SWITCH_SECONDS = 0.001  # for which a large request or a new model can keep others from the interpreter


class _TakingTurns(socket.socket):
    """asyncio accepts every waiting connection at once, which would leave none for the other workers."""

    _has_accepted = False

    def accept(self) -> Any:
        self._has_accepted = not self._has_accepted
        if not self._has_accepted:
            raise BlockingIOError
        return super().accept()


def work(line: Connection, listener: socket.socket, access: Access, folder: Path) -> None:
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)  # Its client reads this as it is imported.
    import uvicorn

    from factorloom._server.app import create_app
    from factorloom._server.metrics import Metrics
    from factorloom._server.sharing import Served, attached

    models: dict[str, Served] = {}  # A request takes its model once, so a replacement never reaches one that has begun.
    metrics = Metrics(models)
    options: dict[str, Any] = {"access_log": False, "server_header": False, "proxy_headers": False, "loop": "asyncio"}
    server = uvicorn.Server(uvicorn.Config(create_app(models, access, metrics), log_level="warning", **options))

    def obey() -> str:
        order, *details = line.recv()
        try:
            if order == "take":
                new = attached(details[1])
                metrics.count_predictions()
                models[details[0]] = new
            elif order == "count":
                metrics.reloads.labels(*details).inc()
        except Exception as error:
            line.send(error)
            raise EOFError from error
        line.send(None)
        return order

    def keep_obeying() -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                if line.poll(_SECONDS_BETWEEN_COUNTS):
                    obey()
                metrics.count_predictions()
        server.should_exit = True

    gc.freeze()  # A full collection of all that is imported would hold up every request.
    while obey() != "listen":
        pass
    sys.setswitchinterval(_SWITCH_SECONDS)
    threading.Thread(target=keep_obeying, daemon=True).start()
    server.run([_TakingTurns(listener.family, listener.type, listener.proto, listener.detach())])
