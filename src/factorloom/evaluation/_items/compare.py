"""`compare` for item models."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._items.params import ItemRoles
from factorloom._items.recommender import ItemRecommender
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._bootstrap import Bootstrap
from factorloom.evaluation._experiment import (
    Lineup,
    ModelResult,
    Stopwatch,
    collecting_warnings,
    compare_models,
    list_models,
)
from factorloom.evaluation._items.holdouts import (
    ItemLister,
    ItemTest,
    QueryMaker,
    describe_split,
    resolve_split,
    split_events,
)
from factorloom.evaluation._items.interactions import Interactions
from factorloom.evaluation._items.listers import (
    CustomLister,
    RecommenderLister,
    liked_events_table,
)
from factorloom.evaluation._items.models import DEFAULT_MODELS, ItemModelSpec
from factorloom.evaluation._items.reading import EventTable, read_events, read_test_events
from factorloom.evaluation._items.tuning import BaselineTuner, ask_baseline
from factorloom.evaluation._options import ExperimentOptions, split_off_reading
from factorloom.evaluation._questions import ITEM_QUESTIONS, ITEM_REPLAY_QUESTIONS, Question
from factorloom.evaluation._results import Comparison
from factorloom.evaluation._scores import Figures, join_scores

_ROLE_NAMES = [entry.name for entry in ItemRoles.entries()]


def compare_items(
    events: Any,
    models: Any,
    options: ExperimentOptions,
    *,
    against: str | None,
    fit_options: Mapping[str, Any],
) -> Comparison:
    """Compare the given models, or else the default recommender and every baseline."""
    uses_defaults = not list_models(models)
    lineup = Lineup.of(DEFAULT_MODELS if uses_defaults else models, against, ItemModelSpec.of)
    inputs = FitInputs.of(fit_options)
    roles = inputs.roles_for_reading(lineup)
    table = read_events(events, inputs.reading, roles)
    split = resolve_split(table.events, options.split)
    if options.test is None:
        test_table = table
        cuts = _rolling_cuts(table.events, split, options)
    else:
        test_table = read_test_events(table, roles, options.test, for_replay=split == "next")
        cuts = [(table.events.in_codes_of(test_table.events), test_table.events)]
    folds = [_make_fold(train, test, split, bool(table.context), options) for train, test in cuts]

    if not table.events.has_calendar and "trending" in lineup.models:
        lineup = replace(lineup, unsuited={"trending": "the times give no calendar"})
    experiment = ItemExperiment(table, test_table, folds, split, inputs, options)
    return Comparison(compare_models(experiment, lineup))


@dataclass(frozen=True)
class FitInputs:
    """What a recommender's fit takes besides the events and its own settings."""

    items: Any
    users: Any
    reading: ReadOptions
    roles: dict[str, Any]  # The roles that were given. They replace a recommender's own.

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        reading, others = split_off_reading(options)
        unknown = others.keys() - {"items", "users", *_ROLE_NAMES}
        if unknown:
            raise InputError(f"there is no argument called {min(unknown)}")
        roles = ItemRoles.of(others).changed()
        return cls(others.get("items"), others.get("users"), reading, roles)

    def roles_of(self, model: ItemModelSpec) -> ItemRoles:
        return ItemRoles.of(model.params | self.roles)

    def roles_for_reading(self, lineup: Lineup[ItemModelSpec]) -> ItemRoles:
        """The events are read once: with the first recommender's roles, and everyone's context."""
        all_roles = [self.roles_of(model) for model in lineup.models.values() if model.params]
        if not all_roles:
            return ItemRoles.of(self.roles)
        context: dict[str, None] = {}
        for roles in all_roles:
            context |= dict.fromkeys(roles.context)
        return replace(all_roles[0], context=tuple(context))


@dataclass(frozen=True, eq=False)
class ItemFold:
    """One cut of the events. Models are fitted on `train`, and baselines are tuned within it."""

    train: Interactions
    test: ItemTest
    tuner: BaselineTuner


