"""Item models: their bodies, and the routes that they share by name with place models."""

from collections.abc import Mapping
from typing import Annotated, Any

import polars as pl
from fastapi import FastAPI, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field
from starlette.routing import Match

from factorloom._items.recommender import ItemRecommender, fitted_items
from factorloom._server.replies import MOST_SUGGESTED, answer, starting_with
from factorloom._server.schemas import MAX_K, MAX_PLACES, Id, Ids
from factorloom._tables import text_of
from factorloom.errors import InputError

Values = dict[str, str | int | float | bool | list[Id] | None]


class _ItemScope(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    k: int = Field(10, ge=1, le=MAX_K)
    allow: Ids | None = None
    exclude: Ids | None = None


class RecommendItems(_ItemScope):
    user: Id | None = None
    history: Ids | None = None
    features: Values | None = None
    context: Values | None = None
    queries: Annotated[list[Values], Field(min_length=1, max_length=MAX_PLACES)] | None = None
    include_seen: bool = False
    explain: bool = False


class SimilarItems(_ItemScope):
    item: Id


class ServedItems:
    def __init__(self, recommender: ItemRecommender, version: str) -> None:
        self.version = version
        self.recommender = recommender.set_params(threads=1)  # Requests already run side by side.
        data = fitted_items(recommender).model.data
        example = (
            {"user": data.users.ids[0]} if len(data.users) else {"history": [data.items.ids[0]]}
        )
        recommender.recommend(
            **example, explain=True
        )  # These build their indexes now, and not in a request.
        recommender.similar_items(data.items.ids[0])
        self._users = data.users.ids
        # Sorted, because the model's own order follows the log, where one person's items lie side by side.
        self._items = pl.DataFrame({"item": data.items.ids, "name": data.items.names}).sort("item")
        self.summary = recommender.describe() | {"version": version}
        self.details = self.summary | {"example": example}

    def users(self, prefix: str) -> list[str]:
        return starting_with(self._users, prefix)

    def items(self, text: str) -> list[dict[str, Any]]:
        """Some items whose id is this text, or whose name holds it."""
        name, text = pl.col("name").cast(pl.String).str.to_lowercase(), text_of(text) or ""
        exact = pl.col("item") == text
        found = self._items.filter(exact | name.str.contains(text.lower(), literal=True))
        return (
            found.sort(exact, descending=True, maintain_order=True).head(MOST_SUGGESTED).to_dicts()
        )

    def recommend(self, body: RecommendItems) -> pl.DataFrame:
        asked = body.model_dump(exclude_none=True)
        if body.queries is None:
            return self.recommender.recommend(**asked)
        if clashes := asked.keys() & {"user", "history", "features", "context"}:
            raise InputError(
                f"queries gives the users and contexts; drop {', '.join(sorted(clashes))}"
            )
        if len(body.queries) * body.k > MAX_PLACES:
            raise InputError(f"queries times k is more than the limit of {MAX_PLACES:,} items")
        return self.recommender.recommend_batch(**asked)


def add_item_routes(app: FastAPI, models: Mapping[str, Any]) -> None:
    """Add them before the place models' routes, to which any other name falls through."""

    class ForItemModels(APIRoute):
        def matches(self, scope: Any) -> tuple[Match, Any]:
            match, found = super().matches(scope)
            ours = isinstance(models.get(found.get("path_params", {}).get("name")), ServedItems)
            return (match, found) if ours else (Match.NONE, {})

    def recommend(name: str, body: RecommendItems) -> Response:
        return answer(model := models[name], items=model.recommend(body).to_dicts())

    def similar(name: str, body: SimilarItems) -> Response:
        return answer(
            model := models[name],
            items=model.recommender.similar_items(**body.model_dump()).to_dicts(),
        )

    for endpoint in (recommend, similar):
        path = f"/models/{{name}}/{endpoint.__name__}"  # OpenAPI has room for one operation on each; see `openapi`.
        app.router.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            include_in_schema=False,
            route_class_override=ForItemModels,
        )
