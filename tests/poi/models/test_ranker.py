import itertools
import time

import numpy as np
import pytest
from scipy import sparse

import factorloom as fl
from factorloom._poi.features import kernels
from factorloom._simulate.city import simulate_city


def test_a_sampled_product_equals_the_dense_one():
    random = np.random.default_rng(0)
    left, right = (
        sparse.random_array(shape, density=0.3, rng=random, dtype=np.float32).tocsr()
        for shape in ((7, 9), (9, 11))
    )
    rows, starts, columns = (
        np.array([3, 0, 3, 6]),
        np.array([0, 5, 5, 9, 20]),
        random.integers(0, 11, 20),
    )
    expected = (left @ right).toarray()[np.repeat(rows, np.diff(starts)), columns]
    np.testing.assert_allclose(
        kernels.sampled_product(left, rows, right, starts, columns), expected, rtol=1e-5
    )


def test_densities_equal_their_formula():
    random = np.random.default_rng(0)
    own, targets = random.random((7, 40), np.float32), random.random((9, 3), np.float32)
    own_starts, starts = np.array([0, 3, 3, 40]), np.array([0, 4, 6, 9])
    belongs = np.repeat(np.arange(3), np.diff(starts))[:, None] == np.repeat(
        np.arange(3), np.diff(own_starts)
    )
    distances = np.linalg.norm(targets[:, :, None] - own[:3], axis=1)
    forms = (3, 0.3), (4, 0.3), (4, 2), (4, 16), (5, 2), (6, 0.05), (6, 0.3), (6, 2)
    expected = [
        (belongs * own[weight] / (1 + (distances / km) ** 2) ** 2).sum(axis=1)
        for weight, km in forms
    ]
    np.testing.assert_allclose(
        kernels.densities(own, own_starts, targets, starts), expected, rtol=1e-4
    )


@pytest.mark.parametrize("split", ["future", "random"])
@pytest.mark.slow
def test_it_records_that_it_beats_the_models_it_draws_on(split):
    city = simulate_city(20_000, 400, 1200, seed=2)
    checkins = fl.read_checkins(city.checkins, friends=city.friends, places=city.places)
    facts = fl.Recommender(split=split).fit(checkins).describe()
    recalls = facts["inner_recall@10"]
    assert (facts["model"], facts["form"], facts["split"]) == ("ranker", "trained", split)
    assert recalls.pop("ranker") > max(recalls[name] for name in ("tenmf", "ease", "popular"))


def test_without_dates_or_friends_it_tunes_for_a_random_split(town):
    bare = town.checkins.select("user", "place", hour=np.arange(len(town.checkins)) % 24)
    facts = fl.Recommender().fit(fl.read_checkins(bare)).describe()
    assert (facts["form"], facts["split"]) == ("trained", "random")


def test_a_slow_machine_does_not_change_a_default_fit(town_checkins, tmp_path, monkeypatch):
    fl.Recommender(n_factors=8, threads=2).fit(town_checkins).save(tmp_path / "idle")
    hours = itertools.count(0.0, 3600)
    for clock in ("perf_counter", "monotonic"):
        monkeypatch.setattr(time, clock, lambda: next(hours))
    fl.Recommender(n_factors=8, threads=2).fit(town_checkins).save(tmp_path / "busy")
    assert (tmp_path / "busy").read_bytes() == (tmp_path / "idle").read_bytes()


def test_a_few_hundred_checkins_get_a_fixed_blend_and_a_notice(cli, tmp_path):
    simulate_city(300, 20, 60).checkins.write_csv(tmp_path / "checkins.csv")
    assert (
        "fixed blend" in cli("poi", "fit", tmp_path / "checkins.csv", "-o", tmp_path / "model").err
    )
    assert len(fl.load(tmp_path / "model").recommend("u1", hour=12)) == 10


def test_a_reason_that_counts_friends_is_true(town, town_checkins):
    model, said = fl.Recommender().fit(town_checkins), 0
    links = {pair for one, other in town.friends.rows() for pair in ((one, other), (other, one))}
    visits = set(town.checkins.select("user", "place").rows())
    for user in town.checkins["user"].unique().sort()[:30]:
        for place, reasons in (
            model.recommend(user, hour=19, explain=True).select("place", "reason").rows()
        ):
            went = sum((friend, place) in visits for one, friend in links if one == user)
            if "friend" in reasons:
                said += 1
                assert (f"{went} friends have been" if went > 1 else "a friend has been") in reasons
                assert went
    assert said
