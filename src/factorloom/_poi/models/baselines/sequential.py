"""Baselines for a user's next visit. They read the live counts, and ignore the hour."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from factorloom._poi.data.geography import points_km
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.counts import X, Z, records
from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import FitContext, Model, ModelParams
from factorloom._recommend.chains import NONE
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.kernel import bare_kernel
from factorloom._search import Grid
from factorloom.errors import InputError

_MAX_KM = 20_000  # This is also the distance to a place with no position.


class SequentialModel(Model):
    """Answers every query by `top_next`. Check-ins with no dates count in the order of the rows."""

    @abstractmethod
    def scores_now(self, situation: Situation) -> np.ndarray:
        """Return a score for each of `live.places`."""

    def learn(self, run: FitContext) -> None:
        """Most of these models need nothing but the live counts."""

    def follows(self, queries: Queries, returns: bool) -> np.ndarray:
        return np.ones(len(queries), bool)

    def top_next(self, situation: Situation, k: int, allowed: np.ndarray) -> Ranking:
        scores = self.scores_now(situation)[None, : len(allowed)]
        return top_of_scores(scores, np.zeros(1, np.int32), k, Eligible(allowed=allowed))

    def score(self, queries: Queries) -> np.ndarray:
        scores = [self.scores_now(self.live.situation(queries, row)) for row in range(len(queries))]
        return np.array(scores, np.float32)[:, : self.visits.n_places]

    def top_for_newcomer(
        self, history: Visits, query: Queries, k: int, allowed: np.ndarray
    ) -> Ranking:
        """Ask as an unknown user whose recent check-ins are the history."""
        query = Queries.of(len(self.live.users), query.minute)
        checkins = records(query.user[0], history.place, None, history.minute, None)
        query.recent[0] = checkins[::-1]
        return self.top_next(self.live.situation(query, 0), k, allowed)

    def popularity(self) -> np.ndarray:
        """Return each place's share of all visitors, as a new array."""
        visitors = self.live.counts.visitors.astype(np.float32)
        return visitors / visitors.sum()


class Frequent(SequentialModel):
    """Lists the user's places by their check-ins, and then all others by their visitors."""

    def scores_now(self, situation: Situation) -> np.ndarray:
        scores = self.popularity()
        places, steps_since, n_checkins = np.unique(
            situation.history["place"], return_index=True, return_counts=True
        )
        scores[places] = n_checkins + 1 / (2 + steps_since)  # The later visit breaks a tie.
        return scores


@dataclass(frozen=True)
class MarkovParams(ModelParams):
    prior: float = 30.0
    habit: float = 3.0


class Markov(SequentialModel):
    """Scores a place by its probability of coming after the user's last one.

    The user's own moves from there are smoothed by `prior` imaginary ones. These follow everybody's
    moves from there and, with `habit` times that weight, the user's check-ins anywhere.
    """

    params: MarkovParams = MarkovParams()
    grid: ClassVar[Grid] = {
        "prior": (1.0, 3.0, 10.0, 30.0, 100.0, 300.0),
        "habit": (0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
    }

    def scores_now(self, situation: Situation) -> np.ndarray:
        scores = self.popularity()
        visited = situation.history["place"]
        if not len(visited):
            return scores
        last = visited[0]

        # Everybody's moves. Popularity counts as one, to order the places that nobody moved to.
        tables = self.live.counts.tables
        n_moves = _add_moves(tables.checkins, tables.places["latest"][last], scores)
        scores /= 1 + n_moves

        # The user's habits complete the imaginary moves.
        prior = self.params.prior + 1e-6
        np.add.at(scores, visited, np.float32(self.params.habit / len(visited)))
        scores *= np.float32(prior / (1 + self.params.habit))

        user_moves = visited[:-1][visited[1:] == last]
        np.add.at(scores, user_moves, np.float32(1))
        return scores / np.float32(len(user_moves) + prior)


@bare_kernel
def _add_moves(checkins: np.ndarray, row: int, moves: np.ndarray) -> int:
    """Count where people went next from the place of check-in `row`, and return the total.

    `row` must be the latest check-in at that place.
    """
    total = 0
    while row != NONE:
        if checkins[row]["later"] != NONE:
            moves[checkins[checkins[row]["later"]]["place"]] += 1
            total += 1
        row = checkins[row]["earlier_here"]
    return total


class Nearest(SequentialModel):
    """Scores a place by minus its km from `here`, or else from the user's last located place."""

    def learn(self, run: FitContext) -> None:
        if not self.live.places.located:
            raise InputError("nearest needs the coordinates of places")

    def scores_now(self, situation: Situation) -> np.ndarray:
        visited = self.live.places.coordinates[situation.history["place"]]
        positions = np.vstack([situation.here, visited])
        known = positions[~np.isnan(positions[:, 0])]
        if not len(known):
            return self.popularity()
        counts = self.live.counts
        origin = points_km(known[0]).astype(np.float32)
        offsets = counts.tables.map[X : Z + 1, : counts.n_places] - origin[:, None]
        return -np.fmin(np.sqrt(np.einsum("ij,ij->j", offsets, offsets)), _MAX_KM)
