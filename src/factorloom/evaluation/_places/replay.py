"""Later check-ins, put to a model one by one: it is told of all before each, and asked where the user goes next."""

import datetime
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import polars as pl

from factorloom._poi import updates
from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.preparation import local_times
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import local_wall
from factorloom._poi.data.visits import Visits
from factorloom._poi.recommender import Recommender, fitted_of
from factorloom._recommend.query.catalog import UNKNOWN
from factorloom._runtime.messages import progress, showing
from factorloom._runtime.parameters import check_number
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._ranking import Bootstrap, Scores

LISTS = {"any": "all visits", "new": "new places"}
MRR = "mrr@10"
MEASURES = ("acc@1", "acc@5", "acc@10", MRR)
_LENGTH = 10
_EPOCH = datetime.datetime(1970, 1, 1)


class Player(Protocol):
    """A fitted model in a replay, which changes it."""

    def tell(self, rows: Sequence[Arrival]) -> None: ...

    def ask(
        self, user: str, k: int, at: datetime.datetime | None, *, include_visited: bool
    ) -> list[str]: ...


@dataclass(frozen=True)
class OwnPlayer:
    recommender: Recommender

    def tell(self, rows: Sequence[Arrival]) -> None:
        fitted = fitted_of(self.recommender)
        fitted.model.observe(updates.update(fitted.catalog, rows, is_replay=True))

    def ask(
        self, user: str, k: int, at: datetime.datetime | None, *, include_visited: bool
    ) -> list[str]:
        return self.recommender.recommend(user, k=k, at=at, include_visited=include_visited)[
            "place"
        ].to_list()


