"""A fitted place model under its name, and its form in a model file."""

import os
from collections.abc import Mapping
from typing import Any, Self

from factorloom._poi import updates
from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.storage import visits_from_contents, visits_to_contents
from factorloom._poi.live.lock import ReadWriteLock
from factorloom._poi.live.storage import live_from_contents, live_to_contents, without_user
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.params import MIN_VISITORS
from factorloom._poi.registry import model_class
from factorloom._poi.repeats import digest_of
from factorloom._recommend.query.catalog import UNKNOWN
from factorloom._runtime.parameters import check_number
from factorloom._storage import Contents, TakenBatches
from factorloom._tables import ReadOptions
from factorloom.errors import InputError


class FittedPlaces:
    """Whoever reads it while another thread may update it holds `lock.reading()`."""

    def __init__(self, name: str, model: Model, split: str, seed: int, min_visitors: int) -> None:
        self.name, self.model, self.split, self.seed = name, model, split, seed
        self.catalog, self.lock = (
            PlaceCatalog(model.visits, model.live, min_visitors),
            ReadWriteLock(),
        )
        # The digests of the batches taken. They outlast `forget`, so that a retried batch brings nobody back.
        self._digests = set() if model.visits.digest is None else {model.visits.digest}

    def update(
        self, source: Any, columns: Mapping[str, str | None] | None, options: ReadOptions
    ) -> None:
        """Nothing changes until every row has been read. A batch that the model has taken is skipped."""
        arrivals = self.catalog.update_reader.read(source, columns, options)
        if not arrivals:
            return
        digest = digest_of(arrivals)
        is_file = isinstance(source, str | os.PathLike)
        with self.lock.writing():
            if TakenBatches(self._digests).is_repeat(
                digest, str(source) if is_file else "this table"
            ):
                return
            self.model.observe(updates.update(self.catalog, arrivals))
            if (
                is_file or self.model.visits.time is not None
            ):  # With no date, equal rows in memory are new events.
                self._digests.add(digest)

    def set_min_visitors(self, min_visitors: int) -> None:
        with self.lock.writing():
            self.catalog.set_min_visitors(min_visitors)

    def forget(self, user: str | None, threads: int | None) -> None:
        with self.lock.writing():
            if (code := int(self.catalog.user_codes([user])[0])) == UNKNOWN:
                raise InputError(f"the model has no user {user!r}")
            live, users, places = without_user(self.catalog.live, code)
            run = FitContext(self.split, self.seed, threads, min_visitors=self.catalog.min_visitors)
            model = self.model.restricted(live, users, places, run)
            model.observe(live.later)
            self.model, self.catalog = (
                model,
                PlaceCatalog(live.visits, live, self.catalog.min_visitors),
            )

    def to_contents(self) -> Contents:
        """Its arrays may be views of the model's own, so hold the lock for as long as they are in use."""
        meta = {"model": self.name, "split": self.split, "seed": self.seed}
        meta |= {"min_visitors": self.catalog.min_visitors}
        contents = Contents(meta | {"settings": self.model.settings, "given": self.model.given})
        contents.add("checkins", visits_to_contents(self.model.visits))
        contents.add("later", live_to_contents(self.model.live))
        contents.add("state", self.model.state())
        TakenBatches(self._digests).add_to(contents)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta, kind = contents.meta, model_class(contents.meta["model"])
        model, visits = kind(**meta["given"]), visits_from_contents(contents.part("checkins"))
        model.settings, model.visits = kind(**meta["settings"]).settings, visits
        if "later" in meta:
            model.live = live_from_contents(contents.part("later"), visits)
        model.restore(contents.part("state"))
        model.observe(model.live.later)
        min_visitors = meta.get("min_visitors", MIN_VISITORS)  # Format 1 had no threshold.
        check_number("min_visitors", min_visitors, 0, 10**9)
        fitted = cls(
            meta["model"], model, split_kind(visits, meta["split"]), meta["seed"], min_visitors
        )
        fitted._digests.update(TakenBatches.from_contents(contents).digests)
        return fitted
