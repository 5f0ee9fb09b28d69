import numpy as np
import polars as pl
import pytest

from factorloom._simulate.city import simulate_city, with_homes


@pytest.mark.parametrize("sizes", [(5000, 120, 450), (50_000, 800, 10_000), (4, 1, 2)])
def test_the_city_has_the_sizes_asked_for(sizes):
    checkins = simulate_city(*sizes).checkins
    assert (len(checkins), checkins["user"].n_unique(), checkins["place"].n_unique()) == sizes


def test_the_seed_decides_the_city(town):
    assert all(map(pl.DataFrame.equals, town, simulate_city(5000, 120, 450, seed=1)))
    assert not town.checkins.equals(simulate_city(5000, 120, 450, seed=2).checkins)


def test_places_have_their_hours_and_friends_share_places(town, town_checkins):
    hours = (
        town.checkins.join(town.places, on="place")
        .group_by("category")
        .agg(pl.col("time").dt.hour().median())
    )
    assert dict(hours.rows())["Cafe"] < 10 < 18 < dict(hours.rows())["Restaurant"]
    visits = town_checkins._visits
    shared = (visits.counts.sign() @ visits.counts.sign().T).toarray()
    assert (
        shared[tuple(visits.friends.T)].mean() > 2 * shared[np.triu_indices_from(shared, 1)].mean()
    )


def test_routines_bring_returns_and_short_moves(town):
    def shares(checkins):
        step = pl.col("lat").diff().over("user").abs() + pl.col("lon").diff().over("user").abs()
        soon = pl.col("time").diff().over("user").dt.total_minutes() < 90
        returns = ~pl.struct("user", "place").is_first_distinct()
        return np.array(
            checkins.select(
                returns=returns.mean(), moves=(soon & step.is_between(1e-9, 0.01)).mean()
            ).row(0)
        )

    city = simulate_city(5000, 120, 450, routines=True, seed=1)
    assert (shares(city.checkins) - shares(town.checkins) > (0.03, 0.1)).all()
    assert city.checkins["place"].n_unique() == 450
    assert city.places.equals(town.places)


def test_a_home_has_one_visitor(town):
    city = with_homes(town)
    visits = city.checkins.join(city.places.filter(category="Home"), on="place")
    assert len(visits) == len(city.checkins) - len(town.checkins) > 100
    assert (visits["name"] == "Home of " + visits["user"]).all()
    assert city.checkins.equals(with_homes(town).checkins)
