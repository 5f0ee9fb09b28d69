"""The FastAPI application: its health and metrics routes, and its replies to bad requests."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST

from factorloom import __version__
from factorloom._server.middleware import AccessMiddleware
from factorloom._server.options import Access
from factorloom._server.page import add_page_routes
from factorloom._server.replies import NOT_JSON, refusal, reply
from factorloom._server.reporter import Reporter
from factorloom._server.routes import add_model_routes
from factorloom._server.schemas import Refusal
from factorloom._server.sharing import Served
from factorloom._server.writer import Writer
from factorloom.errors import InputError, StoreError

_MAX_FAULTS_SHOWN = 5


def create_app(
    models: dict[str, Served],
    access: Access,
    reporter: Reporter,
    is_stale: Callable[[], bool],
    writer: Writer | None,
) -> FastAPI:
    """Return the application. It looks in `models` on each request, so entries may be replaced."""
    app = FastAPI(
        title="Factorloom",
        version=__version__,
        responses={"4XX": {"model": Refusal, "description": "The field at fault, and why."}},
        # The interactive documentation is off, because it loads its scripts from another host.
        docs_url=None,
        redoc_url=None,
    )

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> Response:
        """`ok`, or `stale` if a changed file or the store cannot be read, so answers are old."""
        return reply({"status": "stale" if is_stale() else "ok"})

    add_model_routes(app, models, writer)

    @app.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(reporter.report(wants_text=True), media_type=CONTENT_TYPE_LATEST)

    page_paths = add_page_routes(app, access.tiles)
    app.add_exception_handler(InputError, _refuse_bad_input)
    app.add_exception_handler(StoreError, _refuse_for_now)
    app.add_exception_handler(RequestValidationError, _refuse_invalid_request)
    public_paths = {*page_paths, "/health", "/openapi.json"}
    app.add_middleware(
        AccessMiddleware, access=access, reporter=reporter, public_paths=public_paths
    )
    _document_token(app, is_required=access.token is not None)
    return app


def _document_token(app: FastAPI, is_required: bool) -> None:
    """Add the bearer token to the OpenAPI schema. FastAPI cannot see it in the middleware."""
    schema = app.openapi()  # FastAPI caches this dict, so the changes last.
    schema["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"bearer": []}] if is_required else [{}, {"bearer": []}]
    schema["paths"]["/health"]["get"]["security"] = []


async def _refuse_bad_input(_: Request, error: Exception) -> Response:
    return refusal(422, str(error))


async def _refuse_for_now(_: Request, error: Any) -> Response:
    message = f"{error}. This request was not acknowledged, so send it again later"
    return refusal(507 if error.is_full else 503, message)


async def _refuse_invalid_request(request: Request, error: Any) -> Response:
    """Name each field at fault. FastAPI would echo the input, which may not be valid JSON."""
    if request.method in ("POST", "PUT") and "json" not in request.headers.get("content-type", ""):
        return refusal(415, NOT_JSON)
    descriptions = []
    for fault in error.errors()[:_MAX_FAULTS_SHOWN]:
        field = "body" if fault["type"] == "json_invalid" else _field_name(fault["loc"])
        descriptions.append(f"{field}: {fault['msg']}")
    return refusal(422, "; ".join(descriptions))


def _field_name(location: tuple[str | int, ...]) -> str:
    """Turn a Pydantic location, such as ("body", "rows", 3), into a name, such as `rows[3]`."""
    part_of_request, *steps = location
    name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return name.removeprefix(".") or str(part_of_request)
