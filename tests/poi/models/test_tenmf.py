import numpy as np
import polars as pl
import pytest

from factorloom import Checkins, TenMF, load
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.splits import HeldOut
from factorloom._poi.features.graphs import social_graph, spatial_graph, temporal_graph
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.tenmf import FullTenMF, TenMFModel
from factorloom._poi.models.tenmf.fitting import MAX_TRIALS, MemberTrainer
from factorloom._poi.registry import model_class
from factorloom.errors import FactorloomWarning, InputError, TrainingError

SMALL = {"n_factors": 12, "choose": False}


@pytest.fixture
def visits(town_checkins):
    return town_checkins._visits


@pytest.mark.parametrize(
    "name", ["tenmf", "tenmf-paper", "tenmf-basic", "tenmf-social", "tenmf-spatial"]
)
def test_loss_and_scores_equal_the_documented_formulas(name, visits):
    model = model_class(name)(
        n_factors=5, l2=0.1, **{"choose": False} if name == "tenmf" else {}
    ).fit(visits, FitContext())
    settings, fitted = model.settings, model.blend.members[0].cp
    factors = [factor.astype(float) for factor in fitted.factors]
    counts, predicted = (
        np.zeros((visits.n_users, visits.n_places, 24)),
        np.einsum("id,jd,kd->ijk", *factors),
    )
    np.add.at(counts, (visits.user, visits.place, visits.hour), 1)
    share = counts / (1 + counts)
    values, confidence = (
        (counts > 0, 1 + 2 * settings["alpha"] * share) if name == "tenmf" else (share, 1)
    )
    unit = np.sqrt(((confidence * values) ** 2).sum() / (visits.n_users + visits.n_places))
    loss = (confidence * (values - predicted) ** 2).sum() + settings["l2"] * unit * sum(
        (f**2).sum() for f in factors
    )
    nearby = spatial_graph(visits.place_coordinates, settings.get("neighbours", 1))
    graphs = {
        "social": social_graph(visits),
        "spatial": nearby,
        "temporal": temporal_graph(Slots(24)),
    }
    for (weight, graph), factor in zip(graphs.items(), factors, strict=True):
        degrees = graph.sum(axis=1)
        laplacian = (np.diag(degrees) - graph) / degrees[degrees > 0].mean()
        loss += settings.get(weight, 0) * unit * np.trace(factor.T @ laplacian @ factor)
    assert fitted.losses[-1] == pytest.approx(loss / 2, rel=1e-4)
    assert np.diff(fitted.losses).max() < 1e-6 * loss
    queries = Queries.of([3, 7], [8 * 60 + 59, 23 * 60])
    np.testing.assert_allclose(model.score(queries), predicted[[3, 7], :, [8, 23]], atol=1e-5)


def test_the_prior_adds_what_is_popular_at_the_hour_and_survives_saving(
    visits, town_checkins, tmp_path
):
    queries, plain = (
        Queries.of([3, 7], [8 * 60, 23 * 60]),
        TenMFModel(**SMALL).fit(visits, FitContext()),
    )
    model = FullTenMF(**SMALL, prior=0.3).fit(visits, FitContext())
    popular = model_class("popular")().fit(visits, FitContext()).score(queries)
    expected = plain.score(queries) + 0.3 * popular / popular.max(axis=1, keepdims=True)
    np.testing.assert_allclose(model.score(queries), expected, atol=1e-5)
    np.testing.assert_allclose(model.similarity(5), plain.similarity(5), atol=1e-5)
    fitted = TenMF(**SMALL, prior=3).fit(town_checkins)
    fitted.save(tmp_path / "model")
    listed = fitted.recommend("u3", hour=8, explain=True)
    assert listed.equals(load(tmp_path / "model").recommend("u3", hour=8, explain=True))
    assert listed["reason"][0] == "popular at this hour"


def test_too_many_checkins_to_search_still_get_a_prior(town_checkins, monkeypatch):
    monkeypatch.setattr("factorloom._poi.models.tenmf.model.MAX_CHECKINS_TO_SEARCH", 100)
    for given, prior in (({}, 1), ({"prior": 0}, 0)):
        assert (
            TenMF(n_factors=4, **given).fit(town_checkins).describe()["settings"]["prior"] == prior
        )


def test_it_keeps_up_with_popularity_where_most_users_have_few_checkins():
    random = np.random.default_rng(0)
    rows = {
        "user": random.integers(2500, size=9000),
        "place": (3000 ** random.random(9000)).astype(int),
        "hour": 12,
    }
    held_out, run = (
        HeldOut.cut(Checkins.from_frame(pl.DataFrame(rows))._visits, "random"),
        FitContext(threads=1),
    )
    fixed = {"n_factors": 32, "l2": 0.25, "temporal": 3, "spatial": 3}
    models = FullTenMF(**fixed), TenMFModel(**fixed), model_class("popular")()
    ours, without, popular = (held_out.recall(model.fit(held_out.train, run)) for model in models)
    assert ours > 0.95 * popular > without


def test_lists_follow_the_hour(town_checkins):
    model = TenMF(n_factors=32).fit(town_checkins)

    def share_of_mornings(hour):
        table = model.recommend_batch(
            pl.DataFrame({"user": [f"u{n}" for n in range(120)], "hour": hour})
        )
        return table["category"].is_in(["Cafe", "Bakery", "Office"]).mean()

    assert share_of_mornings(8) > 2 * share_of_mornings(20)


