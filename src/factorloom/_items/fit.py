"""A whole fit: choosing the settings, and then learning from all the events."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from factorloom._items import links
from factorloom._items.data.dataset import ItemData
from factorloom._items.fm.machine import Machine, epochs_of
from factorloom._items.holdout import hold_out
from factorloom._items.model import ItemModel
from factorloom._items.params import PARTS, SETTINGS_OF, ItemSettings
from factorloom._items.privacy import shared_data
from factorloom._items.tuning import ItemTuner
from factorloom._runtime.messages import notice, progress, warn
from factorloom._runtime.run import Run
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

DEFAULTS = {
    "n_factors": 64,
    "epochs": 10,
    "l2": 0.2,
    "ease_l2": 30.0,
    "feature_weight": 2.5,
    "neighbours": 100,
}
DEFAULTS |= {
    "link_power": 0.7,
    "damping": 0.0,
    "half_life": 10.0,
    "gain": 4.0,
    "cold_gain": 4.0,
    "cold_offset": -1.0,
}
_MOST_TUNED_EVENTS = 1_800_000  # With more events, the defaults stand.
_TUNED_EVENTS_A_SECOND = 15_000  # The same limit for each second of a time budget.
_SHARES = {"links": 0.2, "machine": 0.5, "join": 0.6}  # of a time budget, by the end of each choice
_LINKS_SHARE = 0.6  # of the time that is left for the last fit


def fit_model(data: ItemData, asked: ItemSettings, run: Run) -> tuple[ItemModel, dict[str, Any]]:
    """The model, and its figures on the hold-out. The clock plays no part unless a time budget was given."""
    began = time.perf_counter()
    parts = PARTS[asked.model]
    budget = asked.time_budget or math.inf
    if asked.split == "future" and data.log.time is None:
        raise InputError(
            Message(
                "`split='future'` needs times; name their column with `columns={'time': 'NAME'}`"
            )
        )
    if asked.split == "random":
        data = replace(data, log=replace(data.log, time=None).ordered())
    shared = shared_data(data)
    names = [name for own in SETTINGS_OF.values() for name in own]
    given = {name: getattr(asked, name) for name in names if getattr(asked, name, None) is not None}
    settings = DEFAULTS | given
    figures: dict[str, Any] = {}
    most_tuned_events = _TUNED_EVENTS_A_SECOND * budget if asked.time_budget else _MOST_TUNED_EVENTS
    with run.workers() as workers:
        if asked.tune and len(data.log) > most_tuned_events:
            notice(
                Message(
                    "The default settings are used, as trying others on so many events needs a "
                    "longer `time_budget`"
                )
            )
        elif asked.tune:
            deadlines = {step: began + share * budget for step, share in _SHARES.items()}
            settings, figures = _tuned(
                data, settings, set(given), parts, deadlines, run.random_state, workers
            )
        weights = None
        machine = Machine.blank(shared)
        if "links" in parts:
            share = _LINKS_SHARE if "machine" in parts else 1
            now = time.perf_counter()
            weights = _linked(shared, settings, workers, now + share * (began + budget - now))
        if "machine" in parts:
            machine, settings = _trained(
                shared, settings, run.random_state, workers, began + budget
            )
    if data.log.context is not None:
        data = replace(data, log=replace(data.log, context=None))
    return ItemModel.of(data, machine, weights, settings), figures


def _tuned(
    data: ItemData,
    settings: dict[str, Any],
    given: set[str],
    parts: set[str],
    deadlines: dict[str, float],
    seed: int,
    workers: Workers,
) -> tuple[dict[str, Any], dict[str, Any]]:
    train, warm, cold = hold_out(data, seed)
    train = shared_data(train)
    if warm is None or not train.log.popularity.any():
        notice("Too few users have events to hold out, so the default settings are used")
        return settings, {}
    tuner = ItemTuner(train, warm, cold, settings, given, seed, workers)
    with progress("Choosing settings", 3) as advance:
        weights = tuner.choose_links(deadlines["links"]) if "links" in parts else None
        advance()
        machine = (
            tuner.choose_machine(deadlines["machine"])
            if "machine" in parts
            else Machine.blank(train)
        )
        advance()
        figures = tuner.choose_join(machine, weights, deadlines["join"])
    return tuner.settings, figures


def _linked(
    data: ItemData, settings: dict[str, Any], workers: Workers, deadline: float
) -> csr_array:
    with progress("Linking items"):
        weights, n_unlinked = links.regress(
            data, np.arange(len(data.items)), settings, workers, deadline
        )
    if n_unlinked:
        warn(
            Message(
                "`time_budget` ran out before the {n_unlinked:,} least popular items got "
                "their links",
                n_unlinked=n_unlinked,
            )
        )
    return weights


def _trained(
    data: ItemData, settings: dict[str, Any], seed: int, workers: Workers, deadline: float
) -> tuple[Machine, dict[str, Any]]:
    if not data.log.popularity.any():
        notice("No item is liked by two users, so the FM has nothing to learn from")
        return Machine.of(
            np.zeros((sum(Machine.sizes(data)), settings["n_factors"] + 1), np.float32), data
        ), settings
    with progress("Training the FM", settings["epochs"]) as advance:
        for state in epochs_of(data, settings, seed, workers, deadline):
            done, table = state
            advance()
    if done < settings["epochs"]:
        warn(
            Message(
                "`time_budget` ran out after {done:.2g} of the FM's {epochs} epochs",
                done=done,
                epochs=settings["epochs"],
            )
        )
        settings = settings | {"epochs": round(done, 3)}
    return Machine.of(table, data).without_private(data), settings