@dataclass(frozen=True, eq=False)
class ReplayTest:
    rows: list[Arrival]  # In order of time.
    asked: np.ndarray  # The rows that are scored.
    new: np.ndarray  # Whether each of those is the user's first check-in at its place.
    sorts: dict[str, int]  # How many rows were of each sort.
    timezone: str
    timed: bool
    seed: int

    @classmethod
    def read(
        cls,
        catalog: PlaceCatalog,
        source: Any,
        columns: Mapping[str, str] | None = None,
        options: ReadOptions | None = None,
        *,
        sample: int,
        timed: bool = True,
        seed: int = 0,
    ) -> Self:
        """The check-ins that follow those of a catalog. At most `sample` of them are scored, or all if that is 0."""
        check_number("sample", sample, 0, 2**63)
        if catalog.visits.time is None or (
            isinstance(source, Checkins) and source._visits.time is None
        ):
            raise InputError(
                "a test of the next place needs dates, and these check-ins have only hours"
            )
        if isinstance(source, Checkins):
            given = arrivals_of(source._visits)
        else:
            given = catalog.update_reader.read(source, columns, options or ReadOptions())
        if not (
            rows := sorted(_later(catalog, given), key=lambda row: row.wall - _known(row.offset))
        ):
            name = source if isinstance(source, str | os.PathLike) else "the test rows"
            raise InputError(
                f"{name}: no check-in is later than its user's last; were they part of the training data?"
            )
        asked = np.sort(np.random.default_rng(seed).permutation(len(rows))[: sample or None])
        new, unvisited = _firsts(catalog, rows)
        sorts = {
            "rows": len(given),
            "skipped_earlier": len(given) - len(rows),
            "not_sampled": len(rows) - len(asked),
        }
        sorts["missed_unknown_places"] = int(unvisited[asked].sum())
        return cls(rows, asked, new[asked], sorts, catalog.visits.timezone, timed, seed)

    def ranks(self, player: Player, *, with_new: bool = True) -> dict[str, np.ndarray]:
        """For each of LISTS, the rank of the right place in each of its queries; infinite for a miss."""
        ranks: dict[str, list[float]] = {name: [] for name in LISTS}
        told = 0
        with progress("Replaying", len(self.asked)) as advance, showing(False):
            for position, new in zip(self.asked.tolist(), self.new.tolist(), strict=True):
                if position > told:
                    player.tell(self.rows[told:position])
                row, told = self.rows[position], position
                at = time_of_row(row, self.timezone) if self.timed else None
                for name in LISTS if new and with_new else ["any"]:
                    listed = player.ask(str(row.user), _LENGTH, at, include_visited=name == "any")
                    ranks[name].append(
                        listed.index(row.place) + 1 if row.place in listed else math.inf
                    )
                advance()
        return {name: np.array(found, float) for name, found in ranks.items()}

    @cached_property
    def bootstraps(self) -> dict[str, Bootstrap]:
        """For each of LISTS that has a query."""
        users = pl.Series([self.rows[position].user for position in self.asked], dtype=pl.String)
        parts = {"any": users, "new": users.filter(self.new)}
        return {name: Bootstrap.over(part, self.seed) for name, part in parts.items() if len(part)}

    def figures(self, ranks: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """For each of LISTS, its number of queries, and its measures with their intervals."""
        figures: dict[str, Any] = {name: {"queries": len(ranks[name])} for name in LISTS}
        for name, bootstrap in self.bootstraps.items():
            figures[name] |= bootstrap.summary([measures(ranks[name])])
            del figures[name]["by_slot"]
        return figures


def measures(ranks: np.ndarray) -> Scores:
    return {f"acc@{k}": (ranks <= k).astype(float) for k in (1, 5, 10)} | {MRR: 1 / ranks}


def time_of_row(row: Arrival, timezone: str) -> datetime.datetime:
    """A row's time as it was written, or as its own zone shows it. The zone of its place would give the place away."""
    if row.zone is not None or math.isnan(row.offset):
        return _EPOCH + datetime.timedelta(
            seconds=local_wall(row.wall, row.offset, timezone, row.zone, own_zone=True)
        )
    zone = datetime.timezone(datetime.timedelta(seconds=row.offset))
    return (_EPOCH + datetime.timedelta(seconds=row.wall)).replace(tzinfo=zone)


def arrivals_of(visits: Visits) -> list[Arrival]:
    """Dated check-ins in order of time, each on its local clock. None has a position that comes from another."""
    assert visits.time is not None
    visits, size = visits.take(np.argsort(visits.time, kind="stable")), len(visits)
    assert visits.time is not None
    coordinates = np.full((size, 2), np.nan) if visits.coordinates is None else visits.coordinates
    if visits.listed_coordinates is not None:
        coordinates = np.where(
            np.isnan(listed := visits.listed_coordinates[visits.place]), coordinates, listed
        )
    places, names, categories = (
        [None] * size if texts is None else texts.gather(visits.place).to_list()
        for texts in (visits.place_ids, visits.place_names, visits.place_categories)
    )
    users, walls = (
        visits.user_ids.gather(visits.user).to_list(),
        local_times(visits).astype(np.int64).tolist(),
    )
    unknown = [math.nan] * size
    when = walls, unknown, [None] * size, unknown
    return list(map(Arrival, users, places, *when, *coordinates.T.tolist(), names, categories))


def _known(offset: float) -> float:
    return 0 if math.isnan(offset) else offset


def _later(catalog: PlaceCatalog, rows: Sequence[Arrival]) -> list[Arrival]:
    """The rows that come after all of their user's check-ins. Of any other, the model has seen the outcome."""
    users, places = (
        catalog.user_codes(row.user for row in rows),
        catalog.item_codes(row.place for row in rows),
    )
    latest = {
        user: catalog.live.history(user)["time"].max(initial=-(2**62))
        for user in set(users.tolist())
    }

    def local(row: Arrival, user: int, place: int) -> float:
        zone = row.zone or (None if math.isnan(row.offset) else catalog.zone(user, place))
        return local_wall(
            row.wall, row.offset, catalog.visits.timezone, zone, own_zone=row.zone is not None
        )

    coded = zip(rows, users.tolist(), places.tolist(), strict=True)
    return [
        row
        for row, user, place in coded
        if user == UNKNOWN or local(row, user, place) > latest[user]
    ]


def _firsts(catalog: PlaceCatalog, rows: Sequence[Arrival]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row is the first at its place by its user, and by anybody."""
    own = {
        user: set(catalog.ids_of(catalog.seen(user)[0]).to_list())
        for user in {row.user for row in rows}
    }
    visited = set(catalog.ids_of(np.flatnonzero(catalog.visitors())).to_list())
    firsts = np.zeros((2, len(rows)), bool)
    for position, row in enumerate(rows):
        firsts[:, position] = row.place not in own[row.user], row.place not in visited
        own[row.user].add(row.place)
        visited.add(row.place)
    return firsts[0], firsts[1]
