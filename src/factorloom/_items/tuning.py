"""Choosing the first stage's settings by NDCG@10 on a hold-out.

EASE's are chosen first, then the FM's, and then how the two are joined. The search is limited by
its work, counted in events passed over, so that a busy machine gives the same model.
"""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from factorloom._items import links
from factorloom._items.fm.machine import ItemFM
from factorloom._items.fm.training import train_epochs
from factorloom._items.holdout import Answers, HoldOut
from factorloom._items.model import ItemModel
from factorloom._items.settings import FirstStageSettings
from factorloom._runtime.threads import Workers
from factorloom._search import EarlyStopping, Grid, GridPoint, coordinate_search

_LINK_SHAPES: Grid = {
    "link_power": (0.35, 0.5, 0.7, 1.0),
    "damping": (-0.15, 0.0, 0.15, 0.3),
    "half_life": (3.0, 10.0, 30.0, 1000.0),
}
_REGRESSIONS: Grid = {
    "ease_l2": (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0),
    "feature_weight": (0.0, 1.0, 2.5, 5.0),
    "neighbours": (50, 100, 200),
}
_MACHINES: Grid = {"n_factors": (32, 64), "l2": (0.05, 0.2, 0.8)}
_GAINS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_COLD_OFFSETS = (0.0, -1.0, -2.0, -4.0, -8.0, -16.0, -32.0, -64.0)
_NEVER_LISTED = -1e4  # As an offset.

_EVENTS_FOR_REGRESSIONS = 2_500_000
_EVENTS_FOR_EPOCHS = 15_000_000
_EVENTS_FOR_MACHINES = 200_000
_FEWEST_EPOCHS = 10
_MOST_EPOCHS = 40
_PATIENCE = 3
_MOST_MACHINES = 4

# New items get the largest offset that keeps this share of the NDCG on known items.
_WARM_SHARE_KEPT = 0.995
# Queries pay for size, so twice the factors must gain 3%, and twice the links 1.4%.
_FACTORS_COST = 0.04
_LINKS_COST = 0.02

Score = Callable[[FirstStageSettings], float]
# For the warm and the cold answers: the number of queries, and the NDCG@10 of each model.
Validation = dict[str, dict[str, float]]


class _TrainedMachine(NamedTuple):
    score: float
    epochs: int
    machine: ItemFM


