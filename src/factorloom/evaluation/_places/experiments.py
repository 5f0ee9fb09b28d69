"""The two experiments on place models: new places by the hour, and the next place."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.preparation import FilterStep, announce
from factorloom._poi.data.splits import HeldOut, split, split_kind
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.recommender import Recommender
from factorloom._poi.tuning import Choice, choose, inner_hold_out
from factorloom._recommend.recommender import fitted_of
from factorloom._search import GridPoint, coordinate_search
from factorloom.errors import InputError, TrainingError
from factorloom.evaluation._bootstrap import Bootstrap
from factorloom.evaluation._experiment import ModelResult, Stopwatch, collecting_warnings
from factorloom.evaluation._options import ExperimentOptions, TestSet
from factorloom.evaluation._places.custom_model import CustomPlaceModel
from factorloom.evaluation._places.decomposition import decomposition_figures
from factorloom.evaluation._places.holdouts import (
    OuterHoldOut,
    bootstrap_over,
    cut_hold_outs,
    filter_checkins,
    read_hold_out,
)
from factorloom.evaluation._places.models import PlaceModelSpec
from factorloom.evaluation._places.replay import PlaceReplay, ReplayedRecommender, ReplayModel
from factorloom.evaluation._questions import NEW_PLACES, NEXT_PLACE, Question
from factorloom.evaluation._scores import CUTOFFS, MRR, RECALL, Figures, join_scores

# A replay that tunes a model scores this many check-ins. With under the minimum, none is tuned.
_TUNING_QUERIES = 1500
_MIN_TUNING_QUERIES = 200


@dataclass(frozen=True, eq=False)
class PreparedCheckins:
    """The check-ins that passed the filters, and the counts after each filter."""

    visits: Visits
    steps: list[FilterStep]

    @classmethod
    def read(cls, checkins: Any, filters: Mapping[str, Any], options: ExperimentOptions) -> Self:
        visits, steps = filter_checkins(checkins, filters, paper_minimums=options.test is None)
        announce(steps)
        return cls(visits, steps)

    def figures(self, split_name: str, seed: int, trials: int) -> Figures:
        return {
            "kind": "poi",
            "split": split_name,
            "seed": seed,
            "trials": trials,
            "timezone": self.visits.timezone,
            "preparation": self.steps,
            "checkins_by_hour": np.bincount(self.visits.hour, minlength=24).tolist(),
        }


@dataclass(frozen=True, eq=False)
class Fold:
    """One hold-out. Every model is tuned on the same inner hold-out of its training part."""

    held_out: OuterHoldOut
    context: FitContext
    trials: int
    _choices: dict[tuple[str, str], Choice] = field(default_factory=dict, init=False)

    @cached_property
    def _inner(self) -> HeldOut | None:
        return inner_hold_out(self.held_out.train, self.context) if self.trials > 1 else None

    def choose_settings(self, model: PlaceModelSpec) -> Choice:
        """Search the settings that were not given. A study reuses the search of a comparison."""
        if model.model_class.tunes_itself or model.custom is not None:
            return Choice()
        key = (model.name, repr(model.settings))
        if key not in self._choices:
            self._choices[key] = choose(
                model.model_class, model.settings, self._inner, self.context, self.trials
            )
        return self._choices[key]


@dataclass(frozen=True, eq=False)
class HourlyExperiment:
    """Asks for new places for each user and hour, on one hold-out or on rolling cuts in time."""

    data: PreparedCheckins
    folds: Sequence[Fold]  # Oldest first.
    test_counts: dict[str, int]  # The counts of a test file's rows, if there is one.

    has_baseline_per_question = False

    @classmethod
    def of(cls, data: PreparedCheckins, options: ExperimentOptions) -> Self:
        visits = data.visits
        run = options.run
        context = FitContext(split_kind(visits, options.split), run.random_state, run.threads)
        test_counts: dict[str, int] = {}
        if options.test is None:
            held_outs = cut_hold_outs(visits, context.split, options.cuts, context.seed)
        else:
            held_out, test_counts = read_hold_out(PlaceCatalog(visits), visits, options.test)
            held_outs = [held_out]
        folds = [Fold(held_out, context, options.trials) for held_out in held_outs]
        return cls(data, folds, test_counts)

    @property
    def train(self) -> Visits:
        return self.folds[-1].held_out.train

    @cached_property
    def bootstraps(self) -> dict[Question, Bootstrap]:
        held_outs = [fold.held_out for fold in self.folds]
        return {NEW_PLACES: bootstrap_over(held_outs, self.folds[-1].context.seed)}

    def test(self, model: PlaceModelSpec) -> ModelResult:
        """Test the model on each fold. Its settings and decomposition are those of the last."""
        stopwatch = Stopwatch()
        choices = []
        fold_scores = []
        warnings = []
        for fold in self.folds:
            held_out = fold.held_out
            with stopwatch.timing("tune"):
                choice = fold.choose_settings(model)
            with stopwatch.timing("fit"), collecting_warnings() as messages:
                fitted = model.build(choice.settings)
                fitted.fit(held_out.train, fold.context)
            with stopwatch.timing("list"):
                lists = held_out.lists(fitted, max(CUTOFFS), fold.context.threads)
                fold_scores.append(held_out.score(lists))
            choices.append(choice)
            warnings += messages

        scores = join_scores(fold_scores)
        bootstrap = self.bootstraps[NEW_PLACES]
        recalls = bootstrap.by_cut(scores[RECALL]).tolist()
        intervals = bootstrap.cut_intervals(scores[RECALL])
        details = {
            "by_slot": bootstrap.by_slot(scores),
            "by_cut": [
                {RECALL: recall, "intervals": {RECALL: interval}} | choice.figures()
                for recall, interval, choice in zip(recalls, intervals, choices, strict=True)
            ],
            "settings": fitted.settings,
            "warnings": list(dict.fromkeys(warnings)),
            **decomposition_figures(fitted),
        }
        return ModelResult({NEW_PLACES: scores}, stopwatch.mean_seconds(len(self.folds)), details)

    def figures(self) -> Figures:
        last = self.folds[-1]
        figures = self.data.figures(last.context.split, last.context.seed, last.trials)
        if self.test_counts:
            figures["test_file"] = self.test_counts
        figures["cuts"] = [_fold_figures(fold) for fold in self.folds]
        return figures


@dataclass(frozen=True, eq=False)
class NextPlaceExperiment:
    """Replays the latest check-ins, or those of a test file, and asks for the next place."""

    data: PreparedCheckins
    train: Visits
    replay: PlaceReplay
    options: ExperimentOptions

    has_baseline_per_question = False

    @classmethod
    def of(cls, data: PreparedCheckins, options: ExperimentOptions) -> Self:
        train, test = (data.visits, options.test) if options.test else _split_latest(data.visits)
        replay = PlaceReplay.read(PlaceCatalog(train), test, options.replay)
        return cls(data, train, replay, options)

    @property
    def bootstraps(self) -> Mapping[Question, Bootstrap | None]:
        return self.replay.bootstraps

    def test(self, model: PlaceModelSpec) -> ModelResult:
        stopwatch = Stopwatch()
        with stopwatch.timing("tune"):
            chosen, trials = self._choose_settings(model)
        with stopwatch.timing("fit"), collecting_warnings() as warnings:
            fitted, settings = self._fit(model, chosen, self.train)
        with stopwatch.timing("replay"):
            scores = self.replay.score(fitted)
        details = {"settings": settings, "trials": trials, "warnings": warnings}
        return ModelResult(scores, stopwatch.seconds, details)

    def figures(self) -> Figures:
        options = self.options
        figures = self.data.figures("next", options.run.random_state, options.trials)
        figures["timed"] = options.replay.timed
        figures["test_file" if options.test else "held_out"] = self.replay.row_counts
        cut = {
            "trained_until": _latest_time(self.train),
            "training_checkins": len(self.train),
            "later_checkins": len(self.replay.rows),
            "queries": len(self.replay.scored),
        }
        return figures | {"cuts": [cut]}

    def _fit(
        self, model: PlaceModelSpec, chosen: GridPoint, train: Visits
    ) -> tuple[ReplayModel, GridPoint]:
        """Return the fitted model, and all its settings."""
        run = self.options.run
        if model.custom is not None:
            context = FitContext("future", run.random_state, run.threads)
            return CustomPlaceModel(model.custom).fit(train, context), {}
        recommender = Recommender(
            model.name,
            random_state=run.random_state,
            threads=run.threads,
            min_visitors=1,
            **model.settings,
            **chosen,
        )
        recommender.fit(Checkins(train))
        return ReplayedRecommender(recommender), fitted_of(recommender).model.settings

    @cached_property
    def _inner(self) -> tuple[Visits, PlaceReplay] | None:
        """The same test within the training data, or None if that is too small to tune on."""
        options = replace(self.options.replay, sample=_TUNING_QUERIES)
        try:
            train, test = _split_latest(self.train)
            replay = PlaceReplay.read(PlaceCatalog(train), test, options)
        except InputError:
            return None
        return (train, replay) if len(replay.scored) >= _MIN_TUNING_QUERIES else None

    def _choose_settings(self, model: PlaceModelSpec) -> tuple[GridPoint, int]:
        """Return the best values of the settings that were not given, and the number of fits."""
        model_class = model.model_class
        trials = self.options.trials
        grid = {
            name: values for name, values in model_class.grid.items() if name not in model.settings
        }
        if model_class.tunes_itself or not grid or trials < 2 or self._inner is None:
            return {}, 0
        train, replay = self._inner

        def inner_mrr(settings: GridPoint) -> float:
            try:
                with collecting_warnings():
                    fitted, _ = self._fit(model, settings, train)
                    scores = replay.score(fitted, [NEXT_PLACE])
            except (TrainingError, InputError):  # The fit diverged, or needed too much memory.
                return -math.inf
            return float(scores[NEXT_PLACE][MRR].mean())

        start = {name: model_class.defaults[name] for name in grid}
        best = coordinate_search(start, grid, partial(map, inner_mrr), trials)
        return best.settings, best.trials


def _fold_figures(fold: Fold) -> Figures:
    held_out = fold.held_out
    figures: Figures = {}
    if fold.context.split == "future":
        figures["trained_until"] = _latest_time(held_out.train)
    return figures | {
        "training_checkins": len(held_out.train),
        "test_users": len(np.unique(held_out.queries.user)),
        "queries": len(held_out),
    }


def _latest_time(visits: Visits) -> str:
    assert visits.time is not None
    return str(np.datetime64(int(visits.time.max()), "s"))


def _split_latest(visits: Visits) -> tuple[Visits, TestSet]:
    if visits.time is None:
        raise InputError(
            "the next split needs dates, and these check-ins have only hours; use the random split"
        )
    train, test = split(visits, "future")
    if not len(test):
        raise InputError("there is nothing to test on: no check-in is later than the others")
    return train.compact(), TestSet(Checkins(test))