@pytest.mark.parametrize("settings", [{"context": "weekday"}, {"slots": 28}])
def test_weekdays_can_be_told_apart(settings, tmp_path):
    rows = [
        (f"u{user}", place, 10, day)
        for user in range(30)
        for place, day in (("office", "Tue"), ("park", "Sun"))
    ]
    checkins = Checkins.from_frame(
        pl.DataFrame(rows, ["user", "place", "hour", "weekday"], orient="row")
    )
    TenMF(**settings).fit(checkins).save(tmp_path / "model")
    model = load(tmp_path / "model")

    def scores(**when):
        return model.recommend("u1", include_visited=True, **when).sort("place")["score"].to_numpy()

    np.testing.assert_allclose(scores(hour=10, weekday="Tue"), [1, 0], atol=0.25)
    assert scores(hour=10, weekday="Sunday").argmax() == scores(at="2024-03-03 10:15").argmax() == 1
    np.testing.assert_allclose(
        scores(hour=10), np.mean([scores(hour=10, weekday=day) for day in range(7)], 0), 1e-4
    )


@pytest.mark.parametrize("settings", [{"context": "weekday"}, {"slots": 168}])
def test_weekdays_need_days(settings, town):
    only_hours = town.checkins.select("user", "place", hour=pl.lit(12))
    with pytest.raises(InputError, match="neither dates nor a weekday"):
        TenMF(**SMALL, **settings).fit(Checkins.from_frame(only_hours))


def test_a_blend_is_the_weighted_sum_of_its_members(visits):
    blend, queries = (
        TenMFModel(**SMALL, slots=[24, 8, 4]).fit(visits, FitContext()),
        Queries.of([1, 2], [500, 1300]),
    )
    weights = [part["weight"] for part in blend.facts()["decompositions"]]
    alone = [
        TenMFModel(**SMALL, slots=count).fit(visits, FitContext()).score(queries)
        for count in (24, 8, 4)
    ]
    assert sum(weights) == pytest.approx(1)
    np.testing.assert_allclose(blend.score(queries), np.tensordot(weights, alone, 1), atol=1e-5)


@pytest.mark.parametrize("kind", ["random", "future"])
def test_the_search_is_bounded_sees_no_held_out_row_and_keeps_given_settings(
    kind, visits, monkeypatch
):
    fits, member, held_out = [], MemberTrainer.fit, HeldOut.cut(visits, kind)

    def record(self, slots, settings):
        fits.append((len(self.visits), settings.n_factors))
        return member(self, slots, settings)

    monkeypatch.setattr(MemberTrainer, "fit", record)
    model = TenMFModel(n_factors=6).fit(visits, FitContext(kind))
    assert 3 <= len(fits) - 1 <= MAX_TRIALS
    assert fits == [(len(held_out.train), 6)] * (len(fits) - 1) + [(len(visits), 6)]
    again = TenMFModel(**model.settings | {"choose": False}).fit(held_out.train, FitContext(kind))
    assert model.facts()["inner_recall@10"] == pytest.approx(held_out.recall(again))


def test_a_newcomer_gets_the_factors_that_training_would_give(visits):
    model = TenMFModel(**SMALL, social=0, epochs=150).fit(visits, FitContext())
    member, history = model.blend.members[0], visits.take(visits.user == 5)
    np.testing.assert_allclose(
        member.fold_in(history).parts.sum(axis=0), member.users[5], atol=0.02
    )
    assert abs(member.users[5]).max() > 0.2


def test_a_reason_names_the_visit_behind_the_place():
    outings = {"a": ["stage", "bar"], "b": ["pool", "gym"]}
    rows = [
        (f"{group}{n}", place, 19)
        for group, places in outings.items()
        for place in places
        for n in range(20)
    ]
    rows += [("me", "stage", 19), ("me", "pool", 19)]
    model = TenMF(n_factors=2).fit(
        Checkins.from_frame(pl.DataFrame(rows, ["user", "place", "hour"], orient="row"))
    )
    reasons = dict(model.recommend("me", hour=19, explain=True).select("place", "reason").rows())
    assert reasons["bar"].startswith("goes with place stage,")
    assert reasons["gym"].startswith("goes with place pool,")


def test_a_collapse_is_never_silent(town_checkins):
    with pytest.raises(TrainingError, match="collapsed"):
        TenMF("tenmf-basic", l2=100).fit(town_checkins)
    with pytest.warns(FactorloomWarning, match="of 35 components collapsed"):
        TenMF("tenmf-basic", l2=1).fit(town_checkins)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_factors": 0}, "n_factors"),
        ({"n_factors": 2.5}, "whole number"),
        ({"l2": float("nan")}, "l2"),
        ({"social": -1}, "social"),
        ({"slots": 11}, "divide the day"),
        ({"slots": []}, "at least one count"),
        ({"solver": "newton"}, "als, gradient, admm"),
        ({"decay": 0.5}, "gradient solver"),
        ({"slots": 168, "context": "weekday"}, "already"),
        ({"split": "past"}, "future or random"),
        ({"model": "ease"}, "not a form of TenMF"),
    ],
)
def test_bad_settings_are_refused(settings, cause, town_checkins):
    with pytest.raises(InputError, match=cause):
        TenMF(**settings).fit(town_checkins)
