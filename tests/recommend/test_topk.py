import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from factorloom._recommend.query.inner_product import InnerProductIndex
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.query.topk import top_of_scores


def by_sorting(scores, k):
    order = np.argsort(-scores, axis=1, kind="stable")
    best = np.take_along_axis(scores, order, axis=1)
    return np.where(np.isfinite(best), order, -1)[:, :k], best[:, :k]


@given(
    rank=st.sampled_from([1, 3, 5, 33]),
    places=st.sampled_from([1, 2, 31, 32, 33, 65, 700]),
    queries=st.sampled_from([1, 3, 4, 5, 131]),
    k=st.sampled_from([1, 10, 700]),
    filtered=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_both_searches_equal_a_full_sort(rank, places, queries, k, filtered, seed):
    random, k = np.random.default_rng(seed), min(k, places)
    # Small whole numbers make every product exact, with many ties.
    # Unequal lengths let the search stop early.
    table = (
        random.integers(-2, 3, (places, rank)) * random.choice([0, 1, 1, 1, 9], (places, 1))
    ).astype(np.float32)
    vectors, users = (
        random.integers(-2, 3, (queries, rank)).astype(np.float32),
        random.integers(7, size=queries),
    )
    visited, allowed = random.random((7, places)) < 0.3, random.random(places) < 0.8
    eligible = Eligible(csr_array(visited), allowed) if filtered else Eligible()
    scores = vectors @ table.T
    expected = by_sorting(np.where(filtered & (visited[users] | ~allowed), -np.inf, scores), k)
    for ranking in (
        top_of_scores(scores, users, k, eligible),
        InnerProductIndex(table).top(vectors, users, k, eligible, 2),
    ):
        np.testing.assert_array_equal(ranking.items, expected[0])
        np.testing.assert_array_equal(ranking.scores, expected[1])


def test_equal_scores_give_a_fixed_order_without_visited_places():
    visited = csr_array(np.array([[0, 1, 0, 0, 1, 0]]))
    assert top_of_scores(np.zeros((1, 6)), np.array([0]), 3, Eligible(visited)).items.tolist() == [
        [0, 2, 3]
    ]


def test_places_with_no_score_are_never_listed():
    scores = np.array([[np.nan, 1, -np.inf, -5]])
    assert top_of_scores(scores, np.array([0]), 4, Eligible()).items.tolist() == [[1, 3, -1, -1]]


def test_a_mask_of_the_wrong_length_never_reaches_the_kernel():
    with pytest.raises(ValueError, match="wrong length"):
        top_of_scores(np.zeros((1, 6)), np.array([0]), 3, Eligible(allowed=np.ones(2, bool)))
