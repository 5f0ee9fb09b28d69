"""The query layer under a model of plain items, which gives only its scores."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from factorloom._recommend.query.catalog import Catalog
from factorloom._recommend.query.model import RankingModel
from factorloom._recommend.query.ranking import UserQueries
from factorloom._recommend.query.request import Request
from factorloom.errors import InputError

SEEN = np.array([[2, 1, 0, 0], [0, 1, 1, 0], [0, 1, 3, 1]], np.float32)
SCORES = np.array([[9, 8, 1, 2], [4, 3, 2, 1], [1, 2, 3, 4]], np.float32)
CATALOG = Catalog(pl.Series(["ann", "bo", "cy"]), pl.Series(list("abcd")), csr_array(SEEN))


class Fixed(RankingModel):
    counts = CATALOG.counts

    def score(self, queries):
        return SCORES[queries.user]


def lists(*users, k=4, **options):
    return Request(Fixed(), CATALOG, k, **options).for_users(
        pl.Series(users), UserQueries(CATALOG.user_codes(users))
    )


def test_known_users_get_unseen_items_and_unknown_ones_the_popular():
    table = lists("ann", "nobody", k=2)
    assert table.columns == ["user", "rank", "item", "score", "fallback"]
    assert table.rows() == [
        ("ann", 1, "d", 2, False),
        ("ann", 2, "c", 1, False),
        ("nobody", 1, "b", 3, True),
        ("nobody", 2, "c", 2, True),
    ]


def test_filters_bound_a_list():
    allowed = CATALOG.allowed(pl.Series(["a", "b", "d", "unknown"]), pl.Series(["b"]))
    assert lists("ann", allowed=allowed)["item"].to_list() == ["d"]
    assert lists("ann", allowed=allowed, include_seen=True)["item"].to_list() == ["a", "d"]
    assert CATALOG.allowed(None, pl.Series(["b"])).tolist() == [True, False, True, True]


def test_a_newcomer_gets_the_merged_lists_of_similar_users():
    class History:
        counts = csr_array(np.array([[0, 0, 5, 0]], np.float32))

    query = UserQueries(np.zeros(1, np.int32))
    table = (
        Request(Fixed(), CATALOG, 4).for_newcomer(pl.Series(["new"]), History, query).sort("item")
    )
    assert table["item"].to_list() == ["a", "b", "d"]
    votes = 1 / np.array([10, 11, 12])  # Bo ranks them so, and Cy the other way round.
    np.testing.assert_allclose(
        table["score"], votes / np.sqrt(2) + votes[::-1] / np.sqrt(3), rtol=1e-6
    )


def test_similar_items_share_their_users():
    unit = np.sign(SEEN) / np.linalg.norm(np.sign(SEEN), axis=0)
    table = Request(Fixed(), CATALOG, 4).similar_to("c")
    assert table["item"].to_list() == ["b", "d", "a"]
    np.testing.assert_allclose(table["score"], (unit.T @ unit)[2, [1, 3, 0]], rtol=1e-6)


def test_only_the_fallback_has_a_reason_unless_the_model_gives_one():
    assert set(lists("nobody", explain=True)["reason"]) == {"popular"}
    with pytest.raises(InputError, match="cannot explain"):
        lists("ann", explain=True)
