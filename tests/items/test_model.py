from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.recommender import fitted_of

GAINS = st.sampled_from([0.0, 0.5, 8.0, 64.0])


@given(
    k=st.sampled_from([1, 10, 600]),
    gain=GAINS,
    cold_gain=GAINS,
    share=st.sampled_from([0.01, 0.5, 1]),
    seen=st.booleans(),
)
def test_the_pruned_search_gives_the_best_of_all_the_scores(
    fitted, k, gain, cold_gain, share, seen
):
    model, random = fitted_of(fitted).model, np.random.default_rng(k)
    model = replace(model, settings=replace(model.settings, gain=gain, cold_gain=cold_gain))
    queries = model.queries(
        random.integers(400, size=70), random.normal(0, 0.2, (70, 16)).astype("f4")
    )
    allowed, scores = random.random(600) < share, model.score(queries)
    found = model.top(queries, k, Eligible(None if seen else model.counts, allowed), threads=2)
    scores = np.where(
        allowed & (seen | (model.counts[queries.user].toarray() == 0)), scores, -np.inf
    )
    np.testing.assert_allclose(found.scores, -np.sort(-scores)[:, :k], rtol=1e-4, atol=1e-4)
    listed = found.items >= 0
    np.testing.assert_allclose(
        np.take_along_axis(scores, found.items, 1)[listed],
        found.scores[listed],
        rtol=1e-4,
        atol=1e-4,
    )


def test_the_fms_score_is_a_weight_for_each_item_feature_and_a_cross_for_each_pair(fitted):
    model = fitted_of(fitted).model
    data, machine, user = model.data, model.machine, 7
    item = int(data.log.popularity.argmax())
    own, its = (
        side.coder.values(side.features[[row]]).toarray()[0]
        for side, row in ((data.users, user), (data.items, item))
    )
    liked = data.log.likes.items[data.log.likes.starts[user] : data.log.likes.starts[user + 1]][
        ::-1
    ]
    fading = 0.5 ** (np.arange(len(liked)) / 10)
    query = [(1, machine.users[user]), *zip(own, machine.user_features, strict=True)]
    query += zip(fading / np.linalg.norm(fading), machine.histories[liked], strict=True)
    candidate = [(1, machine.items[item]), *zip(its, machine.item_features, strict=True)]
    expected = sum(x * v[-1] + sum(x * y * (v[:-1] @ u) for y, u in query) for x, v in candidate)
    assert model.query_vectors(model.queries(np.array([user])))[0] @ model.item_vectors[
        item
    ] == pytest.approx(expected, rel=1e-4)
