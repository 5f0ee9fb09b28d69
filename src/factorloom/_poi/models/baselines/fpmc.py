"""Factorised personalised Markov chains (Rendle, Freudenthaler and Schmidt-Thieme 2010), for baskets of one place."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from factorloom._poi.live.counts import NONE, enlarged
from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.baselines.sequential import SequentialModel
from factorloom._runtime.kernel import inline, kernel
from factorloom._runtime.memory import require_memory
from factorloom._runtime.wording import Message
from factorloom._storage import Contents
from factorloom.errors import TrainingError

NEGATIVES = 10
_RATE, _DEVIATION, _LARGEST = 0.05, 0.05, 1e6
_STEPS_ON_ARRIVAL = 4


class ChainFactors(NamedTuple):
    """A place's score is the inner product of its row with the user's and the last place's, end to end."""

    users: np.ndarray
    origins: np.ndarray
    places: np.ndarray


class Fpmc(SequentialModel):
    """Trained by SGD on a softmax over each check-in's place and random others; with one other, that is BPR.

    A check-in that comes later takes a few more steps. New users and places start at zero.
    """

    defaults: ClassVar[dict[str, Any]] = {"n_factors": 64, "l2": 0.01, "epochs": 30}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "l2": (0.001, 0.003, 0.01, 0.03, 0.1),
        "epochs": (15, 30, 60, 120),
        "n_factors": (32, 64, 128),
    }

    def learn(self, run: FitContext) -> None:
        visits, random, shapes = self.visits, np.random.default_rng(run.seed), self._shapes()
        require_memory(
            12 * sum(rows * width for rows, width in shapes), "fpmc", Message("lower `n_factors`")
        )
        self.factors = ChainFactors(*(np.zeros(shape, np.float32) for shape in shapes))
        for factor, size in zip(
            self.factors, (visits.n_users, visits.n_places, visits.n_places), strict=True
        ):
            factor[:size] = _DEVIATION * random.standard_normal((size, factor.shape[1]), np.float32)
        self._last, self._observed = np.full(len(self.live.users), NONE), 0
        order = (
            np.arange(len(visits))
            if visits.time is None
            else np.argsort(visits.time, kind="stable")
        )
        moves = self._moves(visits.user[order], visits.place[order])
        for left in reversed(
            range(self.settings["epochs"])
        ):  # The last pass is in order of time, as updates are.
            rows = moves[random.permutation(len(moves))] if left else moves
            train(
                self.factors,
                rows,
                visits.n_places,
                _RATE,
                self.settings["l2"],
                int(random.integers(2**62)),
            )
        if not _in_range(self.factors):
            raise TrainingError(Message("fpmc diverged; lower `l2`"))

    def observe(self, checkins: np.ndarray) -> None:
        """A model that was loaded has already taken these steps."""
        if not len(arrived := self.live.later[self._observed :]):
            return
        sizes = [rows for rows, _ in self._shapes()]
        if np.less([*map(len, self.factors)], sizes).any():
            self.factors = ChainFactors(*map(_with_room, self.factors, sizes))
            self._last = np.pad(
                self._last, (0, len(self.factors.users) - len(self._last)), constant_values=NONE
            )
        moves = self._moves(arrived["user"], arrived["place"]).repeat(_STEPS_ON_ARRIVAL, axis=0)
        train(
            self.factors, moves, len(self.live.places), _RATE, self.settings["l2"], self._observed
        )
        self._observed += len(arrived)

    def scores_now(self, situation: Situation) -> np.ndarray:
        (users, origins, places), own = self.factors, situation.history["place"]
        query = np.zeros((2, rank := users.shape[1]), np.float32)
        if situation.user < len(self.live.users):
            query[0] = users[situation.user]
        elif len(own):  # A stranger is taken to be like their places.
            query[0] = places[own, :rank].mean(axis=0)
        query[1] = origins[own[0]] if len(own) else 0
        return np.einsum("ij,j->i", places[: len(self.live.places)], query.ravel())

    def state(self) -> Contents:
        named = zip(ChainFactors._fields, self.factors, self._shapes(), strict=True)
        return Contents({}, {name: factor[:rows].copy() for name, factor, (rows, _) in named})

    def restore(self, state: Contents) -> None:
        named = zip(ChainFactors._fields, self._shapes(), strict=True)
        self.factors = ChainFactors(
            *(state.array(name, np.float32, *shape).copy() for name, shape in named)
        )
        if not _in_range(self.factors):
            raise ValueError("a factor is out of range")
        tables, self._observed = self.live.counts.tables, len(self.live.later)
        latest = tables.latest[: len(self.live.users)]
        self._last = np.where(latest == NONE, NONE, tables.checkins["place"][latest]).astype(
            np.int64
        )

    def _moves(self, users: np.ndarray, places: np.ndarray) -> np.ndarray:
        users, places = users.astype(np.int64), places.astype(np.int64)
        return np.column_stack([users, _origins(users, places, self._last), places])

    def _shapes(self) -> list[tuple[int, int]]:
        live, rank = self.live, self.settings["n_factors"]
        return [(len(live.users), rank), (len(live.places), rank), (len(live.places), 2 * rank)]


