"""A test of the next place. Later check-ins are replayed in order of time.

Before each one that is scored, the model takes in all the earlier ones, and is asked where the user
goes next.
"""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.preparation import local_times
from factorloom._poi.data.reading.arrivals import Arrival
from factorloom._poi.data.reading.local_time import local_wall
from factorloom._poi.data.visits import Visits
from factorloom._poi.recommender import Recommender
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.recommender import fitted_of
from factorloom._runtime.messages import progress, showing
from factorloom.errors import InputError
from factorloom.evaluation._bootstrap import Bootstrap
from factorloom.evaluation._options import ReplayOptions, TestSet
from factorloom.evaluation._questions import (
    NEXT_NEW_PLACE,
    NEXT_PLACE,
    PLACE_REPLAY_QUESTIONS,
    Question,
)
from factorloom.evaluation._scores import NEXT_LIST_LENGTH, Scores, rank_scores

_EPOCH = datetime.datetime(1970, 1, 1)
_NEVER = -(2**62)


class ReplayModel(Protocol):
    """A fitted model, as a replay uses it. The replay changes it."""

    def add_checkins(self, rows: Sequence[Arrival]) -> None: ...

    def list_places(
        self, user: str, k: int, at: datetime.datetime | None, *, include_visited: bool
    ) -> list[str]: ...


@dataclass(frozen=True)
class ReplayedRecommender:
    """A `Recommender` as a `ReplayModel`."""

    recommender: Recommender

    def add_checkins(self, rows: Sequence[Arrival]) -> None:
        fitted_of(self.recommender).replay(rows)

    def list_places(
        self, user: str, k: int, at: datetime.datetime | None, *, include_visited: bool
    ) -> list[str]:
        table = self.recommender.recommend(user, k=k, at=at, include_visited=include_visited)
        return table["place"].to_list()


@dataclass(frozen=True, eq=False)
class PlaceReplay:
    """The check-ins to replay, and those of them that are scored."""

    rows: list[Arrival]  # In order of time.
    scored: np.ndarray  # The positions in `rows` of those that are scored.
    is_first_visit: np.ndarray  # Whether each scored row is its user's first at the place.
    row_counts: dict[str, int]  # How many rows were read, skipped and bound to be missed.
    timezone: str
    options: ReplayOptions

    @classmethod
    def read(cls, catalog: PlaceCatalog, test: TestSet, options: ReplayOptions) -> Self:
        """Read the check-ins that follow those of a catalogue, and draw the ones to score."""
        given = _read_dated_rows(catalog, test)
        rows = sorted(_later_than_known(catalog, given), key=_utc_seconds)
        if not rows:
            raise InputError(
                f"{test.name}: no check-in is later than its user's last; "
                "were they part of the training data?"
            )
        shuffled = np.random.default_rng(options.seed).permutation(len(rows))
        scored = np.sort(shuffled[: options.sample or None])
        new_to_user, new_to_all = _find_first_visits(catalog, rows)
        row_counts = {
            "rows": len(given),
            "skipped_earlier": len(given) - len(rows),
            "not_sampled": len(rows) - len(scored),
            "missed_unknown_places": int(new_to_all[scored].sum()),
        }
        return cls(rows, scored, new_to_user[scored], row_counts, catalog.visits.timezone, options)

    @cached_property
    def bootstraps(self) -> dict[Question, Bootstrap | None]:
        users = pl.Series([self.rows[position].user for position in self.scored], dtype=pl.String)
        new_users = users.filter(self.is_first_visit)
        return {
            NEXT_PLACE: Bootstrap(users, self.options.seed),
            NEXT_NEW_PLACE: Bootstrap(new_users, self.options.seed) if len(new_users) else None,
        }

    def score(
        self, model: ReplayModel, questions: Sequence[Question] = PLACE_REPLAY_QUESTIONS
    ) -> dict[Question, Scores]:
        """Replay the check-ins through a model, and score its lists on these questions."""
        ranks: dict[Question, list[float]] = {question: [] for question in questions}
        n_added = 0
        queries = zip(self.scored.tolist(), self.is_first_visit.tolist(), strict=True)
        with progress("Replaying", len(self.scored)) as advance, showing(False):
            for position, is_first_visit in queries:
                if position > n_added:
                    model.add_checkins(self.rows[n_added:position])
                    n_added = position
                row = self.rows[position]
                if NEXT_PLACE in ranks:
                    ranks[NEXT_PLACE].append(self._rank(model, row, include_visited=True))
                if NEXT_NEW_PLACE in ranks and is_first_visit:
                    ranks[NEXT_NEW_PLACE].append(self._rank(model, row, include_visited=False))
                advance()
        return {question: rank_scores(np.array(ranks[question], float)) for question in questions}

    def _rank(self, model: ReplayModel, row: Arrival, *, include_visited: bool) -> float:
        """The rank of the row's place in the model's list, or infinity if it is not there."""
        at = time_of_row(row, self.timezone) if self.options.timed else None
        listed = model.list_places(
            str(row.user), NEXT_LIST_LENGTH, at, include_visited=include_visited
        )
        return listed.index(row.place) + 1 if row.place in listed else math.inf


