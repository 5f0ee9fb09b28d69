"""A whole item fit.

1. Hold out some events, and choose the first stage's settings on them.
2. If the events have times, train a second stage on the held-out ones. Its first stage has not
   seen them, just as the final one will not have seen the future.
3. Meanwhile, fit the first stage again, on all the events.

The clock plays no part unless the user gave a time budget.
"""

import math
import time
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from factorloom._items import links
from factorloom._items.data.dataset import ItemData
from factorloom._items.fm.machine import ItemFM
from factorloom._items.fm.training import train_epochs
from factorloom._items.holdout import HoldOut, hold_out
from factorloom._items.model import ItemModel
from factorloom._items.params import PARTS, ItemSettings
from factorloom._items.privacy import shared_data
from factorloom._items.ranker.model import RankerWeights
from factorloom._items.ranker.training import can_train_ranker, train_ranker
from factorloom._items.settings import FirstStageSettings
from factorloom._items.tuning import ItemTuner, Validation
from factorloom._runtime.messages import notice, progress, warn
from factorloom._runtime.run import Run
from factorloom._runtime.threads import SideThread, Workers, single_threaded_blas
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

_MOST_TUNED_EVENTS = 1_800_000  # With more events, the default settings stand.
_TUNED_EVENTS_A_SECOND = 15_000  # The same limit, for each second of a time budget.
# The share of a time budget that may have passed by the end of each step.
_BUDGET_SHARES = {"links": 0.15, "machine": 0.4, "join": 0.45, "ranker": 0.6, "all": 1.0}
_LINKS_SHARE = 0.6  # Of the time that is left for a first stage.


class ItemFit(NamedTuple):
    model: ItemModel
    ranker: RankerWeights | None
    validation: Validation


def fit_model(data: ItemData, asked: ItemSettings, run: Run) -> ItemFit:
    if asked.split == "future" and data.log.time is None:
        template = "`split='future'` needs times; name their column with `columns={example}`"
        raise InputError(Message(template, example={"time": "NAME"}))
    if asked.split == "random":
        data = replace(data, log=replace(data.log, time=None, signed_weight=None).ordered())
    with run.workers() as workers:
        return _Fitter(asked, run, workers).fit(data)