@dataclass(frozen=True, eq=False)
class ItemExperiment:
    """Tests item models on one split, or on rolling cuts in time."""

    table: EventTable
    test_table: EventTable  # The same as `table`, unless there is a test file.
    folds: Sequence[ItemFold]  # Oldest first.
    split: str
    inputs: FitInputs
    options: ExperimentOptions

    has_baseline_per_question = True

    @cached_property
    def bootstraps(self) -> dict[Question, Bootstrap | None]:
        bootstraps: dict[Question, Bootstrap | None] = {}
        for question in self.folds[0].test.queries:
            users = [fold.test.users(question) for fold in self.folds]
            cuts = np.repeat(np.arange(len(users)), [len(part) for part in users])
            seed = self.options.run.random_state
            bootstraps[question] = (
                Bootstrap(pl.concat(users), seed, cuts=cuts) if len(cuts) else None
            )
        return bootstraps

    def test(self, model: ItemModelSpec) -> ModelResult:
        """Test the model on each fold. Its settings are those of the last."""
        stopwatch = Stopwatch()
        fold_scores = []
        with collecting_warnings() as warnings:
            for fold in self.folds:
                ask = self._ask_baseline if model.is_baseline else self._ask_model
                lists, details = ask(model, fold, stopwatch)
                fold_scores.append(fold.test.score(lists))

        scores = {}
        for question, bootstrap in self.bootstraps.items():
            if bootstrap is not None:
                parts = [part[question] for part in fold_scores if question in part]
                scores[question] = join_scores(parts)
        details["warnings"] = list(dict.fromkeys(warnings))
        return ModelResult(scores, stopwatch.mean_seconds(len(self.folds)), details)

    def figures(self) -> Figures:
        events = self.table.events
        held_out = describe_split(events, self.split)
        return {
            "kind": "items",
            "split": self.split,
            "held_out": "the rows of a test file" if self.options.test else held_out,
            "seed": self.options.run.random_state,
            "trials": self.options.trials,
            "events": len(events),
            "users": len(events.user_ids),
            "items": events.n_items,
            "cuts": [self._fold_figures(fold) for fold in self.folds],
        }

    def _ask_baseline(
        self, model: ItemModelSpec, fold: ItemFold, stopwatch: Stopwatch
    ) -> tuple[dict[Question, np.ndarray], Figures]:
        with stopwatch.timing("tune"):
            choice = fold.tuner.choose(model.name)
        threads = self.options.run.threads
        lists = ask_baseline(
            model.name, fold.test, choice.settings, threads=threads, stopwatch=stopwatch
        )
        settings = {question.key: chosen for question, chosen in choice.settings.items()}
        return lists, {"settings_by_question": settings, "trials": choice.n_fits}

    def _ask_model(
        self, model: ItemModelSpec, fold: ItemFold, stopwatch: Stopwatch
    ) -> tuple[dict[Question, np.ndarray], Figures]:
        lister: ItemLister
        with stopwatch.timing("fit"):
            if model.custom is None:
                recommender = self._fit_recommender(model, fold.train)
                settings = recommender.describe()["settings"]
                lister = RecommenderLister(
                    recommender, self.test_table, self.inputs.roles_of(model)
                )
            else:
                custom = copy.deepcopy(model.custom)
                custom.fit(liked_events_table(fold.test.stages[0].known))
                settings = {}
                lister = CustomLister(custom)
        with stopwatch.timing("list"):
            lists = fold.test.ask(lister, fold.test.asked_questions)
        return lists, {"settings": settings}

    def _fit_recommender(self, model: ItemModelSpec, train: Interactions) -> ItemRecommender:
        """Fit on the training rows alone. The recommender tunes itself within those."""
        inputs = self.inputs
        run = self.options.run
        roles = inputs.roles_of(model)
        params = model.params | inputs.roles
        params["columns"] = dict(roles.columns) | self.table.columns
        params |= {"random_state": run.random_state, "threads": run.threads, "verbose": False}
        if self.split == "random" and params["split"] is None:
            params["split"] = "random"
        if self.options.trials < 2:
            params["tune"] = False
        events = self.table.rows_for(np.sort(train.source_row), roles)
        reading = {
            "encoding": inputs.reading.encoding,
            "decimal": inputs.reading.decimal,
            "date_order": inputs.reading.date_order,
        }
        return ItemRecommender(**params).fit(events, inputs.items, inputs.users, **reading)

    def _fold_figures(self, fold: ItemFold) -> Figures:
        figures: Figures = {}
        if fold.train.has_calendar and self.split != "random":
            figures["trained_until"] = str(
                np.datetime64(int(fold.train.sortable_times().max()), "s")
            )
        figures["training_events"] = len(fold.train)
        figures["held_out_events"] = int(fold.test.timeline.is_held_out.sum())
        for question, queries in fold.test.queries.items():
            figures[f"{question.key}_queries"] = len(queries)
        return figures


def _rolling_cuts(
    events: Interactions, split: str, options: ExperimentOptions
) -> list[tuple[Interactions, Interactions]]:
    """The training and held-out events of each cut, which splits the next one's training events."""
    if options.cuts > 1 and split != "future":
        raise InputError("rolling cuts are made in time, so they need times and the future split")
    cuts: list[tuple[Interactions, Interactions]] = []
    for _ in range(options.cuts):
        events, held_out = split_events(events, split, options.run.random_state)
        cuts.insert(0, (events, held_out))
    return cuts


def _make_fold(
    train: Interactions,
    held_out: Interactions,
    split: str,
    by_event: bool,
    options: ExperimentOptions,
) -> ItemFold:
    questions = ITEM_REPLAY_QUESTIONS if split == "next" else ITEM_QUESTIONS
    sample = options.replay.sample if split == "next" else 0
    maker = replace(QueryMaker.between(train, held_out, split), by_event=by_event)
    test = maker.test(questions, train.n_items, sample, options.run.random_state)
    if not test.asked_questions:
        advice = Message("; lower `cuts`") if options.cuts > 1 else ""
        raise InputError("there is nothing to test on: no liked event is held out" + advice)
    tuner = BaselineTuner.of(train, split, questions, options.trials, options.run)
    return ItemFold(train, test, tuner)