def _with_room(factor: np.ndarray, rows: int) -> np.ndarray:
    return factor if len(factor) >= rows else enlarged(factor, rows)


def _in_range(factors: ChainFactors) -> bool:
    return all(abs(factor).max() < _LARGEST for factor in factors)


@kernel
def _origins(users: np.ndarray, places: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The place before each check-in. `last` has each user's last place, and is brought up to date."""
    found = np.empty(len(users), np.int64)
    for row in range(len(users)):
        found[row], last[users[row]] = last[users[row]], places[row]
    return found


@kernel
def train(
    factors: ChainFactors, moves: np.ndarray, n_places: int, rate: float, l2: float, seed: int
) -> None:
    """A step for each row of user, last place and place, against random places below `n_places`."""
    places, shares = np.empty(1 + NEGATIVES, np.int64), np.empty(1 + NEGATIVES, np.float32)
    scratch = np.empty((2, 2 * factors.users.shape[1]), np.float32)
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for row in range(len(moves)):
        places[0] = moves[row, 2]
        for position in range(1, len(places)):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            places[position] = (state >> np.uint64(32)) * np.uint64(n_places) >> np.uint64(32)
        step(
            factors,
            moves[row, 0],
            moves[row, 1],
            places,
            np.float32(rate),
            np.float32(l2),
            shares,
            scratch,
        )


@inline
def step(
    factors: ChainFactors,
    user: int,
    last: int,
    places: np.ndarray,
    rate: np.float32,
    l2: np.float32,
    shares: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Descend minus the log of the first place's share in a softmax, plus ½ l2 ‖v‖² for each vector in it."""
    rank, query, slope = factors.users.shape[1], scratch[0], scratch[1]
    targets = factors.places
    for axis in range(rank):
        query[axis] = factors.users[user, axis]
        query[rank + axis] = factors.origins[last, axis] if last != NONE else 0
    best, total = np.float32(-np.inf), np.float32(0)
    for position in range(len(places)):
        score, target = np.float32(0), targets[places[position]]
        for axis in range(2 * rank):
            score += query[axis] * target[axis]
        shares[position], best = score, max(best, score)
    for position in range(len(places)):
        shares[position] = np.exp(shares[position] - best)
        total += shares[position]
    for axis in range(2 * rank):
        slope[axis] = l2 * query[axis]
    for position in range(len(places)):
        error, target = (
            shares[position] / total - np.float32(position == 0),
            targets[places[position]],
        )
        for axis in range(2 * rank):
            slope[axis] += error * target[axis]
            target[axis] -= rate * (error * query[axis] + l2 * target[axis])
    for axis in range(rank):
        factors.users[user, axis] -= rate * slope[axis]
    for axis in range(rank if last != NONE else 0):
        factors.origins[last, axis] -= rate * slope[rank + axis]
