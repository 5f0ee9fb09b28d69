"""Replies as JSON."""

import json
from typing import Any

from fastapi import Response

NOT_JSON = "Content-Type: send the body as application/json"
_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=lambda number: number.item())


def reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    """All in ASCII, so that no text from a request can fail to encode."""
    return Response(_ENCODER.encode(content), status, headers, "application/json")


def refusal(status: int, message: str, headers: Any = None) -> Response:
    return reply({"detail": message[:1000]}, status, headers)
