"""A whole fit, within its time budget."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from factorloom._items import links
from factorloom._items.data.dataset import ItemData
from factorloom._items.fm.machine import Machine, epochs_of
from factorloom._items.holdout import hold_out
from factorloom._items.model import ItemModel
from factorloom._items.params import PARTS, SETTINGS_OF, ItemSettings
from factorloom._items.tuning import ItemTuner
from factorloom._runtime.messages import notice, progress
from factorloom._runtime.run import Run
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError

DEFAULTS = {"n_factors": 64, "epochs": 10, "l2": 0.2, "ease_l2": 30.0, "feature_weight": 2.5, "neighbours": 100}
DEFAULTS |= {"link_power": 0.7, "damping": 0.0, "half_life": 10.0, "gain": 4.0, "cold_gain": 4.0, "cold_offset": -1.0}
_TUNED_EVENTS_A_SECOND = 15_000  # With more events than the budget allows at this rate, the defaults stand.
_SHARES = {"links": 0.2, "machine": 0.5, "join": 0.6}  # of the budget, by the end of each choice
_LINKS_SHARE = 0.6  # of the time that is left for the last fit


def fit_model(data: ItemData, asked: ItemSettings, run: Run) -> tuple[ItemModel, dict[str, Any]]:
    """The model, and its figures on the hold-out."""
    began, parts, budget = time.perf_counter(), PARTS[asked.model], asked.time_budget
    if asked.split == "future" and data.log.time is None:
        raise InputError("`split='future'` needs times; name their column with `columns={'time': 'NAME'}`")
    if asked.split == "random":
        data = replace(data, log=replace(data.log, time=None).ordered())
    names = [name for own in SETTINGS_OF.values() for name in own]
    given = {name: value for name in names if (value := getattr(asked, name, None)) is not None}
    settings, figures = DEFAULTS | given, dict[str, Any]()
    with run.workers() as workers:
        if asked.tune and len(data.log) > _TUNED_EVENTS_A_SECOND * budget:
            notice("`time_budget` is too short to try settings on this many events, so the defaults are used")
        elif asked.tune:
            deadlines = {step: began + share * budget for step, share in _SHARES.items()}
            settings, figures = _tuned(data, settings, set(given), parts, deadlines, run.random_state, workers)
        weights, machine, deadline = None, Machine.blank(data), began + budget
        if "links" in parts:
            due = deadline - ("machine" in parts) * (1 - _LINKS_SHARE) * (deadline - time.perf_counter())
            with progress("Linking items"):
                weights, left = links.regress(data, np.arange(len(data.items)), settings, workers, due)
            if left:
                notice(f"`time_budget` ran out before the {left:,} least popular items got their links")
        if "machine" in parts:
            machine, settings = _trained(data, settings, run.random_state, workers, deadline)
    data = replace(data, log=replace(data.log, context=None)) if data.log.context is not None else data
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
    if warm is None:
        notice("Too few users have events to hold out, so the default settings are used")
        return settings, {}
    tuner = ItemTuner(train, warm, cold, settings, given, seed, workers)
    with progress("Choosing settings", 3) as advance:
        weights = tuner.choose_links(deadlines["links"]) if "links" in parts else None
        advance()
        machine = tuner.choose_machine(deadlines["machine"]) if "machine" in parts else Machine.blank(train)
        advance()
        figures = tuner.choose_join(machine, weights, deadlines["join"])
    return tuner.settings, figures


def _trained(
    data: ItemData, settings: dict[str, Any], seed: int, workers: Workers, deadline: float
) -> tuple[Machine, dict[str, Any]]:
    with progress("Training the FM", settings["epochs"]) as advance:
        for state in epochs_of(data, settings, seed, workers, deadline):
            done, table = state
            advance()
    if done < settings["epochs"]:
        notice(f"`time_budget` ran out after {done:.2g} of the FM's {settings['epochs']} epochs")
        settings = settings | {"epochs": round(done, 3)}
    return Machine.of(table, data), settings
