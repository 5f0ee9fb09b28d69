"""A model that is ready to answer, with what the page shows of it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.encoding.fields import FIRST, Categories, Field, Numbers
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.explain import Explainer, strongest_crosses
from factorloom._click.model import FittedModel
from factorloom._click.ranking import Candidates
from factorloom._items.recommender import ItemRecommender
from factorloom._loading import open_model
from factorloom._poi.recommender import Recommender
from factorloom._server.items import ServedItems
from factorloom._tables import text_of
from factorloom.errors import InputError

_CROSSES_SHOWN, _DOTS_SHOWN, _USERS_SHOWN = 15, 4000, 50


class ServedClicks:
    def __init__(self, model: FittedModel) -> None:
        self._model, self._explainer = model, Explainer(model)
        example, crosses = self._example(), []
        self.explain([example], 1, False)  # These compile their kernels now, and not in a request.
        self.predict([example])
        self.rank(dict(list(example.items())[1:]) or {"features": ""}, [dict(list(example.items())[:1])], 1)
        with contextlib.suppress(InputError):  # A linear model has none.
            crosses = strongest_crosses(model, _CROSSES_SHOWN).select("cross", "contribution").to_dicts()
        self.summary = model.describe()
        self.details = self.summary | {"crosses": crosses, "example": {"rows": [example]}}

    def predict(self, rows: Sequence[dict[str, Any]]) -> list[float]:
        predictions: list[float] = []
        try:
            for row in rows:
                predictions.append(self._model.predict_row(row))
        except InputError as error:
            raise InputError(f"rows[{len(predictions)}]: {error}") from None
        return predictions

    def rank(self, context: dict[str, Any], candidates: Sequence[dict[str, Any]], k: int) -> list[dict[str, Any]]:
        return Candidates(self._model, candidates).rank(context, k).to_dicts()

    def explain(self, rows: Sequence[dict[str, Any]], top: int, by_field: bool) -> list[dict[str, Any]]:
        self.predict(rows)  # So that a bad row is refused by its number.
        return self._explainer.raw_rows(rows, top, by_field) if rows else []

    def _example(self) -> dict[str, Any]:
        encoder = self._model.encoder
        if isinstance(encoder, TableEncoder):
            uses = np.split(self._model.members[0].squares[:, 0], encoder.offsets[1:-1])
            return {field.column: _usual_value(field, used) for field, used in zip(encoder.fields, uses, strict=True)}
        firsts = np.unique(encoder.id_fields, return_index=True)[1]
        fields = [
            f"{encoder.field_ids[field]}:" if encoder.field_ids.size else "" for field in encoder.id_fields[firsts]
        ]
        return {"features": " ".join(f"{field}{id_}:1" for field, id_ in zip(fields, encoder.ids[firsts], strict=True))}


def _usual_value(field: Field, uses: np.ndarray) -> Any:
    if isinstance(field, Categories):
        return field.values[int(uses[FIRST:].argmax())] if field.values else "any"
    if isinstance(field, Numbers):
        known = np.sort(field.edges if field.edges.size else field.frequent)
        middle = float(f"{known[len(known) // 2]:.4g}") if known.size else 0.0
        return middle if field.strict else round(middle)
    return "2024-05-17 19:30"


class ServedPlaces:
    def __init__(self, recommender: Recommender) -> None:
        self.recommender = recommender.set_params(threads=1)  # Requests already run side by side.
        self._users = recommender.users().sort("places", descending=True, maintain_order=True)["user"]
        for hour in range(24):
            recommender.recommend(self._users[0], hour)
        recommender.recommend(self._users[0], at="now", include_visited=True)
        explains = True
        try:
            recommender.recommend(self._users[0], 12, explain=True)
        except InputError:
            explains = False
        located = recommender.places().select(pl.col("^(lat|lon)$")).drop_nulls().to_numpy()
        self.summary = recommender.describe()
        dots = located[:: 1 + len(located) // _DOTS_SHOWN].round(5).tolist()
        self.details = self.summary | {
            "explains": explains,
            "positions": dots,
            "example": {"user": self._users[len(self._users) // 4], "hour": 19},
        }

    def users(self, prefix: str) -> list[str]:
        """Some users whose ids begin so, those with the most places first."""
        return self._users.filter(self._users.str.starts_with(text_of(prefix) or ""))[:_USERS_SHOWN].to_list()


Served = ServedClicks | ServedItems | ServedPlaces


def open_served(path: Path) -> Served:
    model = open_model(path)
    if isinstance(model, ItemRecommender):
        return ServedItems(model)
    return ServedClicks(model) if isinstance(model, FittedModel) else ServedPlaces(model)


def records(table: pl.DataFrame) -> list[dict[str, Any]]:
    return table.fill_nan(None).to_dicts()
