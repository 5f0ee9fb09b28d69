"""The routes under /models."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from factorloom._server import schemas
from factorloom._server.bare_routes import add_bare_route, read_body
from factorloom._server.clicks import ServedClicks
from factorloom._server.live_routes import add_live_routes
from factorloom._server.recommenders import add_recommender_routes
from factorloom._server.replies import answer, reply
from factorloom._server.served_recommender import ServedRecommender
from factorloom._server.sharing import Served
from factorloom._server.typed_text import read_typed_row
from factorloom._server.writer import Writer

S = TypeVar("S")

# Predicting this many rows takes less time than handing them to a thread would.
_MAX_ROWS_WITHOUT_A_THREAD = 16


def add_model_routes(app: FastAPI, models: dict[str, Served], writer: Writer | None) -> None:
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

    def find_recommender(name: str) -> ServedRecommender:
        return find_model_of_class(name, ServedRecommender)  # type: ignore[type-abstract]

    # Routes are tried in order, so those that must be fastest are added first.
    _add_click_routes(app, lambda name: find_model_of_class(name, ServedClicks))

    add_live_routes(app, find_recommender, writer)

    @app.get("/models")
    def list_models() -> Response:
        """Each model's name, with what `factorloom info` shows."""
        summaries = [{"name": name, **model.summary} for name, model in list(models.items())]
        return reply({"models": summaries})

    @app.get("/models/{name}")
    def describe(name: str) -> Response:
        """The same for one model, with an example request and what the page draws."""
        return reply({"name": name, **find_model(name).details})

    add_recommender_routes(app, find_recommender)


def _add_click_routes(app: FastAPI, find_model: Callable[[str], ServedClicks]) -> None:
    async def predict(request: Request) -> Response:
        """The probability of the positive class, the value or the likeliest class, for each row."""
        rows = (await read_body(request, schemas.Predict)).rows
        model = find_model(request.path_params["name"])
        if len(rows) <= _MAX_ROWS_WITHOUT_A_THREAD:
            predictions = model.predict(rows)
        else:
            predictions = await run_in_threadpool(model.predict, rows)
        return answer(model, **predictions)

    add_bare_route(app, "/models/{name}/predict", predict, schemas.Predict, schemas.Predictions)

    @app.post("/models/{name}/rank", response_model=schemas.RankedCandidates)
    def rank(name: str, body: schemas.Rank) -> Response:
        """The best k candidates for one context, each by its position from 0."""
        model = find_model(name)
        return answer(model, **model.rank(body))

    @app.post("/models/{name}/read", response_model=schemas.ReadRow)
    def read(name: str, body: schemas.TypedRow) -> Response:
        """A row that a person typed, with any decimal commas turned into points."""
        model = find_model(name)
        return answer(model, row=read_typed_row(model.model, body.row))

    @app.post("/models/{name}/explain", response_model=schemas.Explanations)
    def explain(name: str, body: schemas.Explain) -> Response:
        """The terms that add up to each row's score."""
        model = find_model(name)
        return answer(model, rows=model.explain(body.rows, body.top, body.by_field))
