"""The routes that item and place models share. A list is returned under `items` or `places`."""

from collections.abc import Callable
from typing import Annotated, Any

import polars as pl
from fastapi import FastAPI, Query, Response
from pydantic import BaseModel, SkipValidation, ValidationError

from factorloom._items.recommender import ItemRecommender
from factorloom._server.bare_routes import as_request_error
from factorloom._server.recommender_schemas import (
    ITEM_BODIES,
    PLACE_BODIES,
    ListedItems,
    ListedPlaces,
    TogetherBody,
)
from factorloom._server.replies import answer
from factorloom._server.served_recommender import ServedRecommender
from factorloom.errors import InputError

# OpenAPI shows the bodies of both kinds. A route checks a body once it knows the model's kind.
_RecommendBody: Any = SkipValidation[PLACE_BODIES.recommend | ITEM_BODIES.recommend]  # type: ignore[misc, name-defined]
_SimilarBody: Any = SkipValidation[PLACE_BODIES.similar | ITEM_BODIES.similar]  # type: ignore[misc, name-defined]
_TogetherBody: Any = TogetherBody
_Lists = ListedPlaces | ListedItems
_Text = Annotated[str, Query(max_length=1000)]


def add_recommender_routes(app: FastAPI, find_model: Callable[[str], ServedRecommender]) -> None:
    """Add the routes. `find_model` returns the recommender of a name, or refuses the request."""

    @app.post("/models/{name}/recommend", response_model=_Lists)
    def recommend(name: str, body: _RecommendBody) -> Response:
        """The best items or places for a user, for a history, or for each of `queries`."""
        model = find_model(name)
        return _answer_with(model, model.recommend(_checked(body, model.bodies.recommend)))

    @app.post("/models/{name}/similar", response_model=_Lists)
    def similar(name: str, body: _SimilarBody) -> Response:
        """The items or places most like a given one."""
        model = find_model(name)
        arguments = _checked(body, model.bodies.similar).model_dump()
        return _answer_with(model, model.recommender.similar_items(**arguments))

    @app.post("/models/{name}/together", response_model=ListedItems)
    def together(name: str, body: _TogetherBody) -> Response:
        """The items that go into the same order as the given ones."""
        model = find_model(name)
        if not isinstance(model.recommender, ItemRecommender):
            raise InputError(f"{name!r} is a model of places, which have no orders")
        return _answer_with(model, model.recommender.together(**body.model_dump()))

    @app.get("/models/{name}/visited", name="visited", response_model=_Lists)
    @app.get("/models/{name}/seen", response_model=_Lists)
    def seen(name: str, user: _Text) -> Response:
        """A user's items or places, the most frequent first."""
        model = find_model(name)
        return _answer_with(model, model.recommender.seen_items(user))

    @app.get("/models/{name}/users")
    def users(name: str, prefix: _Text = "") -> Response:
        """Up to 50 users whose ids begin with `prefix`, and the `total` of such users."""
        model = find_model(name)
        found, total = model.directory.find_users(prefix)
        return answer(model, users=found, total=total)

    @app.get("/models/{name}/items", response_model=_Lists)
    def items(name: str, text: _Text = "") -> Response:
        """Up to 50 items or places with this id or this text in their name, and the `total`."""
        model = find_model(name)
        found, total = model.directory.find_items(text)
        return _answer_with(model, found, total=total)


def _checked(body: Any, schema: type[BaseModel]) -> BaseModel:
    """Validate a body, and report its faults as FastAPI would."""
    try:
        return schema.model_validate(body)
    except ValidationError as error:
        raise as_request_error(error) from None


def _answer_with(model: ServedRecommender, table: pl.DataFrame, **more: Any) -> Response:
    return answer(model, **{f"{model.kind.noun}s": table.to_dicts()}, **more)
