"""The models of a comparison: ours, by name or with settings, and the user's own."""

import copy
import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.preparation import local_times
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import local_time_of
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.models.baselines import MODELS as BASELINES
from factorloom._poi.recommender import Recommender
from factorloom._poi.registry import model_class
from factorloom._recommend.query.catalog import UNKNOWN
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._tables import text_of
from factorloom.errors import InputError
from factorloom.evaluation._places.replay import time_of_row

_COLUMNS = pl.Schema(
    {"user": pl.String(), "place": pl.String(), "time": pl.Datetime("us"), "hour": pl.Int64()}
    | {"lat": pl.Float64(), "lon": pl.Float64(), "category": pl.String()}
)


@dataclass(frozen=True)
class Entrant:
    name: str | None  # In the registry; None for the user's own model.
    kind: type[Model]
    given: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any) -> "Entrant":
        if isinstance(model, str):
            return cls(model.lower(), model_class(model.lower()))
        if isinstance(model, Recommender):
            params = model.get_params()
            kind = model_class(params["model"])
            return cls(
                params["model"],
                kind,
                kind(**{name: params.get(name) for name in kind.defaults}).given,
            )
        if isinstance(model, type) or not all(
            callable(getattr(model, name, None)) for name in ("fit", "recommend")
        ):
            raise InputError(
                f"`models` takes names, recommenders and objects with fit and recommend, not {model!r}"
            )
        return cls(None, type("Guest", (Guest,), {"original": model}))

    @property
    def is_baseline(self) -> bool:
        return self.name in BASELINES


def entrants_of(models: Any) -> dict[str, Entrant]:
    """By their labels: the keys of a mapping, or else each model's name or class. A wrong model is refused."""
    if isinstance(models, Mapping):
        return {str(label): Entrant.of(model) for label, model in models.items()}
    found: dict[str, Entrant] = {}
    for model in (
        models if isinstance(models, Iterable) and not isinstance(models, str) else [models]
    ):
        entrant = Entrant.of(model)
        if found.setdefault(label := entrant.name or type(model).__name__, entrant) != entrant:
            raise InputError(
                f"two of `models` are called {label}; pass a dict, whose keys are their names"
            )
    return found


def with_solver(entrants: dict[str, Entrant], solver: str | None) -> dict[str, Entrant]:
    """The same, with this solver for each form of TenMF that was not given one."""
    if solver is None:
        return entrants
    forms = {label: each for label, each in entrants.items() if str(each.name).startswith("tenmf")}
    if not forms:
        raise InputError("`solver` is for the forms of TenMF, and none is among `models`")
    return entrants | {
        label: replace(each, given=each.kind(solver=solver).given | each.given)
        for label, each in forms.items()
    }


class Guest(Model):
    """A copy of the user's own model, which works in ids and tables. It can be tested by the hour, or in a replay."""

    original: ClassVar[Any]

    def learn(self, run: FitContext) -> None:
        self._model, self._catalog = copy.deepcopy(self.original), PlaceCatalog(self.visits)
        self._model.fit(_table(self.visits))

    def score(self, queries: Queries) -> np.ndarray:
        raise NotImplementedError("it gives only lists")

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        """A place that is unknown, or listed twice, takes up its rank and is never right."""
        ranking, users = Ranking.empty(len(queries), k), self.visits.user_ids.gather(queries.user)
        for items, user, hour in zip(ranking.items, users, queries.hour.tolist(), strict=True):
            listed = self._listed(user, k, hour=hour, at=None, include_visited=False)
            for rank, place in enumerate(self._catalog.item_codes(listed)):
                items[rank] = UNKNOWN if place in items or place >= self.visits.n_places else place
        return ranking

    def tell(self, rows: Sequence[Arrival]) -> None:
        if hasattr(self._model, "update"):
            self._model.update(self._rows_table(rows))

    def ask(
        self, user: str, k: int, at: datetime.datetime | None, *, include_visited: bool
    ) -> list[str]:
        at = at and self._local(at, user)
        return self._listed(user, k, hour=at and at.hour, at=at, include_visited=include_visited)

    def _listed(self, user: str, k: int, **query: Any) -> list[str]:
        listed = self._model.recommend(user, k=k, **query)
        listed = listed["place"] if hasattr(listed, "columns") else listed
        if isinstance(listed, str) or not isinstance(listed, Iterable):
            raise InputError(f"recommend must return place ids, the best first, not {listed!r}")
        return [text_of(place) or "" for place in islice(listed, k)]

    def _local(self, time: datetime.datetime, user: str | None) -> datetime.datetime:
        if time.tzinfo is None:
            return time
        zone = self._catalog.zone(int(self._catalog.user_codes([user])[0]))
        return datetime.datetime(1970, 1, 1) + datetime.timedelta(
            seconds=local_time_of(time, self.visits.timezone, zone)
        )

    def _rows_table(self, rows: Sequence[Arrival]) -> pl.DataFrame:
        times = [self._local(time_of_row(row, self.visits.timezone), row.user) for row in rows]
        cells = [
            (row.user, row.place, time, time.hour, row.lat, row.lon, row.category)
            for row, time in zip(rows, times, strict=True)
        ]
        return pl.DataFrame(cells, _COLUMNS, orient="row").fill_nan(None)


def _table(visits: Visits) -> pl.DataFrame:
    """Check-ins in order of time. What they lack is null."""
    if visits.time is not None:
        visits = visits.take(np.argsort(visits.time, kind="stable"))
    columns: dict[str, Any] = {
        "user": visits.user_ids.gather(visits.user),
        "place": visits.place_ids.gather(visits.place),
    }
    columns["time"] = None if visits.time is None else local_times(visits).astype("datetime64[us]")
    columns |= {"hour": visits.hour} | dict(
        zip(("lat", "lon"), visits.place_coordinates[visits.place].T, strict=True)
    )
    columns["category"] = (
        None if visits.place_categories is None else visits.place_categories.gather(visits.place)
    )
    return pl.DataFrame(columns).cast(_COLUMNS).fill_nan(None)
