"""TenMF as a place model, and its five named forms."""

import statistics
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from factorloom._poi.data.queries import Queries
from factorloom._poi.data.slots import DAYS, Slots
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.models.tenmf.blend import Blend
from factorloom._poi.models.tenmf.fitting import MemberTrainer, SettingsSearch
from factorloom._poi.models.tenmf.member import Member
from factorloom._poi.models.tenmf.params import TenMFParams
from factorloom._poi.models.tenmf.prior import PopularityPrior
from factorloom._poi.models.tenmf.reasons import explain
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._search import Grid, GridPoint
from factorloom._storage import Contents
from factorloom.errors import InputError, TrainingError

MAX_CHECKINS_TO_SEARCH = 1_000_000
_MAX_ATTEMPTS = 4
_PENALTIES = ("l2", "social", "spatial", "temporal")

_COMMON_SETTINGS = ("slots", "context", "solver", "decay")
_SOCIAL_SETTINGS = ("social", "friend_share")
_SPATIAL_SETTINGS = ("spatial", "neighbours", "radius_km")
_SOCIAL_GRID = {"social": (0.06, 0.2, 0.6, 2.0, 6.0)}
_SPATIAL_GRID = {"spatial": (0.1, 0.3, 1.0, 3.0, 10.0)}

# The usual penalties would smooth away all that a few check-ins can show.
_FOR_FEW_CHECKINS = {"l2": 0.04, "temporal": 0.03, "spatial": 0.3}
# A large log is mostly users with few check-ins. Without the prior, their lists lose to `popular`.
_FOR_MANY_CHECKINS = {"prior": 1.0}


class TenMFModel(Model):
    """TenMF with confidence weights and all three graphs. It is the base of the named forms."""

    params: TenMFParams = TenMFParams()
    setting_names: ClassVar[tuple[str, ...]] = (
        *("n_factors", "epochs", "alpha", "l2", "temporal", "choose"),
        *_SOCIAL_SETTINGS,
        *_SPATIAL_SETTINGS,
        *_COMMON_SETTINGS,
    )
    grid: ClassVar[Grid] = {
        "temporal": (0.03, 0.3, 3.0, 200.0),
        "l2": (0.04, 0.1, 0.25, 0.6, 1.5, 4.0),
        **_SPATIAL_GRID,
        "n_factors": (16, 48, 128),
        "alpha": (15.0, 50.0, 150.0, 400.0),
        **_SOCIAL_GRID,
    }
    # The settings that every fit tunes, unless they are given or `choose` is off.
    always_tuned: ClassVar[tuple[str, ...]] = ("temporal", "l2", "n_factors", "spatial")
    uses_friends = True
    drops_rows = True

    blend: Blend
    inner_recall: float | None = None

    # Fitting.

    def learn(self, run: FitContext) -> None:
        self.check_settings()
        weights = self._tune(run)
        self.blend = self._make_blend(self._fit_members(run), weights)

    def check_settings(self) -> None:
        """Refuse settings that contradict each other."""
        params = self.params
        is_weekly = [Slots(count).weekly for count in params.slots]
        if params.context == "weekday" and any(is_weekly):
            raise InputError(
                Message(
                    "`slots` across the week already tell the days apart; drop `context='weekday'`"
                )
            )
        if params.decay != TenMFParams.decay and params.solver != "gradient":
            raise InputError(Message("`decay` is a setting of the gradient solver alone"))

    def _tune(self, run: FitContext) -> list[float]:
        """Choose the settings that are left to the model, and return the members' shares."""
        grid: Grid = {}
        if self.params.choose:
            grid = {name: self.grid[name] for name in self.always_tuned if name not in self.given}
        n_members = len(self.params.slots)
        weights = [1 / n_members] * n_members
        if not grid and n_members == 1:
            return weights

        if len(self.visits) > MAX_CHECKINS_TO_SEARCH:
            notice(
                "Using default settings: "
                f"others are tried on at most {MAX_CHECKINS_TO_SEARCH:,} check-ins."
            )
            self._use_preset(_FOR_MANY_CHECKINS, grid)
            return weights
        search = SettingsSearch.on(self.visits, self.params, run)
        if search is None:
            notice("Too few check-ins to choose settings on a hold-out; using light ones.")
            self._use_preset(_FOR_FEW_CHECKINS, grid)
            return weights

        if grid:
            self.params, self.inner_recall = search.best_params(self.params, grid)
            choices = ", ".join(f"{name} {getattr(self.params, name):g}" for name in grid)
            notice(
                f"Chose {choices} on an inner {run.split} hold-out "
                f"(Recall@10 {self.inner_recall:.4f})."
            )
        if n_members > 1:
            weights, self.inner_recall = search.best_weights(self.params)
        return weights

    def _use_preset(self, preset: GridPoint, grid: Grid) -> None:
        """Take a preset's values for the settings that would have been searched."""
        changes = {name: value for name, value in preset.items() if name in grid}
        self.params = replace(self.params, **changes)

    def _fit_members(self, run: FitContext) -> list[Member]:
        """Fit every member. If one collapses, lower the penalties not given, and start again."""
        trainer = MemberTrainer(self.visits, self.params, run)
        free_penalties = [name for name in _PENALTIES if name not in self.given]
        for _ in range(_MAX_ATTEMPTS if "l2" in free_penalties else 1):
            fits = [trainer.fit(Slots(count), self.params) for count in self.params.slots]
            n_alive = min(fit.n_alive for fit in fits)
            if n_alive:
                self._report_lost_components(n_alive)
                return [fit.member for fit in fits]
            lowered = {name: getattr(self.params, name) / 8 for name in free_penalties}
            self.params = replace(self.params, **lowered)
            notice("Every component collapsed to zero at these weights.")
        raise TrainingError(
            Message("every component collapsed to zero; lower `l2` or the graph weights")
        )

    def _report_lost_components(self, n_alive: int) -> None:
        """Say so if most components collapsed. That is a warning only if the user set `l2`."""
        rank = self.params.n_factors
        if n_alive >= min(rank, self.visits.n_users, self.visits.n_places) / 2:
            return
        message = Message(
            "{n_lost} of {rank} components collapsed to zero; a lower `l2` would keep more.",
            n_lost=rank - n_alive,
            rank=rank,
        )
        if "l2" in self.given:
            warn(message)
        else:
            notice(message)

    def _make_blend(self, members: list[Member], weights: list[float]) -> Blend:
        prior = PopularityPrior.of(self.visits, self.params.prior) if self.params.prior else None
        return Blend(members, weights, prior)

    # Queries.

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

    # Saving and describing.

    def facts(self) -> dict[str, Any]:
        decompositions = [
            {
                "slots": member.slots.count,
                "weight": weight,
                "lambda": member.l2,
                "loss": member.cp.losses[-1],
            }
            for member, weight in zip(self.blend.members, self.blend.weights, strict=True)
        ]
        return {"inner_recall@10": self.inner_recall, "decompositions": decompositions}

    def timings(self) -> dict[str, float]:
        seconds = [member.cp.seconds for member in self.blend.members]
        if not all(seconds):  # A loaded model has none.
            return {}
        return {"seconds_per_sweep": sum(map(statistics.median, seconds))}

    def state(self) -> Contents:
        state = Contents({"weights": self.blend.weights, "inner_recall": self.inner_recall})
        for member in self.blend.members:
            state.add(f"slots_{member.slots.count}", member.to_contents())
        return state

    def restore(self, state: Contents) -> None:
        self.check_settings()
        params = self.params
        members = []
        for count in params.slots:
            shape = [self.visits.n_users, self.visits.n_places, count]
            if params.context == "weekday":
                shape.append(DAYS)
            part = state.part(f"slots_{count}")
            members.append(Member.from_contents(part, shape, params.n_factors, params.alpha))
        self.blend = self._make_blend(members, state.meta["weights"])
        self.inner_recall = state.meta["inner_recall"]
        if not self.blend.active or not all(0 <= weight <= 1 for weight in self.blend.weights):
            raise ValueError("the blend's weights are not shares")