class ItemTuner:
    """Each step improves `settings`, but for the `fixed` ones. None starts after its deadline."""

    def __init__(
        self,
        split: HoldOut,
        settings: FirstStageSettings,
        fixed: Collection[str],
        seed: int,
        workers: Workers,
    ) -> None:
        assert split.warm is not None
        self.settings = settings
        self._train = split.train
        self._warm = split.warm
        self._cold = split.cold
        self._seed = seed
        self._workers = workers
        self._fixed = set(fixed)
        if not self._train.items.features.nnz:
            self._fixed.add("feature_weight")
        if self._train.log.time is None:
            self._fixed.add("half_life")

    def choose_links(self, deadline: float) -> csr_array:
        """Return the weights of the best regressions."""
        train = self._train
        tie_breaker = ItemFM.tie_breaker(train)
        cache: dict[tuple[float, ...], csr_array] = {}

        def weights_for(settings: FirstStageSettings) -> csr_array:
            key = tuple(getattr(settings, name) for name in _REGRESSIONS)
            if key not in cache:
                items = np.arange(len(train.items))
                cache[key] = links.regress(train, items, settings, self._workers).weights
            return cache[key]

        def score(settings: FirstStageSettings) -> float:
            model = ItemModel.of(train, tie_breaker, weights_for(settings), settings)
            return self._ndcg(self._warm, model) * settings.neighbours**-_LINKS_COST

        self._search(_LINK_SHAPES, score, deadline)
        n_regressions = max(_EVENTS_FOR_REGRESSIONS // len(train.log), 2)
        self._search(_REGRESSIONS, score, deadline, n_regressions)
        return weights_for(self.settings)

    def choose_machine(self, deadline: float) -> ItemFM:
        """Return the best FM, at its best epoch."""
        trained: list[_TrainedMachine] = []

        def score(settings: FirstStageSettings) -> float:
            trained.append(self._train_machine(settings, deadline))
            return trained[-1].score

        n_machines = np.clip(_EVENTS_FOR_MACHINES // len(self._train.log), 1, _MOST_MACHINES)
        self._search(_MACHINES, score, deadline, int(n_machines))
        best = max(trained, key=lambda candidate: candidate.score)
        if "epochs" not in self._fixed:
            self.settings = replace(self.settings, epochs=best.epochs)
        return best.machine

    def choose_join(self, machine: ItemFM, weights: csr_array | None, deadline: float) -> ItemModel:
        """Choose the gains and the offset of new items, and return the joined model."""
        model = ItemModel.of(self._train, machine, weights, self.settings)
        self.settings = model.settings

        def warm_score(settings: FirstStageSettings) -> float:
            return self._ndcg(self._warm, replace(model, settings=settings))

        def score_without_new_items(settings: FirstStageSettings) -> float:
            return warm_score(replace(settings, cold_offset=_NEVER_LISTED))

        def cold_score(settings: FirstStageSettings) -> float:
            assert self._cold is not None
            return self._ndcg(self._cold, replace(model, settings=settings))

        if weights is not None and machine.n_factors:
            self._search({"gain": _GAINS}, score_without_new_items, deadline)
            self.settings = replace(self.settings, cold_gain=self.settings.gain)
            if self._cold:
                self._search({"cold_gain": _GAINS}, cold_score, deadline)
        least_score = _WARM_SHARE_KEPT * score_without_new_items(self.settings)
        for offset in _COLD_OFFSETS:
            self.settings = replace(self.settings, cold_offset=offset)
            if warm_score(self.settings) >= least_score:
                break
        return replace(model, settings=self.settings)

    def validate(self, model: ItemModel) -> Validation:
        """Return the figures of the model and, if it has two parts, of each alone."""
        models = {"chosen": model}
        if model.links.nnz and model.machine.n_factors:
            models["fm"] = replace(model, settings=replace(model.settings, gain=0.0, cold_gain=0.0))
            models["ease"] = replace(
                model,
                machine=ItemFM.tie_breaker(self._train),
                settings=replace(model.settings, gain=1.0, cold_gain=1.0),
            )
        validation: Validation = {}
        for group, answers in (("warm", self._warm), ("cold", self._cold)):
            if answers:
                validation[group] = {"queries": len(answers)}
                for name, candidate in models.items():
                    validation[group][name] = round(self._ndcg(answers, candidate), 4)
        return validation

    def _train_machine(self, settings: FirstStageSettings, deadline: float) -> _TrainedMachine:
        """Train until the score stops rising, or for the epochs that the user gave."""
        train = self._train
        stops_early = "epochs" not in self._fixed
        if stops_early:
            epochs = np.clip(_EVENTS_FOR_EPOCHS // len(train.log), _FEWEST_EPOCHS, _MOST_EPOCHS)
            settings = replace(settings, epochs=int(epochs))
        size_penalty = settings.n_factors**-_FACTORS_COST
        stopping = EarlyStopping(_PATIENCE)
        for _, table in train_epochs(train, settings, self._seed, self._workers, deadline):
            machine = ItemFM.from_table(table.copy(), train)
            score = self._warm_and_cold(ItemModel.of(train, machine, None, settings))
            if stopping.improved(-score) or not stops_early:
                best = _TrainedMachine(score * size_penalty, stopping.epoch, machine)
            if stopping.done and stops_early:
                break
        return best

    def _ndcg(self, answers: Answers, model: ItemModel) -> float:
        return answers.ndcg(model, self._workers.count)

    def _warm_and_cold(self, model: ItemModel) -> float:
        """Return a geometric mean of the two NDCGs, in which the warm one counts twice."""
        warm = self._ndcg(self._warm, model)
        if self._cold is None:
            return warm
        return (warm**2 * self._ndcg(self._cold, model)) ** (1 / 3)

    def _search(self, grid: Grid, score: Score, deadline: float, trials: float = math.inf) -> None:
        free = {name: values for name, values in grid.items() if name not in self._fixed}
        start = {name: getattr(self.settings, name) for name in free}

        def score_point(point: GridPoint) -> float:
            if point != start and time.perf_counter() > deadline:
                return -math.inf
            return score(replace(self.settings, **point))

        found = coordinate_search(
            start, free, lambda points: map(score_point, points), trials, rounds=1
        )
        self.settings = replace(self.settings, **found.settings)
