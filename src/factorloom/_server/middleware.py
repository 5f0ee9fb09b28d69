"""The middleware that checks each request's host, token and size, and records its duration.

Starlette's middleware for hosts and sizes refuses in plain text, whereas every refusal from this
server has a JSON `detail`.
"""

import functools
import hmac
import time
from collections.abc import Container

from fastapi import HTTPException, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factorloom._server.options import Access, is_loopback
from factorloom._server.replies import refusal
from factorloom._server.reporter import Reporter
from factorloom._server.request_warnings import begin_request
from factorloom._server.schemas import MAX_BODY_BYTES

_TOO_LARGE = f"the body is larger than the limit of {MAX_BODY_BYTES:,} bytes"


class AccessMiddleware:
    def __init__(
        self, app: ASGIApp, access: Access, reporter: Reporter, public_paths: Container[str]
    ) -> None:
        """`public_paths` reveal nothing about the models, and need no token."""
        self._app = app
        self._access = access
        self._reporter = reporter
        self._public_paths = public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        status = 500
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        begin_request()
        respond = self._refusal(scope) or self._app
        try:
            await respond(scope, receive_within_limit, send_noting_status)
        finally:
            route = getattr(scope.get("route"), "name", "")
            model = scope.get("path_params", {}).get("name")
            self._reporter.note_request(route, model, status, time.perf_counter() - began)

    def _refusal(self, scope: Scope) -> Response | None:
        """Return the reply that refuses a request, or None if the request may go ahead."""
        headers = dict(scope["headers"])
        token = self._access.token
        if self._access.local_only and not _is_local(headers.get(b"host", b"localhost")):
            return refusal(403, "Host: without a token, this server answers to localhost alone")
        needs_token = scope["path"] not in self._public_paths
        if token and needs_token and not _has_token(headers.get(b"authorization", b""), token):
            challenge = {"WWW-Authenticate": "Bearer"}
            return refusal(401, "Authorization: give the bearer token", challenge)
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, _TOO_LARGE)
        return None


@functools.lru_cache(maxsize=1)
def _is_local(host_header: bytes) -> bool:
    host = host_header.decode("latin-1")
    if host.startswith("["):  # An IPv6 address
        return is_loopback(host[1:].partition("]")[0])
    return is_loopback(host.partition(":")[0])


def _has_token(authorization: bytes, token: str) -> bool:
    scheme, _, given = authorization.partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())
