"""The five named forms of TenMF."""

import statistics
from typing import Any, ClassVar

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.slots import DAYS, Slots
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.models.tenmf.blend import Blend
from factorloom._poi.models.tenmf.crowd import PRIORS, Crowd
from factorloom._poi.models.tenmf.fitting import MemberTrainer, SettingsSearch
from factorloom._poi.models.tenmf.member import Member
from factorloom._poi.models.tenmf.reasons import explain
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._storage import Contents
from factorloom.errors import InputError, TrainingError

MOST_CHECKINS_TO_SEARCH = 1_000_000
_RETRIES = 4
_WEIGHTS = ("l2", "social", "spatial", "temporal")
_COMMON = {"slots": [24], "context": "none", "solver": "als", "decay": 0.9}
_SOCIAL = {"social": 0.6, "friend_share": 0.5}
_SPATIAL = {"spatial": 3.0, "neighbours": 10, "radius_km": 0.0}
_SOCIAL_GRID = {"social": (0.06, 0.2, 0.6, 2.0, 6.0)}
_SPATIAL_GRID = {"spatial": (0.1, 0.3, 1.0, 3.0, 10.0)}
# The usual weights would smooth away all that so few can show.
_FEW_CHECKINS = {"l2": 0.04, "temporal": 0.03, "spatial": 0.3}
# A large log is mostly users with few check-ins, whose lists lose to `popular` without the crowd's score.
_MANY_CHECKINS = {"prior": 1.0}


class TenMFModel(Model):
    """Confidence weights and all three graphs. It chooses the settings in `chosen` that were not given."""

    defaults: ClassVar[dict[str, Any]] = {
        **{
            "n_factors": 128,
            "epochs": 10,
            "alpha": 150.0,
            "l2": 0.25,
            "temporal": 3.0,
            "choose": True,
        },
        **_SOCIAL,
        **_SPATIAL,
        **_COMMON,
    }
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "temporal": (0.03, 0.3, 3.0, 200.0),
        "l2": (0.04, 0.1, 0.25, 0.6, 1.5, 4.0),
        **_SPATIAL_GRID,
        "n_factors": (16, 48, 128),
        "alpha": (15.0, 50.0, 150.0, 400.0),
        **_SOCIAL_GRID,
    }
    chosen: ClassVar[tuple[str, ...]] = ("temporal", "l2", "n_factors", "spatial")
    uses_friends = drops_rows = True

    blend: Blend
    inner_recall: float | None = None

    def learn(self, run: FitContext) -> None:
        self.check()
        weights = self._choose(run)
        self.blend = self._blend(self._fit_members(run), weights)

    def _blend(self, members: list[Member], weights: list[float]) -> Blend:
        prior = self.settings.get("prior")
        return Blend(members, weights, Crowd.of(self.visits, prior) if prior else None)

    def check(self) -> None:
        slots = [Slots(count) for count in self.settings["slots"]]
        if self.settings["context"] == "weekday" and any(each.weekly for each in slots):
            raise InputError(
                Message(
                    "`slots` across the week already tell the days apart; drop `context='weekday'`"
                )
            )
        if self.settings["decay"] != _COMMON["decay"] and self.settings["solver"] != "gradient":
            raise InputError(Message("`decay` is a setting of the gradient solver alone"))

    def _choose(self, run: FitContext) -> list[float]:
        """Settle the settings, and give the members' shares of the blend."""
        count = len(self.settings["slots"])
        grid = {
            name: self.grid[name]
            for name in self.chosen
            if name not in self.given and self.settings["choose"]
        }
        equal = [1 / count] * count
        if not grid and count == 1:
            return equal
        if len(self.visits) > MOST_CHECKINS_TO_SEARCH:
            notice(
                f"Using default settings: others are tried on at most {MOST_CHECKINS_TO_SEARCH:,} check-ins."
            )
            self.settings |= {name: value for name, value in _MANY_CHECKINS.items() if name in grid}
            return equal
        if (search := SettingsSearch.on(self.visits, self.settings, run)) is None:
            notice("Too few check-ins to choose settings on a hold-out; using light ones.")
            self.settings |= {name: value for name, value in _FEW_CHECKINS.items() if name in grid}
            return equal
        if grid:
            self.settings = search.best_settings(self.settings, grid)
            choices = ", ".join(f"{name} {self.settings[name]:g}" for name in grid)
            notice(
                f"Chose {choices} on an inner {run.split} hold-out (Recall@10 {search.recall:.4f})."
            )
        weights = search.best_weights(self.settings) if count > 1 else [1.0]
        self.inner_recall = search.recall
        return weights

    def _fit_members(self, run: FitContext) -> list[Member]:
        """Fit every width of slot. If one collapses, weaken the weights that the user left to us, and start again."""
        trainer, rank = MemberTrainer(self.visits, self.settings, run), self.settings["n_factors"]
        ours = [name for name in _WEIGHTS if name in self.settings and name not in self.given]
        for _ in range(_RETRIES if "l2" in ours else 1):
            fits = [
                (trainer.member(Slots(count), self.settings), trainer.alive)
                for count in self.settings["slots"]
            ]
            if alive := min(alive for _, alive in fits):
                if alive < min(rank, self.visits.n_users, self.visits.n_places) / 2:
                    (notice if "l2" in ours else warn)(
                        Message(
                            "{n_dead} of {rank} components collapsed to zero; a lower `l2` would keep more.",
                            n_dead=rank - alive,
                            rank=rank,
                        )
                    )
                return [member for member, _ in fits]
            self.settings |= {name: self.settings[name] / 8 for name in ours}
            notice("Every component collapsed to zero at these weights.")
        raise TrainingError(
            Message("every component collapsed to zero; lower `l2` or the graph weights")
        )

    def score(self, queries: Queries) -> np.ndarray:
        return self.blend.vectors(queries) @ self.blend.places.T

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        return self.blend.top(queries, k, eligible, threads)

    def top_for_newcomer(
        self, history: Visits, queries: Queries, k: int, allowed: np.ndarray
    ) -> Ranking:
        vectors = self.blend.newcomer_vectors(history, queries)
        return self.blend.index.top(vectors, queries.user, k, Eligible(allowed=allowed), threads=1)

    def similarity(self, place: int) -> np.ndarray:
        return self.blend.cosines(place)

    def reasons(self, queries: Queries, places: np.ndarray) -> list[str]:
        return explain(self.blend, self.visits, queries, places)

    def facts(self) -> dict[str, Any]:
        members = zip(self.blend.members, self.blend.weights, strict=True)
        return {
            "inner_recall@10": self.inner_recall,
            "decompositions": [
                {
                    "slots": member.slots.count,
                    "weight": weight,
                    "lambda": member.l2,
                    "loss": member.cp.losses[-1],
                }
                for member, weight in members
            ],
        }

    def timings(self) -> dict[str, float]:
        seconds = [member.cp.seconds for member in self.blend.members]
        return {"seconds_per_sweep": sum(map(statistics.median, seconds))} if all(seconds) else {}

    def state(self) -> Contents:
        state = Contents({"weights": self.blend.weights, "inner_recall": self.inner_recall})
        for member in self.blend.members:
            state.add(f"slots_{member.slots.count}", member.contents())
        return state

    def restore(self, state: Contents) -> None:
        self.check()
        settings, members = self.settings, []
        for count in settings["slots"]:
            shape = [self.visits.n_users, self.visits.n_places, count] + [DAYS] * (
                settings["context"] == "weekday"
            )
            part = state.part(f"slots_{count}")
            members.append(
                Member.from_contents(part, shape, settings["n_factors"], settings.get("alpha"))
            )
        self.blend, self.inner_recall = (
            self._blend(members, state.meta["weights"]),
            state.meta["inner_recall"],
        )
        if not self.blend.parts or not all(0 <= weight <= 1 for weight in self.blend.weights):
            raise ValueError("the blend's weights are not shares")


