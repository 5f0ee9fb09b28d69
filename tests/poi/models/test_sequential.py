"""The baselines for a next visit: their formulas on all check-ins so far, and FPMC's gradient."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import factorloom as fl
from factorloom._poi.data.geography import distance_km
from factorloom._poi.models.baselines import SEQUENTIAL, fpmc
from factorloom._recommend.recommender import fitted_of

FITTED = 3000


@pytest.fixture(scope="module")
def rows(town):
    """The later rows bring new places and a new user."""
    late_user = pl.when((pl.col("user") == "u5") & (pl.int_range(pl.len()) >= FITTED)).then(
        pl.lit("late")
    )
    return town.checkins.with_columns(user=late_user.otherwise("user"))


def updated(name, rows, **settings):
    model = fl.Recommender(name, min_visitors=1, threads=1, **settings).fit(
        fl.read_checkins(rows[:FITTED])
    )
    return model.update(rows[FITTED:4000]).update(rows[4000:])


def scores(model, user, **query):
    listed = model.recommend(user, k=1000, include_visited=True, **query)
    found = np.full(450, np.nan)
    found[codes(listed)] = listed["score"]
    return found


def codes(table):
    return table["place"].str.slice(1).cast(int).to_numpy()


def popularity(rows):
    visitors = np.bincount(codes(rows.unique(["user", "place"])))
    return visitors / visitors.sum()


@pytest.mark.parametrize("user", ["u3", "late"])
def test_frequent_counts_and_breaks_ties_by_the_later_visit(rows, user):
    expected, own = popularity(rows), codes(rows.filter(user=user)).tolist()
    for place in own:
        expected[place] = own.count(place) + 1 / (2 + own[::-1].index(place))
    np.testing.assert_allclose(scores(updated("frequent", rows), user), expected, rtol=1e-5)


@pytest.mark.parametrize("user", ["u3", "late"])
def test_markov_equals_its_formula(rows, user):
    def moves(table):
        counts = np.zeros((450, 450))
        for path in map(codes, table.partition_by("user")):
            np.add.at(counts, (path[:-1], path[1:]), 1)
        return counts[own[-1]]

    own = codes(rows.filter(user=user))
    model, everybody, theirs = (
        updated("markov", rows, prior=4, habit=0.5),
        moves(rows),
        moves(rows.filter(user=user)),
    )
    shared = (everybody + popularity(rows)) / (everybody.sum() + 1)
    guess = (shared + 0.5 * np.bincount(own, minlength=450) / len(own)) / 1.5
    np.testing.assert_allclose(
        scores(model, user), (theirs + 4 * guess) / (theirs.sum() + 4), rtol=1e-4
    )
    assert scores(model, user).sum() == pytest.approx(1, rel=1e-4)


def test_nearest_measures_from_here_or_the_last_place(rows, town):
    model, positions = updated("nearest", rows), town.places.select("lat", "lon").to_numpy()
    for query, origin in [
        ({}, positions[codes(rows.filter(user="u3"))[-1]]),
        ({"here": (40.72, -74.0)}, np.array([40.72, -74.0])),
        ({"recent": ["p9"]}, positions[9]),
    ]:
        np.testing.assert_allclose(
            scores(model, "u3", **query), -distance_km(positions, origin), atol=2e-3
        )


def test_fpmc_scores_by_the_user_and_their_last_place(rows):
    model = updated("fpmc", rows, n_factors=4)
    fitted = fitted_of(model)
    (users, origins, places), catalog = fitted.model.factors, fitted.catalog
    vectors = places[catalog.item_codes(f"p{code}" for code in range(450))]
    for user in ("u3", "late"):
        own, last = (
            catalog.user_codes([user])[0],
            catalog.item_codes(rows.filter(user=user)["place"])[-1],
        )
        expected = vectors[:, :4] @ users[own] + vectors[:, 4:] @ origins[last]
        assert abs(users[own]).max() > 0
        np.testing.assert_allclose(scores(model, user), expected, atol=1e-5)


@pytest.mark.parametrize("last", [2, -1])
def test_a_step_of_fpmc_follows_the_gradient(last):
    random, places, l2 = np.random.default_rng(0), np.array([3, 0, 2, 5]), 0.3
    start = [random.normal(0, 0.5, shape) for shape in ((2, 3), (6, 3), (6, 6))]

    def loss(users, origins, targets):
        query = np.r_[users[1], origins[last] * (last >= 0)]
        logits = targets[places] @ query
        return (
            np.log(np.exp(logits).sum())
            - logits[0]
            + l2 / 2 * (query @ query + (targets[places] ** 2).sum())
        )

    moved = fpmc.ChainFactors(*(factor.astype(np.float32) for factor in start))
    step = getattr(fpmc.step, "py_func", fpmc.step)
    step(
        moved,
        1,
        last,
        places,
        np.float32(1),
        np.float32(l2),
        np.empty(4, np.float32),
        np.empty((2, 6), np.float32),
    )
    for factor, after in zip(start, moved, strict=True):
        for cell in np.ndindex(factor.shape):
            before, ends = factor[cell], []
            for shift in (1e-5, -1e-5, 0):
                factor[cell] = before + shift
                ends.append(loss(*start))
            assert before - after[cell] == pytest.approx((ends[0] - ends[1]) / 2e-5, abs=1e-5)


def test_fpmc_learns_a_chain_that_counting_visits_cannot():
    path = [(f"u{user}", f"p{(user + step) % 12}", 9) for user in range(20) for step in range(36)]
    model = fl.Recommender("fpmc").fit(
        fl.read_checkins(pl.DataFrame(path, ["user", "place", "hour"], orient="row"))
    )
    found = [
        model.recommend(f"u{user}", k=1, include_visited=True)["place"].item() for user in range(12)
    ]
    assert found == [f"p{user}" for user in range(12)]


@pytest.mark.parametrize("name", SEQUENTIAL)
def test_an_updated_model_answers_alike_once_saved_and_can_forget(name, rows, tmp_path):
    model = updated(name, rows).update(
        rows[100:110].with_columns(user=pl.lit("u3"))
    )  # These arrive late.
    for _ in range(2):
        model.save(tmp_path / "model")
        loaded = fl.load(tmp_path / "model")
        for user in ("u3", "late"):
            assert_frame_equal(
                loaded.recommend(user, include_visited=True),
                model.recommend(user, include_visited=True),
            )
        model.forget(model.users()["user"].filter(~model.users()["user"].is_in(["u3", "late"]))[0])
