"""The formulas that a model gets if it gives only its scores."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._recommend.query.model import RankingModel
from factorloom._recommend.query.ranking import Eligible, UserQueries

SEEN = np.array([[2, 1, 0, 0], [0, 1, 1, 0], [0, 1, 3, 1]], np.float32)
SCORES = np.array([[9, 8, 1, 2], [4, 3, 2, 1], [1, 2, 3, 4]], np.float32)
FIRST_USER = UserQueries(np.zeros(1, np.int32))


class Fixed(RankingModel):
    counts = csr_array(SEEN)

    def score(self, queries):
        return SCORES[queries.user]


def test_the_best_eligible_scores_are_listed():
    def top(**eligible):
        return Fixed().top(FIRST_USER, 3, Eligible(**eligible)).items[0].tolist()

    allowed = np.array([True, False, False, True])
    assert top(seen=Fixed.counts) == [3, 2, -1]
    assert top(seen=Fixed.counts, allowed=allowed) == [3, -1, -1]
    assert top(allowed=allowed) == [0, 3, -1]
    assert top(seen=Fixed.counts, allowed_if_seen=allowed) == [0, 3, 2]


def test_a_newcomer_gets_the_merged_lists_of_similar_users():
    class History:
        counts = csr_array(np.array([[0, 0, 5, 0]], np.float32))

    allowed = np.array([True, True, False, True])
    ranking = Fixed().top_for_newcomer(History, FIRST_USER, 3, allowed)
    by_code = np.argsort(ranking.items[0])
    assert ranking.items[0, by_code].tolist() == [0, 1, 3]
    votes = 1 / np.array([10, 11, 12])  # User 1 ranks them so, and user 2 the other way round.
    expected = votes / np.sqrt(2) + votes[::-1] / np.sqrt(3)
    np.testing.assert_allclose(ranking.scores[0, by_code], expected, rtol=1e-6)


def test_similarity_is_the_cosine_between_sets_of_users():
    unit = np.sign(SEEN) / np.linalg.norm(np.sign(SEEN), axis=0)
    np.testing.assert_allclose(Fixed().similarity(2), (unit.T @ unit)[2], rtol=1e-6)
