"""The routes that serve the page, with its scripts and styles."""

import html
from collections.abc import Callable
from importlib.resources import files

from fastapi import FastAPI, Response

from factorloom._server.options import tile_origin

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}
_POLICY = "default-src 'self'; img-src data: {tiles}; base-uri 'none'; frame-ancestors 'none'"


def add_page_routes(app: FastAPI, tiles: str) -> list[str]:
    """Add a route for each file of the page, and return their paths. `tiles` is the map's URL."""
    folder = files(__package__) / "assets"
    headers = {
        "Content-Security-Policy": _POLICY.format(tiles=tile_origin(tiles)),
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }

    def endpoint_for(content: bytes, media_type: str) -> Callable[[], Response]:
        return lambda: Response(content, headers=headers, media_type=media_type)

    endpoints = {}
    for file in (*folder.iterdir(), *(folder / "vendor").iterdir()):
        extension = file.name.rpartition(".")[2]
        if extension in _MEDIA_TYPES:
            endpoints[f"/{file.name}"] = endpoint_for(file.read_bytes(), _MEDIA_TYPES[extension])
    page = (folder / "page.html").read_bytes().replace(b"TILES", html.escape(tiles).encode())
    endpoints["/"] = endpoint_for(page, "text/html")

    for path, endpoint in endpoints.items():
        app.add_api_route(path, endpoint, name="page", include_in_schema=False)
    return list(endpoints)
