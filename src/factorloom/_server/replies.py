"""Replies as JSON."""

import json
from typing import Any

from fastapi import Response

from factorloom._server.request_warnings import warnings_of_request

NOT_JSON = "Content-Type: send the body as application/json"
_ENCODER = json.JSONEncoder(
    allow_nan=False, separators=(",", ":"), default=lambda number: number.item()
)


def reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    """Return a JSON reply. It is all ASCII, so no text from a request can fail to encode."""
    return Response(_ENCODER.encode(content), status, headers, "application/json")


def refusal(status: int, message: str, headers: Any = None) -> Response:
    """Return the reply to a request that cannot be answered."""
    return reply({"detail": message[:1000]}, status, headers)


def answer(model: Any, **content: Any) -> Response:
    """Return a model's answer, with the model's version and any warnings about the request."""
    content["version"] = model.version
    warnings = warnings_of_request()
    if warnings:
        content["warnings"] = warnings
    return reply(content)
