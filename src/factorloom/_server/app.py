"""The application: its page, health, metrics and refusals."""

import html
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST

from factorloom import __version__
from factorloom._server.middleware import AccessMiddleware
from factorloom._server.openapi import complete_schema
from factorloom._server.options import Access, tile_origin
from factorloom._server.replies import NOT_JSON, refusal, reply
from factorloom._server.reporter import Reporter
from factorloom._server.routes import add_model_routes
from factorloom._server.schemas import Refusal
from factorloom._server.sharing import Served
from factorloom.errors import InputError

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_POLICY = "default-src 'self'; img-src data: {}; base-uri 'none'; frame-ancestors 'none'"
_FAULTS_SHOWN = 5


def create_app(
    models: dict[str, Served], access: Access, reporter: Reporter, is_stale: Callable[[], bool]
) -> FastAPI:
    refusals: dict[int | str, Any] = {
        "4XX": {"model": Refusal, "description": "The field at fault, and why."}
    }
    # The interactive documentation is off, because it loads its scripts from another host.
    app = FastAPI(
        title="Factorloom", version=__version__, docs_url=None, redoc_url=None, responses=refusals
    )

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> Response:
        """`ok`, or `stale` while a changed file cannot be loaded and its old model goes on answering."""
        return reply({"status": "stale" if is_stale() else "ok"})

    add_model_routes(app, models)

    @app.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(reporter.report(wants_text=True), media_type=CONTENT_TYPE_LATEST)

    assets = _assets(access.tiles)
    for path, asset in assets.items():
        app.get(path, name="page", include_in_schema=False)(asset)
    app.add_exception_handler(InputError, _unusable)
    app.add_exception_handler(RequestValidationError, _malformed)
    public = {*assets, "/health", "/openapi.json"}
    app.add_middleware(AccessMiddleware, access=access, reporter=reporter, public=public)
    complete_schema(app, access.token is not None)
    return app


def _assets(tiles: str) -> dict[str, Callable[[], Response]]:
    folder, policy = files(__package__) / "assets", _POLICY.format(tile_origin(tiles))
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }

    def asset(content: bytes, kind: str) -> Callable[[], Response]:
        return lambda: Response(content, headers=headers, media_type=kind)

    assets = {
        f"/{file.name}": asset(file.read_bytes(), kind)
        for file in (*folder.iterdir(), *(folder / "vendor").iterdir())
        if (kind := _KINDS.get(file.name.rpartition(".")[2]))
    }
    page = (folder / "page.html").read_bytes().replace(b"TILES", html.escape(tiles).encode())
    del assets["/page.html"]
    return assets | {"/": asset(page, _KINDS["html"])}


async def _unusable(_: Request, error: Exception) -> Response:
    return refusal(422, str(error))


async def _malformed(request: Request, error: Any) -> Response:
    """Name each field. FastAPI's own reply would echo the input, which JSON may be unable to hold."""
    if request.method == "POST" and "json" not in request.headers.get("content-type", ""):
        return refusal(415, NOT_JSON)
    faults = (
        f"{'body' if fault['type'] == 'json_invalid' else _field(fault['loc'])}: {fault['msg']}"
        for fault in error.errors()[:_FAULTS_SHOWN]
    )
    return refusal(422, "; ".join(faults))


def _field(location: tuple[Any, ...]) -> str:
    return (
        "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location[1:])[1:]
        or location[0]
    )
