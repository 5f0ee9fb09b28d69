"""How a worker accepts connections, and when it gives up on one."""

import asyncio
import socket
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_SECONDS_TO_SEND = 10
_SLOWEST_BYTES_PER_SECOND = 10_000  # A long body or reply gets more time, at this rate.
_SECONDS_BETWEEN_CHECKS = 1


class SharedListener(socket.socket):
    """A listening socket that accepts one connection for each turn of the event loop.

    asyncio would accept all the connections that are waiting, and leave none for other workers.
    """

    _has_accepted = False

    def accept(self) -> Any:
        self._has_accepted = not self._has_accepted
        if not self._has_accepted:
            raise BlockingIOError
        return super().accept()


class TimedProtocol(HttpToolsProtocol):
    """Closes a connection whose client is silent or too slow.

    Uvicorn's own timeout covers only the silence after a reply.
    """

    _client_deadline: float  # on the event loop's clock

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_clock()
        self._timer = self.loop.call_later(_SECONDS_BETWEEN_CHECKS, self._check_clock)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._restart_clock()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        """Extend the deadline as the body arrives, but never by enough for a long silence."""
        earned = len(body) / _SLOWEST_BYTES_PER_SECOND
        self._client_deadline = min(
            self._client_deadline + earned, self.loop.time() + _SECONDS_TO_SEND
        )
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._restart_clock()
        self._client_deadline += self.transport.get_write_buffer_size() / _SLOWEST_BYTES_PER_SECOND
        super().on_response_complete()

    def _restart_clock(self) -> None:
        self._client_deadline = self.loop.time() + _SECONDS_TO_SEND

    def _check_clock(self) -> None:
        request = self.cycle
        is_received = request is not None and not request.more_body
        is_being_answered = is_received and not request.response_complete
        if is_being_answered or self.loop.time() < self._client_deadline:
            self._timer = self.loop.call_later(_SECONDS_BETWEEN_CHECKS, self._check_clock)
        else:
            self.transport.abort()
