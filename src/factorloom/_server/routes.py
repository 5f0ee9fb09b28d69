"""The routes under /models."""

from collections.abc import Callable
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

S = TypeVar("S")

# Predicting this many rows takes less time than handing them to a thread would.
_MAX_ROWS_WITHOUT_A_THREAD = 16
# `predict` reads its own arguments, so OpenAPI has to be told of them.
_PREDICT_ARGUMENTS = {
    "parameters": [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": schemas.Predict.model_json_schema()}},
    },
}


class _BareRoute(APIRoute):
    """A route that skips FastAPI's handling of arguments, which takes longer than a prediction."""

    def get_route_handler(self) -> Any:
        return self.endpoint


def add_model_routes(app: FastAPI, models: dict[str, Served]) -> None:
    def find_model(name: str) -> Served:
        if name not in models:
            detail = f"name: there is no model {name[:100]!r}; there are {', '.join(models)}"
            raise HTTPException(404, detail)
        return models[name]

    def find_model_of_class(name: str, served_class: type[S]) -> S:
        model = find_model(name)
        if not isinstance(model, served_class):
            detail = f"name: {name!r} is a {model.summary['kind']} model, which has no such route"
            raise HTTPException(404, detail)
        return model

    # Routes are tried in order, so the one that must be fastest is added first.
    _add_click_routes(app, lambda name: find_model_of_class(name, ServedClicks))

    @app.get("/models")
    async def list_models() -> Response:
        """Each model's name, with what `factorloom info` shows."""
        summaries = [{"name": name, **model.summary} for name, model in models.items()]
        return reply({"models": summaries})

    @app.get("/models/{name}")
    def describe(name: str) -> Response:
        """The same for one model, with an example request and what the page draws."""
        return reply({"name": name, **find_model(name).details})

    add_recommender_routes(app, lambda name: find_model_of_class(name, ServedRecommender))


def _add_click_routes(app: FastAPI, find_model: Callable[[str], ServedClicks]) -> None:
    async def predict(request: Request) -> Response:
        """The probability of the positive class, the value or the likeliest class, for each row."""
        rows = await _read_rows(request)
        model = find_model(request.path_params["name"])
        if len(rows) <= _MAX_ROWS_WITHOUT_A_THREAD:
            predictions = model.predict(rows)
        else:
            predictions = await run_in_threadpool(model.predict, rows)
        return answer(model, **predictions)

    app.router.add_api_route(
        "/models/{name}/predict",
        predict,
        methods=["POST"],
        response_model=schemas.Predictions,
        openapi_extra=_PREDICT_ARGUMENTS,
        route_class_override=_BareRoute,
    )

    @app.post("/models/{name}/rank", response_model=schemas.RankedCandidates)
    def rank(name: str, body: schemas.Rank) -> Response:
        """The best k candidates for one context, each by its position from 0."""
        model = find_model(name)
        return answer(
            model, candidates=model.rank(body.context, body.candidates, body.k, body.positive)
        )

    @app.post("/models/{name}/explain", response_model=schemas.Explanations)
    def explain(name: str, body: schemas.Explain) -> Response:
        """The terms that add up to each row's score."""
        model = find_model(name)
        return answer(model, rows=model.explain(body.rows, body.top, body.by_field))


async def _read_rows(request: Request) -> list[dict[str, Any]]:
    """Return the rows of a `predict` request, or raise the error that FastAPI would."""
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if "json" not in media_type:
        raise HTTPException(415, NOT_JSON)
    try:
        return schemas.Predict.model_validate_json(await request.body()).rows
    except ValidationError as error:
        faults = error.errors(include_input=False)
        located = [fault | {"loc": ("body", *fault["loc"])} for fault in faults]
        raise RequestValidationError(located) from None
    except ClientDisconnect:
        raise HTTPException(400, "body: it was cut short") from None
