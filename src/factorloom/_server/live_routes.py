"""The routes that change a recommender: its events, its catalogue and the deletion of a user."""

import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from factorloom._recommend.live.store import CATALOG, DELETION, EVENT, NewChange, Row
from factorloom._server.bare_routes import add_bare_route, read_body
from factorloom._server.replies import answer
from factorloom._server.schemas import Answer, Body
from factorloom._server.served_recommender import ServedRecommender
from factorloom._server.writer import Writer
from factorloom._tables import text_of
from factorloom.errors import InputError

MAX_EVENTS = 1000
MAX_CATALOG_ROWS = 10_000
_MAX_KEYS = 200
_MAX_EVENTS_WITHOUT_A_THREAD = 16
_NO_STORE = "this server takes no changes, as it was started with no store (--store FILE.sqlite)"

_Key = Annotated[str, Field(max_length=200)]
_Short = Annotated[str, Field(max_length=1000)] | int | float | bool
_Long = Annotated[str, Field(max_length=20_000)]
_Event = Annotated[dict[_Key, _Short | list[_Short] | None], Field(max_length=_MAX_KEYS)]
_CatalogRow = dict[_Key, _Long | int | float | bool | list[_Short] | None]
_CatalogRows = Annotated[
    list[Annotated[_CatalogRow, Field(max_length=_MAX_KEYS)]], Field(max_length=MAX_CATALOG_ROWS)
]


class EventsBody(Body):
    events: list[_Event] = Field(
        max_length=MAX_EVENTS,
        description="Each has a user, an item or a place, and any time, id and other columns.",
    )


class ItemsBody(Body):
    items: _CatalogRows = Field(description="Each has an item, and the columns that change.")


class PlacesBody(Body):
    places: _CatalogRows = Field(description="Each has a place, and the columns that change.")


class Accepted(Answer):
    accepted: int = Field(description="How many rows are now stored.")
    duplicates: int = Field(0, description="How many events had an id that was already stored.")


class Deleted(Answer):
    deleted: str


def add_live_routes(
    app: FastAPI, find_model: Callable[[str], ServedRecommender], writer: Writer | None
) -> None:
    """Add the routes. Without a `writer` they refuse every request, and say why."""

    def find_both(name: str) -> tuple[ServedRecommender, Writer]:
        model = find_model(name)
        if writer is None:
            raise HTTPException(409, _NO_STORE)
        return model, writer

    async def events(request: Request) -> Response:
        """Store events. The reply comes once they are on disk, and lists follow within a second."""
        name = request.path_params["name"]
        model, writer = find_both(name)
        rows = (await read_body(request, EventsBody)).events
        if len(rows) <= _MAX_EVENTS_WITHOUT_A_THREAD:
            changes = _event_changes(name, model, rows)
        else:
            changes = await run_in_threadpool(_event_changes, name, model, rows)
        accepted = await writer.write(changes)
        return answer(model, accepted=accepted, duplicates=len(rows) - accepted)

    add_bare_route(app, "/models/{name}/events", events, EventsBody, Accepted)

    async def change_catalog(name: str, noun: str, rows: list[Row]) -> Response:
        model, writer = find_both(name)
        if model.kind.noun != noun:
            raise HTTPException(404, f"name: {name!r} lists {model.kind.noun}s, and not {noun}s")
        checked = await run_in_threadpool(model.live.check_catalog, rows) if rows else []
        accepted = await writer.write([NewChange(name, CATALOG, row) for row in checked])
        return answer(model, accepted=accepted)

    @app.put("/models/{name}/items", response_model=Accepted)
    async def put_items(name: str, body: ItemsBody) -> Response:
        """Add items, or change some of their columns, such as `available`."""
        return await change_catalog(name, "item", body.items)

    @app.put("/models/{name}/places", response_model=Accepted)
    async def put_places(name: str, body: PlacesBody) -> Response:
        """Add places, or change some of their columns, such as `available`."""
        return await change_catalog(name, "place", body.places)

    @app.delete("/models/{name}/users/{user:path}", response_model=Deleted)
    async def delete_user(name: str, user: Annotated[str, Path(max_length=1000)]) -> Response:
        """Erase a user's stored events, and leave the user out of this model and later fits."""
        model, writer = find_both(name)
        user_id = text_of(user)
        if user_id is None:
            raise InputError("user: give the id of the user to delete")
        rows = await run_in_threadpool(model.live.rows_outlasting, user_id)
        kept = [NewChange(name, CATALOG, row) for row in rows]
        await writer.write([*kept, NewChange(name, DELETION, {}, user_id)])
        return answer(model, deleted=user_id)


def _event_changes(name: str, model: ServedRecommender, rows: list[Row]) -> list[NewChange]:
    """Check the events. Two different ones with one id are refused, as one would be lost."""
    event_ids = [text_of(row.pop("id", None)) for row in rows]
    row_of_id: dict[str, Any] = {}
    for number, (event_id, row) in enumerate(zip(event_ids, rows, strict=True)):
        if event_id is not None and row_of_id.setdefault(event_id, row) != row:
            raise InputError(f"events[{number}]: another event has the id {event_id!r}")
    checked = model.live.check_events(rows, time.time()) if rows else []
    return [
        NewChange(name, EVENT, event, event["user"], event_id)
        for event, event_id in zip(checked, event_ids, strict=True)
    ]