class FullTenMF(TenMFModel):
    """The model `tenmf`. It has the popularity prior, which the ranker's own TenMF goes without."""

    setting_names = (*TenMFModel.setting_names, "prior")
    grid: ClassVar[Grid] = {"prior": (0.0, 0.1, 0.3, 1.0, 3.0, 10.0), **TenMFModel.grid}
    always_tuned = (*TenMFModel.always_tuned, "prior")
    tunes_itself = True


_PAPER = TenMFParams(n_factors=35, epochs=20, l2=0.2, alpha=None, temporal=0.0)


class BasicTenMF(TenMFModel):
    """The paper's decomposition with no graph. Every cell has the same weight."""

    params = replace(_PAPER, social=0.0, spatial=0.0)
    setting_names: ClassVar[tuple[str, ...]] = ("n_factors", "epochs", "l2", *_COMMON_SETTINGS)
    grid: ClassVar[Grid] = {"l2": (0.02, 0.06, 0.2, 0.6), "n_factors": (10, 20, 35, 70)}
    always_tuned = ()
    uses_friends = False


class SocialTenMF(BasicTenMF):
    """The paper's decomposition with the graph of friends."""

    params = replace(_PAPER, spatial=0.0)
    setting_names = (*BasicTenMF.setting_names, *_SOCIAL_SETTINGS)
    grid: ClassVar[Grid] = {**BasicTenMF.grid, **_SOCIAL_GRID}
    uses_friends = True


class SpatialTenMF(BasicTenMF):
    """The paper's decomposition with the graph of nearby places."""

    params = replace(_PAPER, social=0.0)
    setting_names = (*BasicTenMF.setting_names, *_SPATIAL_SETTINGS)
    grid: ClassVar[Grid] = {**BasicTenMF.grid, **_SPATIAL_GRID}


class PaperTenMF(BasicTenMF):
    """The paper's full model, with both graphs."""

    params = _PAPER
    setting_names = (*SocialTenMF.setting_names, *_SPATIAL_SETTINGS)
    grid: ClassVar[Grid] = {**SocialTenMF.grid, **_SPATIAL_GRID}
    uses_friends = True