class _Fitter:
    def __init__(self, asked: ItemSettings, run: Run, workers: Workers) -> None:
        self._asked = asked
        self._parts = PARTS[asked.model]
        self._run = run
        self._seed = run.random_state
        self._workers = workers
        self._began = time.perf_counter()
        self._given = {}
        for field in fields(FirstStageSettings):
            if getattr(asked, field.name, None) is not None:
                self._given[field.name] = getattr(asked, field.name)

    def fit(self, data: ItemData) -> ItemFit:
        settings = FirstStageSettings(**self._given)
        tunes = self._can_tune(len(data.log))
        ranks = "ranker" in self._parts and data.log.time is not None
        split = hold_out(data, self._seed) if tunes or ranks else None
        early = None
        validation: Validation = {}
        if split and tunes and split.warm and split.train.log.popularity.any():
            early, validation = self._tune(split, settings)
            settings = early.settings
        elif tunes:
            notice("Too few users have events to hold out, so the default settings are used")

        ranker = None
        if split and ranks and can_train_ranker(data.log, split.is_held):
            if early is None:
                early = self._first_stage(
                    split.train, settings, self._deadline("join"), self._workers
                )
            model, ranker = self._both_stages(data, settings, early, split.is_held)
        else:
            model = self._first_stage(
                shared_data(data), settings, self._deadline("all"), self._workers
            )
        if ranks and ranker is None:
            notice("There are too few later events to train a second stage, so none is used")
        data = replace(data, log=replace(data.log, context=None))  # No query needs it.
        return ItemFit(replace(model, data=data), ranker, validation)

    def _deadline(self, step: str) -> float:
        return self._began + _BUDGET_SHARES[step] * (self._asked.time_budget or math.inf)

    def _can_tune(self, n_events: int) -> bool:
        budget = self._asked.time_budget
        most_events = _TUNED_EVENTS_A_SECOND * budget if budget else _MOST_TUNED_EVENTS
        if self._asked.tune and n_events > most_events:
            advice = Message("trying others on so many events needs a longer `time_budget`")
            notice("The default settings are used, as " + advice)
        return self._asked.tune and n_events <= most_events

    def _tune(self, split: HoldOut, settings: FirstStageSettings) -> tuple[ItemModel, Validation]:
        """Return the best first stage for the training part, and its figures on the hold-out."""
        tuner = ItemTuner(split, settings, self._given, self._seed, self._workers)
        weights = None
        machine = ItemFM.tie_breaker(split.train)
        with progress("Choosing settings", 3) as advance:
            if "links" in self._parts:
                weights = tuner.choose_links(self._deadline("links"))
            advance()
            if "machine" in self._parts:
                machine = tuner.choose_machine(self._deadline("machine"))
            advance()
            model = tuner.choose_join(machine, weights, self._deadline("join"))
            return model, tuner.validate(model)

    def _both_stages(
        self, data: ItemData, settings: FirstStageSettings, early: ItemModel, is_held: np.ndarray
    ) -> tuple[ItemModel, RankerWeights | None]:
        """Train the final first stage, and the ranker on the `early` one.

        The ranker keeps one thread busy. On data of moderate size it takes about as long as the
        first stage, so the two are trained side by side.
        """
        threads = self._workers.count
        is_shared = threads > 1 and len(data.log) <= _MOST_TUNED_EVENTS
        deadline = self._deadline("ranker")
        run = replace(self._run, threads=1) if is_shared else self._run
        with (
            single_threaded_blas(),
            SideThread(threads if is_shared else 1) as side,
            Workers(threads - is_shared) as workers,
        ):
            ranker = side.start(lambda: train_ranker(early, data, is_held, run, deadline))
            model = self._first_stage(shared_data(data), settings, self._deadline("all"), workers)
            return model, ranker.result()

    def _first_stage(
        self, data: ItemData, settings: FirstStageSettings, deadline: float, workers: Workers
    ) -> ItemModel:
        weights = None
        machine = ItemFM.tie_breaker(data)
        if "links" in self._parts:
            share = _LINKS_SHARE if "machine" in self._parts else 1
            now = time.perf_counter()
            weights = _regress(data, settings, workers, now + share * (deadline - now))
        if "machine" in self._parts:
            machine, settings = _train_machine(data, settings, self._seed, workers, deadline)
        return ItemModel.of(data, machine, weights, settings)


def _regress(
    data: ItemData, settings: FirstStageSettings, workers: Workers, deadline: float
) -> csr_array:
    with progress("Linking items"):
        items = np.arange(len(data.items))
        weights, n_unfinished = links.regress(data, items, settings, workers, deadline)
    if n_unfinished:
        template = "`time_budget` ran out before the {count:,} least popular items got links"
        warn(Message(template, count=n_unfinished))
    return weights


def _train_machine(
    data: ItemData, settings: FirstStageSettings, seed: int, workers: Workers, deadline: float
) -> tuple[ItemFM, FirstStageSettings]:
    """Return the FM, and the settings with the number of epochs that it had time for."""
    if not data.log.popularity.any():
        notice("No item is liked by two users, so the FM has nothing to learn from")
        return ItemFM.zeros(data, settings.n_factors), settings
    with progress("Training the FM", settings.epochs) as advance:
        for state in train_epochs(data, settings, seed, workers, deadline):
            epochs_done, table = state
            advance()
    if epochs_done < settings.epochs:
        template = "`time_budget` ran out after {done:.2g} of the FM's {planned} epochs"
        warn(Message(template, done=epochs_done, planned=settings.epochs))
        settings = replace(settings, epochs=round(epochs_done, 3))
    return ItemFM.from_table(table, data).without_private(data), settings