class FullTenMF(TenMFModel):
    """`tenmf`, to stand alone: `prior` weighs a score for the places that are popular at the hour."""

    defaults: ClassVar[dict[str, Any]] = TenMFModel.defaults | {"prior": 0.0}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"prior": PRIORS} | TenMFModel.grid
    chosen = (*TenMFModel.chosen, "prior")
    tunes_itself = True


class BasicTenMF(TenMFModel):
    """The paper's decomposition with no graph: every cell weighs the same."""

    defaults: ClassVar[dict[str, Any]] = {"n_factors": 35, "epochs": 20, "l2": 0.2, **_COMMON}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "l2": (0.02, 0.06, 0.2, 0.6),
        "n_factors": (10, 20, 35, 70),
    }
    chosen = ()
    uses_friends = False


class SocialTenMF(BasicTenMF):
    """The paper's decomposition with the graph of friends."""

    defaults: ClassVar[dict[str, Any]] = BasicTenMF.defaults | _SOCIAL
    grid: ClassVar[dict[str, tuple[Any, ...]]] = BasicTenMF.grid | _SOCIAL_GRID
    uses_friends = True


class SpatialTenMF(BasicTenMF):
    """The paper's decomposition with the graph of nearby places."""

    defaults: ClassVar[dict[str, Any]] = BasicTenMF.defaults | _SPATIAL
    grid: ClassVar[dict[str, tuple[Any, ...]]] = BasicTenMF.grid | _SPATIAL_GRID


class PaperTenMF(BasicTenMF):
    """The paper's model: both graphs."""

    defaults: ClassVar[dict[str, Any]] = SocialTenMF.defaults | SpatialTenMF.defaults
    grid: ClassVar[dict[str, tuple[Any, ...]]] = SocialTenMF.grid | SpatialTenMF.grid
    uses_friends = True
