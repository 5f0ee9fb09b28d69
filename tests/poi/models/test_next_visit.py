"""The ranker's answers to "where next?"."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import factorloom as fl
from factorloom._poi.data.geography import distance_km
from factorloom._poi.live.state import LiveState
from factorloom._poi.models.ranker.next_visit.candidates import NextPlaceFinder
from factorloom._poi.models.ranker.next_visit.kernels import Moment
from factorloom._poi.models.ranker.next_visit.replay import replay_checkins
from factorloom._poi.models.ranker.next_visit.signals import SIGNALS

MONDAY = datetime(2024, 1, 1)


@pytest.fixture(scope="module")
def commuters():
    """Forty people, each with a home, an office, a bar on Fridays and a gym on Tuesdays."""
    rows = []
    for user in range(40):
        for day in range(70):
            evening = {1: f"gym{user % 4}", 4: f"bar{user % 5}"}.get(day % 7, f"home{user}")
            for hour, place in ((9, f"office{user % 8}"), (19, evening)):
                rows.append(
                    (f"u{user}", place, MONDAY + timedelta(days=day, hours=hour, minutes=user))
                )
    checkins = pl.DataFrame(rows, ["user", "place", "time"], orient="row")
    places = checkins.select(pl.col("place").unique().sort()).with_columns(
        name="The " + pl.col("place")
    )
    return fl.Recommender(n_factors=8).fit(fl.read_checkins(checkins, places=places))


def test_the_weekday_and_the_hour_choose_among_habits(commuters):
    def first(**when):
        return commuters.recommend("u3", include_visited=True, **when)["place"][0]

    assert first(at="2024-03-11 09:03") == first() == "office3"
    assert (first(hour=19, weekday="Tue"), first(hour=19, weekday="Fri")) == ("gym3", "bar3")


def test_a_reason_names_the_routine(commuters):
    recent = [{"place": "office3", "time": "2024-03-15 09:03"}]
    best = commuters.recommend(
        "u3", at="2024-03-15 19:03", recent=recent, include_visited=True, explain=True
    ).row(0, named=True)
    assert best["place"] == "bar3"
    assert "you came here on 4 of the last 4 Fridays" in best["reason"]


def test_signals_equal_their_definitions(town_checkins):
    visits = town_checkins._visits
    live, user = LiveState(visits), int(np.bincount(visits.user).argmax())
    history, places = live.history(user), np.arange(visits.n_places, dtype=np.int32)
    own, last = history["place"], history[0]
    moment = Moment(
        user,
        last["time"] + 7200.0,
        600,
        2,
        *live.counts.point(last["place"]),
        False,
        live.counts.clock,
    )
    finder = NextPlaceFinder(live.counts)
    signals = finder.signals(moment, history, live.friends(user), places)
    np.testing.assert_array_equal(
        finder.signals(moment, history, live.friends(user), places[::7].copy()), signals[::7]
    )

    def sums(where, weights=None):
        return np.bincount(where, weights, visits.n_places)

    fresh, after = (
        1 / (1 + (last["time"] - history["time"]) / 86_400 / 20),
        own[:-1][own[1:] == last["place"]],
    )
    timely = (1 + (abs((history["minute"] - 600 + 720) % 1440 - 720) / 60 / 1.3) ** 2 / 6) ** -3
    order = np.lexsort((visits.time, visits.user))
    who, where, when = visits.user[order], visits.place[order], visits.time[order]
    left = np.flatnonzero((where[:-1] == last["place"]) & (who[:-1] == who[1:]) & (who[1:] != user))
    followers = sums(where[left + 1], 1 / (1 + (when[left + 1] - when[left]) / 86_400))
    expected = {
        "own_visits": sums(own),
        "own_month": sums(own, fresh) / (fresh.sum() + 1),
        "own_at_hour": sums(own, timely) / (timely.sum() + 1),
        "own_next": sums(after) / (len(after) + 1),
        "steps_since": [own.tolist().index(place) if place in own else np.nan for place in places],
        "others_next": followers / ((where == last["place"]).sum() + 10),
        "km": distance_km(visits.place_coordinates, visits.place_coordinates[last["place"]]),
        "visitors": sums(visits.counts.indices),
        "gap": 2,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(
            signals[:, list(SIGNALS).index(name)], values, 5e-3, 1e-3, err_msg=name
        )


def test_an_example_sees_nothing_of_its_own_moment_or_later(town_checkins):
    visits = town_checkins._visits
    start, cut = np.quantile(visits.time, [0.8, 0.9]).astype(int)
    future = visits.time > cut
    shuffled = visits.place.copy()
    shuffled[future] = np.random.default_rng(0).permutation(shuffled[future])
    other = replace(
        visits, place=shuffled, coordinates=None, listed_coordinates=visits.place_coordinates
    )
    one, two = (replay_checkins(LiveState(each), start, 1, 0) for each in (visits, other))
    end = one.lists.starts[np.searchsorted(one.time, cut, "right")]
    assert 1000 < end < len(one.lists.signals)
    np.testing.assert_array_equal(one.lists.signals[:end], two.lists.signals[:end])
    # Had it seen its own check-in, the right place would always be the user's latest.
    assert (
        one.lists.signals[one.lists.labels, list(SIGNALS).index("steps_since")] == 0
    ).mean() < 0.2


def test_it_beats_counting_on_later_checkins(early_model, split_town):
    model, later, ours, counted = early_model(), split_town[1], 0, 0
    for row in later.iter_slices(1):
        user, time, place = row.select("user", "time", "place").row(0)
        ours += place in model.recommend(user, k=3, at=time, include_visited=True)["place"]
        counted += place in model.visited_places(user)["place"][:3]
        model.update(row)
    assert ours > counted > 0


def test_lists_follow_the_position(early_model, town):
    model, spots = early_model(), town.places.sort("lat").select("lat", "lon").to_numpy()[[20, -20]]

    def away(here, spot):
        lists = pl.concat(model.recommend(f"u{user}", at="now", here=here) for user in range(20))
        return distance_km(lists.select("lat", "lon").to_numpy(), spot).mean()

    assert away(spots[0], spots[0]) < 0.95 * away(spots[1], spots[0])
    assert model.recommend("stranger", here=spots[0])["fallback"].all()


def test_recent_checkins_act_as_an_update_would_and_change_nothing(early_model, split_town):
    model, (user, time) = early_model(), split_town[1].select("user", "time").row(-1)
    recent = split_town[1].filter(
        pl.col("user") == user, pl.col("place").is_in(model.places()["place"].implode())
    )
    asked = {"at": time, "include_visited": True}
    before = model.recommend(user, **asked)
    told = model.recommend(user, recent=recent.drop("user"), **asked)
    assert_frame_equal(model.recommend(user, **asked), before)
    updated = model.update(recent).recommend(user, **asked)
    assert len(set(told["place"]) & set(updated["place"])) >= 8
    assert not told["score"].equals(before["score"])
    assert_frame_equal(model.recommend(user, recent=recent.to_dicts(), **asked), updated)


def test_with_no_time_the_hour_is_null(early_model):
    table = early_model().recommend("u3")
    assert (len(table), table["hour"].null_count(), table["hour"].dtype) == (10, 10, pl.Int64)


def test_reasons_are_particular_and_true(early_model, split_town):
    model, rows, said = early_model(), split_town[0], 0
    for user in (f"u{user}" for user in range(15)):
        for place, reason in (
            model.recommend(user, include_visited=True, explain=True)
            .select("place", "reason")
            .rows()
        ):
            assert re.search(r"\d|once|twice|a friend|latest check-in", reason)
            here = rows.filter(pl.col("place") == place)
            count = re.search(r"you have been here (\d+) times", reason)
            if count:
                said += 1
                assert int(count[1]) == (here["user"] == user).sum()
            count = re.search(r"(\d+) people have been here", reason)
            if count:
                assert int(count[1]) == here["user"].n_unique()
    assert said


def test_a_handful_of_dated_checkins_gets_their_counts():
    times = [MONDAY + timedelta(hours=hour) for hour in range(7)]
    model = fl.Recommender().fit(
        fl.read_checkins({"user": list("aaaabbb"), "place": list("xxyxzzy"), "time": times})
    )
    table = model.recommend("a", include_visited=True, explain=True)
    assert table["place"].to_list() == ["x", "y"]
