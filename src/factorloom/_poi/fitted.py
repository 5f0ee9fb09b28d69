"""A fitted place model: how it answers, how it changes, and its form in a model file."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._poi import routes, updates
from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.reading.arrivals import Arrival, arrivals_digest
from factorloom._poi.data.reading.place_table import LaterPlaces, PlaceTable
from factorloom._poi.data.reading.roles import checked_place_columns
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.storage import visits_from_contents, visits_to_contents
from factorloom._poi.live.changed_places import compare_places, with_changed_places
from factorloom._poi.live.forgetting import Remainder, without_users
from factorloom._poi.live.storage import live_from_contents, live_to_contents
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.registry import model_class
from factorloom._poi.repeats import already_held
from factorloom._recommend.columns import CatalogColumns
from factorloom._recommend.fitted import FittedRecommender
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.reading.id_tables import is_table
from factorloom._recommend.store_mark import StoreMark
from factorloom._runtime.inputs import InputFile, names_files
from factorloom._runtime.parameters import check_number
from factorloom._storage import Contents, TakenBatches
from factorloom._tables import ReadOptions


class FittedPlaces(FittedRecommender[Queries]):
    popular_reason = routes.POPULAR_REASON

    model: Model
    catalog: PlaceCatalog

    def __init__(self, name: str, model: Model, split: str, seed: int, min_visitors: int) -> None:
        super().__init__()
        self.name = name
        self.model = model
        self.split = split
        self.seed = seed
        self.catalog = PlaceCatalog(model.visits, model.live, min_visitors)
        self._keep_columns(CatalogColumns.of_frame(model.visits.place_columns))
        if model.visits.store_mark:
            self.store_mark = StoreMark(*model.visits.store_mark)
        # The digests of the batches taken. They outlast `forget`, so a retry brings nobody back.
        self._digests = set() if model.visits.digest is None else {model.visits.digest}

    @property
    def fit_columns(self) -> Mapping[str, str]:
        return self.model.visits.roles

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        return routes.top(self.model, self.catalog, queries, k, eligible, threads)

    def top_popular(self, queries: Queries, k: int, eligible: Eligible) -> Ranking:
        return routes.top_popular(self.catalog, queries, k, eligible)

    def has_log_scores(self, queries: Queries) -> np.ndarray:
        return (queries.user != UNKNOWN) & self.model.gives_log_odds

    def reasons(self, queries: Queries, ranking: Ranking, eligible: Eligible) -> list[str] | None:
        return routes.reasons(self.model, self.catalog, queries, ranking, eligible)

    def similarity(self, item: int) -> np.ndarray:
        return routes.similarity(self.model, self.catalog, item)

    def read_ids(self, source: Any, role: str, reading: ReadOptions) -> pl.Series:
        if role == "place" and is_table(source):
            # This reader also knows the layouts of check-ins, such as those with no header.
            return self.catalog.read(source, ("place",), reading)["place"]
        return super().read_ids(source, role, reading)

    def update(
        self,
        source: Any,
        places: Any,
        columns: Mapping[str, str | None] | None,
        reading: ReadOptions,
        threads: int | None,
    ) -> None:
        """Add places and check-ins. Either may be None. It takes the locks itself."""
        later = None
        if places is not None:
            options = reading if source is None else reading.for_side_files()
            later = PlaceTable(places, options, checked_place_columns(columns)).read_later()
            reading = reading.beside_side_files()
        arrivals = (
            [] if source is None else self.catalog.update_reader.read(source, columns, reading)
        )
        with self.changing:
            if later:
                updates.warn_of_private_places(self.catalog, later.facts)
                self.change_places(later, threads)
            if arrivals:
                self._take(arrivals, source)

    def change_places(self, later: LaterPlaces, threads: int | None) -> None:
        """New places cost little. A new fact about a known one means counting all over again."""
        with self.changing:
            added, changed = compare_places(self.catalog.live.places, later.facts)
            with self.lock.write_lock():
                updates.add_places(self.catalog, added)
                self.catalog.set_columns(self.catalog.columns.updated(later.columns))
            if changed:
                live = with_changed_places(self.catalog.live, changed)
                visits = live.visits
                everything = np.ones(visits.n_users, bool), np.ones(visits.n_places, bool)
                self._move_to(Remainder(live, *everything), threads)

    def take_stored(self, arrivals: Sequence[Arrival]) -> None:
        """Add check-ins from a server's store, but for those that the fit had too."""
        with self.changing, self.lock.write_lock():
            self._add(arrivals, functools.partial(already_held, n_rows=len(self.model.visits)))
            updates.mark_homes(self.catalog, arrivals)

    def _take(self, arrivals: Sequence[Arrival], source: Any) -> None:
        """Add check-ins, unless the model has taken this batch."""
        digest = arrivals_digest(arrivals)
        is_file = names_files(source)
        name = str(InputFile.of(source)) if is_file else "this table"
        # With no dates, the same rows in memory are taken to be new visits.
        is_recognisable = is_file or self.model.visits.time is not None
        with self.lock.write_lock():
            if not TakenBatches(self._digests).is_repeat(digest, name):
                was_taken = self._add(arrivals, already_held)
                if was_taken and is_recognisable:
                    self._digests.add(digest)
            updates.mark_homes(self.catalog, arrivals)

    def replay(self, arrivals: Sequence[Arrival]) -> None:
        """Add the rows of a test, counting even those that repeat a stored check-in."""
        self._add(arrivals, find_held=None)
        updates.mark_homes(self.catalog, arrivals)

    def _add(self, arrivals: Sequence[Arrival], find_held: updates.FindHeld | None) -> bool:
        """Add rows to the model. Return False if all of them had to be dropped."""
        usable = updates.without_stray_dates(self.catalog, arrivals)
        if usable:
            self.model.observe(updates.add_checkins(self.catalog, usable, find_held))
        return bool(usable)

    def forget(self, users: np.ndarray, threads: int | None) -> None:
        self._move_to(without_users(self.catalog.live, users), threads)

    def _move_to(self, remainder: Remainder, threads: int | None) -> None:
        """Make the model for a new state, and put it in place."""
        live, kept_users, kept_places = remainder
        min_visitors = self.catalog.min_visitors
        run = FitContext(self.split, self.seed, threads, min_visitors=min_visitors)
        model = self.model.restricted(live, kept_users, kept_places, run)
        model.observe(live.later)
        catalog = PlaceCatalog(live.visits, live, min_visitors)
        columns = self.catalog.columns
        with self.lock.write_lock():
            self.model = model
            self.catalog = catalog
            self._keep_columns(columns)

    def _keep_columns(self, columns: CatalogColumns) -> None:
        """A place that has left the model leaves no row behind."""
        if columns.texts:
            self.catalog.set_columns(columns.only(self.catalog.items.to_list()))

    def describe(self) -> dict[str, Any]:
        model = self.model
        described = Checkins(model.visits).describe()
        data = {name: value for name, value in described.items() if value != {}}
        n_later = len(model.live.later)
        if n_later:
            data["users"] = len(self.catalog.users)
            data["places"] = int(np.count_nonzero(self.catalog.visitors()))
            data["checkins"] = len(model.visits) + n_later
            data["checkins_since_fit"] = n_later
        return {
            "model": self.name,
            **data,
            "split": self.split,
            "seed": self.seed,
            "min_visitors": self.catalog.min_visitors,
            "settings": dict(model.settings),
            **model.facts(),
        }

    def constructor_arguments(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "split": self.split,
            "min_visitors": self.catalog.min_visitors,
            "random_state": self.seed,
            **self.model.given,
        }

    def to_contents(self) -> Contents:
        meta = {
            "model": self.name,
            "split": self.split,
            "seed": self.seed,
            "min_visitors": self.catalog.min_visitors,
            "settings": self.model.settings,
            "given": self.model.given,
        }
        contents = Contents(meta)
        contents.add("checkins", visits_to_contents(self.model.visits))
        contents.add("later", live_to_contents(self.model.live))
        contents.add("state", self.model.state())
        TakenBatches(self._digests).add_to(contents)
        self._add_shared_parts(contents)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        make_model = model_class(meta["model"])
        model = make_model(**meta["given"])
        model.settings = make_model(**meta["settings"]).settings
        model.visits = visits_from_contents(contents.part("checkins"))
        model.live = live_from_contents(contents.part("later"), model.visits)
        model.restore(contents.part("state"))
        model.observe(model.live.later)

        check_number("min_visitors", meta["min_visitors"], 0, 10**9)
        split = split_kind(model.visits, meta["split"])
        fitted = cls(meta["model"], model, split, meta["seed"], meta["min_visitors"])
        fitted._digests.update(TakenBatches.from_contents(contents).digests)
        fitted._restore_shared_parts(contents)
        return fitted
