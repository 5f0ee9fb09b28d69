"""What every request passes through: the token, the host's name, the size of the body, and the metrics."""

import hmac
import time
from collections.abc import Container

from fastapi import HTTPException, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factorloom._server.metrics import Metrics
from factorloom._server.options import Access, is_loopback
from factorloom._server.replies import refusal
from factorloom._server.schemas import MAX_BODY_BYTES

_TOO_LARGE = f"the body is larger than the limit of {MAX_BODY_BYTES:,} bytes"


class AccessMiddleware:
    def __init__(
        self, app: ASGIApp, access: Access, metrics: Metrics, models: Container[str], public: Container[str]
    ) -> None:
        """`public` paths tell nothing of the models, and need no token."""
        self._public = public
        self._app, self._access, self._metrics, self._models = app, access, metrics, models
        self._last_host = b"localhost"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status, received = time.perf_counter(), 500, 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive_within_limit, send_noting_status)
        finally:
            route, name = getattr(scope.get("route"), "name", ""), scope.get("path_params", {}).get("name")
            labels = route, name if name in self._models else "", status
            self._metrics.seconds.labels(*labels).observe(time.perf_counter() - began)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, token = dict(scope["headers"]), self._access.token
        if self._access.local_only and (host := headers.get(b"host", b"localhost")) != self._last_host:
            name = host.decode("latin-1")
            if not is_loopback(name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]):
                return refusal(403, "Host: without a token, this server answers to localhost alone")
            self._last_host = host
        if token and scope["path"] not in self._public:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if not (scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())):
                return refusal(401, "Authorization: give the bearer token", {"WWW-Authenticate": "Bearer"})
        return refusal(413, _TOO_LARGE) if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES else None