def datetime_of(seconds: float) -> datetime.datetime:
    """The date and time, with no zone, at this many seconds since 1970."""
    return _EPOCH + datetime.timedelta(seconds=seconds)


def time_of_row(row: Arrival, timezone: str) -> datetime.datetime:
    """A row's time as it was written, or in the zone that the row itself names.

    The zone of the row's place is not used, because it would hint at the answer.
    """
    if row.zone is not None or math.isnan(row.offset):
        return datetime_of(local_wall(row.wall, row.offset, timezone, row.zone, own_zone=True))
    zone = datetime.timezone(datetime.timedelta(seconds=row.offset))
    return datetime_of(row.wall).replace(tzinfo=zone)


def _utc_seconds(row: Arrival) -> float:
    return row.wall if math.isnan(row.offset) else row.wall - row.offset


def _read_dated_rows(catalog: PlaceCatalog, test: TestSet) -> list[Arrival]:
    visits = test.source._visits if isinstance(test.source, Checkins) else None
    if catalog.visits.time is None or (visits is not None and visits.time is None):
        raise InputError(
            "a test of the next place needs dates, and these check-ins have only hours"
        )
    if visits is None:
        return catalog.update_reader.read(test.source, test.columns, test.reading)
    return _rows_of_visits(visits)


def _rows_of_visits(visits: Visits) -> list[Arrival]:
    """Dated check-ins in order of time, each on its local clock.

    A row has its place's listed position or its own. It never has one from a later row.
    """
    assert visits.time is not None
    visits = visits.take(np.argsort(visits.time, kind="stable"))
    coordinates = visits.coordinates
    if coordinates is None:
        coordinates = np.full((len(visits), 2), np.nan)
    if visits.listed_coordinates is not None:
        listed = visits.listed_coordinates[visits.place]
        coordinates = np.where(np.isnan(listed), coordinates, listed)

    def of_each_place(texts: pl.Series | None) -> pl.Series | None:
        return None if texts is None else texts.gather(visits.place)

    table = pl.DataFrame(
        {
            "user": visits.user_ids.gather(visits.user),
            "place": of_each_place(visits.place_ids),
            "wall": local_times(visits).astype(np.int64),
            "offset": math.nan,
            "zone": None,
            "weekday": math.nan,
            "lat": coordinates[:, 0],
            "lon": coordinates[:, 1],
            "name": of_each_place(visits.place_names),
            "category": of_each_place(visits.place_categories),
        }
    )
    return [Arrival(*cells) for cells in table.iter_rows()]


def _later_than_known(catalog: PlaceCatalog, rows: Sequence[Arrival]) -> list[Arrival]:
    """Keep the rows that follow all their user's check-ins. The model has seen past any other."""
    users = catalog.user_codes(row.user for row in rows).tolist()
    places = catalog.item_codes(row.place for row in rows).tolist()
    latest = {user: catalog.live.history(user)["time"].max(initial=_NEVER) for user in set(users)}

    def local_seconds(row: Arrival, user: int, place: int) -> float:
        zone = row.zone
        if not zone and not math.isnan(row.offset):
            zone = catalog.zone(user, place)
        timezone = catalog.visits.timezone
        return local_wall(row.wall, row.offset, timezone, zone, own_zone=row.zone is not None)

    return [
        row
        for row, user, place in zip(rows, users, places, strict=True)
        if user == UNKNOWN or local_seconds(row, user, place) > latest[user]
    ]


def _find_first_visits(
    catalog: PlaceCatalog, rows: Sequence[Arrival]
) -> tuple[np.ndarray, np.ndarray]:
    """Say whether each row is the first at its place by its user, and the first by anybody."""
    users = {row.user for row in rows}
    visited_by = {user: set(catalog.ids_of(catalog.seen(user)[0]).to_list()) for user in users}
    visited = set(catalog.ids_of(np.flatnonzero(catalog.visitors())).to_list())
    new_to_user = np.zeros(len(rows), bool)
    new_to_all = np.zeros(len(rows), bool)
    for position, row in enumerate(rows):
        new_to_user[position] = row.place not in visited_by[row.user]
        new_to_all[position] = row.place not in visited
        visited_by[row.user].add(row.place)
        visited.add(row.place)
    return new_to_user, new_to_all
