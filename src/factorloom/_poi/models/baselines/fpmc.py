"""Factorised personalised Markov chains (Rendle, Freudenthaler and Schmidt-Thieme 2010).

Each basket here is a single place. A move is a row of three codes: a user, their last place, and
the place that they went to next.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import FitContext, ModelParams
from factorloom._poi.models.baselines.sequential import SequentialModel
from factorloom._recommend.chains import NONE
from factorloom._runtime.arrays import enlarged
from factorloom._runtime.kernel import inline, kernel
from factorloom._runtime.memory import require_memory
from factorloom._runtime.wording import Message
from factorloom._search import Grid
from factorloom._storage import Contents
from factorloom.errors import TrainingError

NEGATIVES = 10
_LEARNING_RATE = 0.05
_INITIAL_DEVIATION = 0.05
_MAX_FACTOR = 1e6
_STEPS_PER_UPDATE = 4


class ChainFactors(NamedTuple):
    """A place's score is its row of `places` times the user's row and the last place's, joined."""

    users: np.ndarray
    origins: np.ndarray
    places: np.ndarray


@dataclass(frozen=True)
class FpmcParams(ModelParams):
    n_factors: int = 64
    l2: float = 0.01
    epochs: int = 30


class Fpmc(SequentialModel):
    """Trained by SGD on a softmax over the true place and random negatives, which extends BPR.

    A check-in that comes after the fit takes a few more steps. New users and places start at zero.
    """

    params: FpmcParams = FpmcParams()
    grid: ClassVar[Grid] = {
        "l2": (0.001, 0.003, 0.01, 0.03, 0.1),
        "epochs": (15, 30, 60, 120),
        "n_factors": (32, 64, 128),
    }

    factors: ChainFactors
    _last_place: np.ndarray  # For each user.
    _n_observed: int  # How many of `live.later` the factors have learned from.

    def learn(self, run: FitContext) -> None:
        visits = self.visits
        random = np.random.default_rng(run.seed)
        self.factors = self._initial_factors(random)
        self._last_place = np.full(len(self.live.users), NONE)
        self._n_observed = 0

        order = np.arange(len(visits))
        if visits.time is not None:
            order = np.argsort(visits.time, kind="stable")
        moves = self._make_moves(visits.user[order], visits.place[order])
        for epoch in range(self.params.epochs):
            # The last epoch runs in time order, as updates do.
            is_last = epoch == self.params.epochs - 1
            rows = moves if is_last else moves[random.permutation(len(moves))]
            self._train(rows, visits.n_places, seed=int(random.integers(2**62)))
        if not _in_range(self.factors):
            raise TrainingError(Message("fpmc diverged; lower `l2`"))

    def _initial_factors(self, random: np.random.Generator) -> ChainFactors:
        shapes = self._shapes()
        n_floats = sum(rows * width for rows, width in shapes)
        require_memory(12 * n_floats, "fpmc", Message("lower `n_factors`"))
        fitted_rows = (self.visits.n_users, self.visits.n_places, self.visits.n_places)
        factors = [np.zeros(shape, np.float32) for shape in shapes]
        for factor, n_rows in zip(factors, fitted_rows, strict=True):
            noise = random.standard_normal((n_rows, factor.shape[1]), np.float32)
            factor[:n_rows] = _INITIAL_DEVIATION * noise
        return ChainFactors(*factors)

    def observe(self, checkins: np.ndarray) -> None:
        """Learn from the check-ins not yet seen. A loaded model has already seen its own."""
        unseen = self.live.later[self._n_observed :]
        if not len(unseen):
            return
        self._make_room()
        moves = self._make_moves(unseen["user"], unseen["place"]).repeat(_STEPS_PER_UPDATE, axis=0)
        self._train(moves, len(self.live.places), seed=self._n_observed)
        self._n_observed += len(unseen)

    def _make_room(self) -> None:
        """Add rows for new users and places."""
        factors = [
            factor if len(factor) >= n_rows else enlarged(factor, n_rows)
            for factor, (n_rows, _) in zip(self.factors, self._shapes(), strict=True)
        ]
        self.factors = ChainFactors(*factors)
        n_missing = len(self.factors.users) - len(self._last_place)
        if n_missing > 0:
            self._last_place = np.pad(self._last_place, (0, n_missing), constant_values=NONE)

    def _train(self, moves: np.ndarray, n_places: int, seed: int) -> None:
        train(self.factors, moves, n_places, _LEARNING_RATE, self.params.l2, seed)

    def scores_now(self, situation: Situation) -> np.ndarray:
        users, origins, places = self.factors
        visited = situation.history["place"]
        rank = users.shape[1]
        query = np.zeros(2 * rank, np.float32)
        if situation.user < len(self.live.users):
            query[:rank] = users[situation.user]
        elif len(visited):  # An unknown user is taken to be like their places.
            query[:rank] = places[visited, :rank].mean(axis=0)
        if len(visited):
            query[rank:] = origins[visited[0]]
        return np.einsum("ij,j->i", places[: len(self.live.places)], query)

    def state(self) -> Contents:
        named = zip(ChainFactors._fields, self.factors, self._shapes(), strict=True)
        return Contents({}, {name: factor[:n_rows].copy() for name, factor, (n_rows, _) in named})

    def restore(self, state: Contents) -> None:
        named = zip(ChainFactors._fields, self._shapes(), strict=True)
        factors = [state.array(name, np.float32, *shape).copy() for name, shape in named]
        self.factors = ChainFactors(*factors)
        if not _in_range(self.factors):
            raise ValueError("a factor is out of range")
        self._n_observed = len(self.live.later)
        tables = self.live.counts.tables
        latest_row = tables.latest[: len(self.live.users)]
        last_place = np.where(latest_row == NONE, NONE, tables.checkins["place"][latest_row])
        self._last_place = last_place.astype(np.int64)

    def _make_moves(self, users: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Turn check-ins in time order into moves, and bring each user's last place up to date."""
        users = users.astype(np.int64)
        places = places.astype(np.int64)
        return np.column_stack([users, _previous_places(users, places, self._last_place), places])

    def _shapes(self) -> list[tuple[int, int]]:
        """The shapes that the three factors need for the present users and places."""
        rank = self.params.n_factors
        n_places = len(self.live.places)
        return [(len(self.live.users), rank), (n_places, rank), (n_places, 2 * rank)]


def _in_range(factors: ChainFactors) -> bool:
    return all(abs(factor).max() < _MAX_FACTOR for factor in factors)


@kernel
def _previous_places(users: np.ndarray, places: np.ndarray, last_place: np.ndarray) -> np.ndarray:
    """Return the place before each check-in, and update `last_place`."""
    previous = np.empty(len(users), np.int64)
    for row in range(len(users)):
        previous[row] = last_place[users[row]]
        last_place[users[row]] = places[row]
    return previous


@kernel
def train(
    factors: ChainFactors, moves: np.ndarray, n_places: int, rate: float, l2: float, seed: int
) -> None:
    """Take a step for each move, against random negatives below `n_places`."""
    places = np.empty(1 + NEGATIVES, np.int64)
    shares = np.empty(1 + NEGATIVES, np.float32)
    scratch = np.empty((2, 2 * factors.users.shape[1]), np.float32)
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)  # Of a linear congruential generator.
    for row in range(len(moves)):
        user, last = moves[row, 0], moves[row, 1]
        places[0] = moves[row, 2]
        for position in range(1, len(places)):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            places[position] = (state >> np.uint64(32)) * np.uint64(n_places) >> np.uint64(32)
        step(factors, user, last, places, np.float32(rate), np.float32(l2), shares, scratch)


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
    """Take one step on −log(softmax share of `places[0]`) + ½ l2 ‖v‖², for each vector v in it."""
    rank = factors.users.shape[1]
    query, gradient = scratch[0], scratch[1]
    targets = factors.places
    for axis in range(rank):
        query[axis] = factors.users[user, axis]
        query[rank + axis] = factors.origins[last, axis] if last != NONE else 0

    best = np.float32(-np.inf)
    for position in range(len(places)):
        target = targets[places[position]]
        score = np.float32(0)
        for axis in range(2 * rank):
            score += query[axis] * target[axis]
        shares[position] = score
        best = max(best, score)
    total = np.float32(0)
    for position in range(len(places)):
        shares[position] = np.exp(shares[position] - best)
        total += shares[position]

    for axis in range(2 * rank):
        gradient[axis] = l2 * query[axis]
    for position in range(len(places)):
        target = targets[places[position]]
        error = shares[position] / total - np.float32(position == 0)
        for axis in range(2 * rank):
            gradient[axis] += error * target[axis]
            target[axis] -= rate * (error * query[axis] + l2 * target[axis])
    for axis in range(rank):
        factors.users[user, axis] -= rate * gradient[axis]
    for axis in range(rank if last != NONE else 0):
        factors.origins[last, axis] -= rate * gradient[rank + axis]
