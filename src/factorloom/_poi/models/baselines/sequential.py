"""Baselines for a user's next visit, which count the check-ins as they stand. They take no notice of the hour."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from factorloom._poi.data.geography import points_km
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.counts import NONE, X, Z, records
from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import FitContext, Model
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.kernel import bare_kernel
from factorloom.errors import InputError

_FARTHEST_KM = 20_000


class SequentialModel(Model):
    """A model that follows every query. Check-ins with no dates are taken in the order of their rows."""

    @abstractmethod
    def scores_now(self, situation: Situation) -> np.ndarray:
        """A score for each of `live.places`."""

    def learn(self, run: FitContext) -> None:
        """The live counts are all that most of these need."""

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
        query = Queries.of(len(self.live.users), query.minute)
        query.recent[0] = records(query.user[0], history.place, None, history.minute, None)[::-1]
        return self.top_next(self.live.situation(query, 0), k, allowed)

    def popularity(self) -> np.ndarray:
        """Each place's share of all visitors."""
        visitors = self.live.counts.visitors.astype(np.float32)
        return visitors / visitors.sum()


class Frequent(SequentialModel):
    """The user's places by their check-ins, the later visit breaking a tie; then all others by their visitors."""

    def scores_now(self, situation: Situation) -> np.ndarray:
        scores = self.popularity()
        places, steps_since, checkins = np.unique(
            situation.history["place"], return_index=True, return_counts=True
        )
        scores[places] = checkins + 1 / (2 + steps_since)
        return scores


class Markov(SequentialModel):
    """The chance of each place after the user's last one.

    Their own moves from there are joined by `prior` imaginary ones. Those follow everybody's moves from there and,
    with `habit` times that weight, the user's check-ins anywhere.
    """

    defaults: ClassVar[dict[str, Any]] = {"prior": 30.0, "habit": 3.0}
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "prior": (1.0, 3.0, 10.0, 30.0, 100.0, 300.0),
        "habit": (0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
    }

    def scores_now(self, situation: Situation) -> np.ndarray:
        chances, own, tables = (
            self.popularity(),
            situation.history["place"],
            self.live.counts.tables,
        )
        if not len(own):
            return chances
        # Popularity counts as one move, so that it orders the places that nobody has moved to.
        chances /= 1 + _add_moves(tables.checkins, tables.places["latest"][own[0]], chances)
        prior, habit, after = (
            self.settings["prior"] + 1e-6,
            self.settings["habit"],
            own[:-1][own[1:] == own[0]],
        )
        np.add.at(chances, own, np.float32(habit / len(own)))
        chances *= np.float32(prior / (1 + habit))
        np.add.at(chances, after, np.float32(1))
        return chances / np.float32(len(after) + prior)


@bare_kernel
def _add_moves(checkins: np.ndarray, row: int, moves: np.ndarray) -> int:
    """Count where people went after each check-in at one place, given the latest of those; and give the total."""
    total = 0
    while row != NONE:
        if checkins[row]["later"] != NONE:
            moves[checkins[checkins[row]["later"]]["place"]] += 1
            total += 1
        row = checkins[row]["earlier_here"]
    return total


class Nearest(SequentialModel):
    """Minus the straight distance in km from `here`, or else from the user's last place that has a position."""

    def learn(self, run: FitContext) -> None:
        if not self.live.places.located:
            raise InputError("nearest needs the coordinates of places")

    def scores_now(self, situation: Situation) -> np.ndarray:
        coordinates = np.vstack(
            [situation.here, self.live.places.coordinates[situation.history["place"]]]
        )
        if not len(known := coordinates[~np.isnan(coordinates[:, 0])]):
            return self.popularity()
        counts = self.live.counts
        apart = (
            counts.tables.map[X : Z + 1, : counts.n_places]
            - points_km(known[0]).astype(np.float32)[:, None]
        )
        return -np.fmin(np.sqrt(np.einsum("ij,ij->j", apart, apart)), _FARTHEST_KM)
