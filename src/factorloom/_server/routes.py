"""The routes under /models."""

from typing import Any, TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from factorloom._server import schemas
from factorloom._server.clicks import ServedClicks
from factorloom._server.recommenders import add_recommender_routes
from factorloom._server.replies import NOT_JSON, answer, reply
from factorloom._server.served_recommender import ServedRecommender
from factorloom._server.sharing import Served

Kind = TypeVar("Kind")

_ROWS_WITHOUT_A_THREAD = 16  # So few take less time than handing them over would.
# `predict` reads its own arguments: FastAPI's way of passing them takes longer than a prediction does.
_PREDICT_TAKES = {
    "parameters": [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": schemas.Predict.model_json_schema()}},
    },
}


class _BareRoute(APIRoute):
    def get_route_handler(self) -> Any:
        return self.endpoint


def add_model_routes(app: FastAPI, models: dict[str, Served]) -> None:
    def named(name: str) -> Served:
        if name not in models:
            raise HTTPException(
                404, f"name: there is no model {name[:100]!r}; there are {', '.join(models)}"
            )
        return models[name]

    def of_kind(name: str, kind: type[Kind]) -> Kind:
        if not isinstance(model := named(name), kind):
            raise HTTPException(
                404, f"name: {name!r} is a {model.summary['kind']} model, which has no such route"
            )
        return model

    async def predict(request: Request) -> Response:
        """The probability of the positive class, or the value, for each row."""
        rows = await _rows_in(request)
        model, few = (
            of_kind(request.path_params["name"], ServedClicks),
            len(rows) <= _ROWS_WITHOUT_A_THREAD,
        )
        return answer(
            model,
            predictions=model.predict(rows)
            if few
            else await run_in_threadpool(model.predict, rows),
        )

    app.router.add_api_route(
        "/models/{name}/predict",
        predict,
        methods=["POST"],
        response_model=schemas.Predictions,
        openapi_extra=_PREDICT_TAKES,
        route_class_override=_BareRoute,
    )

    @app.get("/models")
    async def list_models() -> Response:
        """Each model's name, with what `factorloom info` shows."""
        return reply(
            {"models": [{"name": name, **model.summary} for name, model in models.items()]}
        )

    @app.get("/models/{name}")
    def describe(name: str) -> Response:
        """The same for one model, with an example request and what the page draws."""
        return reply({"name": name, **named(name).details})

    @app.post("/models/{name}/rank", response_model=schemas.RankedCandidates)
    def rank(name: str, body: schemas.Rank) -> Response:
        """The best k candidates for one context, each by its position from 0."""
        return answer(
            model := of_kind(name, ServedClicks),
            candidates=model.rank(body.context, body.candidates, body.k),
        )

    @app.post("/models/{name}/explain", response_model=schemas.Explanations)
    def explain(name: str, body: schemas.Explain) -> Response:
        """The terms that add up to each row's score."""
        return answer(
            model := of_kind(name, ServedClicks),
            rows=model.explain(body.rows, body.top, body.by_field),
        )

    add_recommender_routes(app, lambda name: of_kind(name, ServedRecommender))


async def _rows_in(request: Request) -> list[dict[str, Any]]:
    if "json" not in request.headers.get("content-type", "").partition(";")[0]:
        raise HTTPException(415, NOT_JSON)
    try:
        return schemas.Predict.model_validate_json(await request.body()).rows
    except ValidationError as error:
        faults = [
            fault | {"loc": ("body", *fault["loc"])} for fault in error.errors(include_input=False)
        ]
        raise RequestValidationError(faults) from None
    except ClientDisconnect:
        raise HTTPException(400, "body: it was cut short") from None
