"""Choosing the settings by NDCG@10 on a hold-out: EASE's, then the FM's, then how the two are joined."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from factorloom._items import links
from factorloom._items.data.dataset import ItemData
from factorloom._items.fm.machine import Machine, epochs_of
from factorloom._items.holdout import Answers
from factorloom._items.model import ItemModel
from factorloom._runtime.threads import Workers
from factorloom._search import EarlyStopping, Grid, GridPoint, coordinate_search

_REGRESSION: dict[str, tuple[float, ...]] = {
    "ease_l2": (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0),
    "feature_weight": (0.0, 1.0, 2.5, 5.0),
}
_REGRESSION["neighbours"] = (50, 100, 200)
_SHAPE = {
    "link_power": (0.35, 0.5, 0.7, 1.0),
    "damping": (-0.15, 0.0, 0.15, 0.3),
    "half_life": (3.0, 10.0, 30.0, 1000.0),
}
_MACHINE = {"n_factors": (32, 64), "l2": (0.05, 0.2, 0.8)}
_GAINS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_OFFSETS = (0.0, -1.0, -2.0, -4.0, -8.0, -16.0, -32.0, -64.0)
_FEWEST_EPOCHS, _MOST_EPOCHS, _PATIENCE = 10, 40, 3
# The search is limited by its work, in events passed over, so that a busy machine gives the same model.
_EVENTS_FOR_EPOCHS = 15_000_000
_EVENTS_FOR_REGRESSIONS = 2_500_000
_EVENTS_FOR_TRIALS, _MOST_TRIALS = 200_000, 4  # The FM gets a second try only while that is cheap.
_SPARED = 0.995  # New items are listed as freely as keeps this much of the warm figure.
_SIZE_COST, _LINKS_COST = (
    0.04,
    0.02,
)  # Queries pay for them: twice the factors must gain 3%, and twice the links 1.4%.
_APART = {"gain": 0.0, "cold_gain": 0.0}


@dataclass(eq=False)
class ItemTuner:
    """Each step changes `settings`, leaving alone those that were `given`, and begins nothing after its deadline."""

    train: ItemData
    warm: Answers
    cold: Answers | None
    settings: GridPoint
    given: set[str]
    seed: int
    workers: Workers

    def choose_links(self, deadline: float) -> csr_array:
        blank, described = Machine.blank(self.train), self.train.items.features.nnz > 0
        fitted: dict[tuple[float, ...], csr_array] = {}

        def weights(settings: GridPoint) -> csr_array:
            if (key := tuple(settings[name] for name in _REGRESSION)) not in fitted:
                fitted[key] = links.regress(
                    self.train, np.arange(len(self.train.items)), settings, self.workers
                )[0]
            return fitted[key]

        def judge(settings: GridPoint) -> float:
            model = ItemModel.of(self.train, blank, weights(settings), settings)
            return self._ndcg(self.warm, model) * settings["neighbours"] ** -_LINKS_COST

        idle = {"feature_weight"} if not described else set()
        idle |= {"half_life"} if self.train.log.time is None else set()
        n_regressions = max(_EVENTS_FOR_REGRESSIONS // len(self.train.log), 2)
        for grid, trials in ((_SHAPE, math.inf), (_REGRESSION, n_regressions)):
            self._search(
                {name: values for name, values in grid.items() if name not in idle},
                judge,
                deadline,
                trials,
            )
        return weights(self.settings)

    def choose_machine(self, deadline: float) -> Machine:
        runs: list[tuple[float, int, Machine]] = []
        most_epochs = int(
            np.clip(_EVENTS_FOR_EPOCHS // len(self.train.log), _FEWEST_EPOCHS, _MOST_EPOCHS)
        )

        def judge(settings: GridPoint) -> float:
            stopping, fixed = EarlyStopping(_PATIENCE), "epochs" in self.given
            planned = settings | ({} if fixed else {"epochs": most_epochs})
            for _, table in epochs_of(self.train, planned, self.seed, self.workers, deadline):
                machine = Machine.of(table.copy(), self.train)
                score = self._both(ItemModel.of(self.train, machine, None, settings | _APART))
                if stopping.improved(-score) or fixed:
                    best = score, stopping.epoch, machine
                if stopping.done and not fixed:
                    break
            runs.append((best[0] * settings["n_factors"] ** -_SIZE_COST, *best[1:]))
            return runs[-1][0]

        self._search(
            _MACHINE,
            judge,
            deadline,
            min(max(_EVENTS_FOR_TRIALS // len(self.train.log), 1), _MOST_TRIALS),
        )
        _, epochs, machine = max(runs, key=lambda run: run[0])
        self.settings |= {} if "epochs" in self.given else {"epochs": epochs}
        return machine

    def choose_join(
        self, machine: Machine, weights: csr_array | None, deadline: float
    ) -> dict[str, Any]:
        """Settle the gains and the offset of new items, and give the figures of each part alone and of the two."""
        model = ItemModel.of(self.train, machine, weights, self.settings)

        def judge(answers: Answers, **changes: float) -> Callable[[GridPoint], float]:
            return lambda settings: self._ndcg(answers, replace(model, settings=settings | changes))

        both, without_new = (
            weights is not None and machine.n_factors > 0,
            judge(self.warm, cold_offset=-1e4),
        )
        if both:
            self._search({"gain": _GAINS}, without_new, deadline)
            self.settings["cold_gain"] = self.settings["gain"]
            if self.cold:
                self._search({"cold_gain": _GAINS}, judge(self.cold), deadline)
        floor = _SPARED * without_new(self.settings)
        for offset in _OFFSETS:
            self.settings["cold_offset"] = offset
            if judge(self.warm)(self.settings) >= floor:
                break
        models = {"chosen": replace(model, settings=self.settings)}
        if both and time.perf_counter() < deadline:
            models["fm"] = replace(model, settings=self.settings | _APART)
            models["ease"] = replace(
                model,
                machine=Machine.blank(self.train),
                settings=self.settings | {"gain": 1.0, "cold_gain": 1.0},
            )
        kinds = {
            kind: answers for kind, answers in (("warm", self.warm), ("cold", self.cold)) if answers
        }
        return {
            kind: {"queries": len(answers)}
            | {name: round(self._ndcg(answers, each), 4) for name, each in models.items()}
            for kind, answers in kinds.items()
        }

    def _ndcg(self, answers: Answers, model: ItemModel) -> float:
        return answers.ndcg(model, self.workers.count)

    def _both(self, model: ItemModel) -> float:
        """A geometric mean, in which the warm answers count twice."""
        warm = self._ndcg(self.warm, model)
        return (warm**2 * self._ndcg(self.cold, model)) ** (1 / 3) if self.cold else warm

    def _search(
        self,
        grid: Grid,
        judge: Callable[[GridPoint], float],
        deadline: float,
        trials: float = math.inf,
    ) -> None:
        start = self.settings

        def judge_all(candidates: list[GridPoint]) -> list[float]:
            return [
                judge(each) if each == start or time.perf_counter() < deadline else -math.inf
                for each in candidates
            ]

        free = {name: values for name, values in grid.items() if name not in self.given}
        self.settings = dict(coordinate_search(start, free, judge_all, trials, rounds=1).settings)
