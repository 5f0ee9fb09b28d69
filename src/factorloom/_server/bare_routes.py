"""Routes that skip FastAPI's handling of arguments, which takes longer than their own work."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from factorloom._server.replies import NOT_JSON

B = TypeVar("B", bound=BaseModel)

_MODEL_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}


class _BareRoute(APIRoute):
    def get_route_handler(self) -> Any:
        return self.endpoint


def add_bare_route(
    app: FastAPI,
    path: str,
    endpoint: Callable[[Request], Awaitable[Response]],
    body: type[BaseModel],
    reply: type[BaseModel],
) -> None:
    """Add a POST route of a model. It reads its own arguments, so OpenAPI is told of them."""
    content = {"application/json": {"schema": body.model_json_schema()}}
    app.router.add_api_route(
        path,
        endpoint,
        methods=["POST"],
        response_model=reply,
        openapi_extra={
            "parameters": [_MODEL_NAME],
            "requestBody": {"required": True, "content": content},
        },
        route_class_override=_BareRoute,
    )


async def read_body(request: Request, schema: type[B]) -> B:
    """Return a request's body, or raise the error that FastAPI would."""
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if "json" not in media_type:
        raise HTTPException(415, NOT_JSON)
    try:
        return schema.model_validate_json(await request.body())
    except ValidationError as error:
        raise as_request_error(error) from None
    except ClientDisconnect:
        raise HTTPException(400, "body: it was cut short") from None


def as_request_error(error: ValidationError) -> RequestValidationError:
    faults = error.errors(include_input=False)
    return RequestValidationError([fault | {"loc": ("body", *fault["loc"])} for fault in faults])
