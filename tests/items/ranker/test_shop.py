"""The default model in a shop, and on sessions. The data is simulated."""

import copy
import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import factorloom as fl
from factorloom._items import updates
from factorloom.errors import FactorloomWarning, InputError

SMALL = {"n_factors": 8, "epochs": 3, "tune": False, "threads": 1}
START = datetime.datetime(2024, 1, 1)
N_DAYS = 300
N_USERS = 200


def day(number, hours=0):
    return START + datetime.timedelta(days=int(number), hours=hours)


@pytest.fixture(scope="module")
def orders():
    """Each user reorders one staple every three weeks, beside a pot with its lid, and a fad.

    Each fad sells for 30 days.
    """
    random = np.random.default_rng(0)
    rows = []
    for user in range(N_USERS):
        for number in range(user % 21, N_DAYS, 21):
            pot = random.integers(60)
            fad = 3 * (number // 30) + random.integers(3)
            for item in (f"staple{user % 20}", f"pot{pot}", f"lid{pot}", f"fad{fad}"):
                rows.append((f"u{user}", item, day(number, user / 20), f"o{user}-{number}"))
    return pl.DataFrame(rows, ["user", "item", "time", "order"], orient="row")


@pytest.fixture(scope="module")
def fitted(orders):
    return fl.ItemRecommender(**SMALL).fit(orders)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def purchases(users, item, hours=0):
    times = [day(N_DAYS, hours)] * len(users)
    orders = [f"{user}-{item}" for user in users]
    return pl.DataFrame({"user": users, "item": item, "time": times, "order": orders})


def test_the_next_order_starts_with_the_users_staple_and_says_how_often(fitted):
    first = fitted.recommend("u7", include_seen=True, explain=True).row(0, named=True)
    assert first["item"] == "staple7"
    assert first["reason"].startswith("you order this about every three weeks")
    assert fitted.recommend("u7", only_seen=True)["item"][0] == "staple7"
    assert "staple7" not in fitted.recommend("u7", 1000)["item"]


def test_a_habit_that_ended_long_ago_is_not_given_as_a_reason(fitted):
    listed = fitted.recommend("u7", 1000, only_seen=True, explain=True, at=day(N_DAYS + 200))
    (reason,) = listed.filter(item="staple7")["reason"]
    assert "you have bought this 14 times" in reason
    assert "about every" not in reason


@pytest.mark.parametrize("is_small", [False, True])
def test_a_stranger_gets_what_sells_now_even_from_a_model_with_no_second_stage(orders, is_small):
    some = orders.filter(pl.col("user").str.len_bytes() < 4) if is_small else orders
    model = fl.ItemRecommender(**SMALL).fit(some)
    assert ("second_stage" in model.describe()) != is_small
    listed = model.recommend("nobody", 3, explain=True)
    assert set(listed["item"]) == {"fad27", "fad28", "fad29"}
    assert listed["fallback"].all() and listed["reason"][0] == "popular now"


def test_a_new_best_seller_is_listed_from_single_events_that_never_pass_over_the_log(
    model, monkeypatch
):
    monkeypatch.setattr(updates, "with_data", None)
    for number in range(100):
        model.update(purchases([f"new{number}"], "hit").to_dicts())
    assert model.recommend("nobody", 1)["item"][0] == "hit"
    assert "hit" in model.recommend("u7")["item"]
    assert "hit" not in model.recommend("new3", 1000)["item"]
    assert model.seen_items("new3")["item"].to_list() == ["hit"]
    assert model.users().filter(user="new3")["items"].to_list() == [1]


def test_pending_events_are_saved_skipped_when_retried_and_forgotten(model, fitted, tmp_path):
    batch = purchases(["u1", "ann", "bob"], "hit")
    model.update(batch).save(tmp_path / "model")
    loaded = fl.load(tmp_path / "model")
    assert_frame_equal(loaded.recommend_batch(), model.recommend_batch())
    with pytest.warns(FactorloomWarning, match="already taken"):
        loaded.update(batch)
    with pytest.warns(FactorloomWarning, match="skipped 3"):
        loaded.update(pl.concat([batch, purchases(["cy"], "hit")]))
    assert loaded.describe()["events"] == fitted.describe()["events"] + 4
    assert len(loaded.item_embeddings()) == fitted.describe()["items"] + 1

    loaded.forget("ann").save(tmp_path / "model")
    assert b'"ann"' not in (tmp_path / "model").read_bytes()
    with pytest.warns(FactorloomWarning, match="already taken"):
        assert loaded.update(batch).recommend("ann")["fallback"].all()
    assert loaded.seen_items("bob")["item"].to_list() == ["hit"]


def test_many_small_updates_reach_the_first_stage_and_none_is_lost(model, fitted):
    for number in range(30):
        users = [f"u{5 * number + offset}" for offset in range(5)]
        model.update(pl.concat([purchases(users, "kettle"), purchases(users, "filter")]))
    assert model.describe()["events"] == fitted.describe()["events"] + 300
    assert model.together("kettle", 1)["item"][0] == "filter"


@pytest.mark.parametrize("years", [-54, 50])
@pytest.mark.parametrize("by_update", [False, True])
def test_an_order_with_a_wrong_date_leaves_the_trends_alone(orders, model, years, by_update):
    wrong = pl.concat([purchases(["ann"], f"pot{pot}", 24 * 365 * years) for pot in range(30)])
    if by_update:
        model.update(wrong)
    else:
        model.fit(pl.concat([orders, wrong]))
    assert set(model.recommend("nobody", 3)["item"]) == {"fad27", "fad28", "fad29"}


def test_one_user_makes_no_trend_and_no_reason(model):
    model.update(purchases(["bob"], "rare", hours=-2))
    for hours in range(20):
        model.update(pl.concat([purchases(["ann"], item, hours) for item in ("rare", "pot1")]))
    assert "rare" not in model.recommend("nobody", 3)["item"]
    assert "rare" not in model.recommend(history=["rare"], allow="pot1", explain=True)["reason"][0]


def test_an_item_on_several_lines_of_an_order_is_bought_once(model):
    model.update(purchases(["ann"] * 3, "pot1"))
    reason = model.recommend("ann", only_seen=True, explain=True)["reason"][0]
    assert reason.startswith("you have bought this once")


@pytest.mark.parametrize("name", ["auto", "ease"])
def test_a_return_is_not_offered_again_and_a_view_is_in_no_order(orders, name):
    views = orders.with_columns(item=pl.lit("sofa"), event=pl.lit("view"))
    events = pl.concat([orders.with_columns(event=pl.lit("purchase")), views])
    model = fl.ItemRecommender(model=name, **SMALL).fit(events)
    assert "sofa" not in model.together("pot1", 100)["item"]
    bought = pl.concat([purchases(["ann", "bob"], item) for item in ("jug", "cup")])
    model.update(bought.with_columns(event=pl.lit("purchase")))
    assert model.together("jug")["item"].to_list() == ["cup"]
    model.update(purchases(["ann"], "jug", hours=1).with_columns(event=pl.lit("return")))
    assert model.recommend("ann", only_seen=True)["item"].to_list() == ["cup"]


@pytest.mark.parametrize("by_update", [False, True])
def test_an_item_of_one_user_tells_nothing_of_them(orders, by_update):
    secret = purchases(["u7"], "secret")
    catalogue = {"item": [*orders["item"].unique(), "secret", "unsold"]}
    if by_update:
        model = fl.ItemRecommender(**SMALL).fit(orders, catalogue).update(secret)
    else:
        model = fl.ItemRecommender(**SMALL).fit(pl.concat([orders, secret]), catalogue)
    both = ["secret", "unsold"]
    lists = [model.recommend(history=[item], k=50, exclude=both) for item in both]
    assert_frame_equal(*lists)
    for query in ({"user": "u27"}, {"history": ["staple7"]}, {}):
        assert model.recommend(**query, allow=both)["score"].n_unique() == 1
    assert model.together("secret").is_empty()


def test_shuffling_the_rows_changes_nothing(orders, fitted):
    shuffled = fl.ItemRecommender(**SMALL).fit(orders.sample(fraction=1, shuffle=True, seed=1))
    assert_frame_equal(shuffled.recommend_batch(), fitted.recommend_batch())


def test_filters_change_no_score_and_leave_no_list_short(fitted):
    everything = fitted.recommend("u7", 1000, include_seen=True)
    assert len(everything) == fitted.describe()["items"]
    last = everything[-5:].drop("rank")
    narrowed = fitted.recommend("u7", allow=last["item"].to_list(), include_seen=True)
    assert_frame_equal(narrowed.drop("rank"), last)


def test_a_list_for_an_earlier_time_ignores_the_users_later_events(model):
    model.update(purchases(["u7"], "pot1", hours=48))
    own = {"allow": ["pot1"], "include_seen": True, "explain": True}
    before = model.recommend("u7", at=day(0), **own)["reason"][0]
    assert "you have bought" not in before
    assert "you have bought" in model.recommend("u7", **own)["reason"][0]


def test_together_gives_what_goes_into_the_same_order(fitted, cli, tmp_path):
    assert set(fitted.together(["pot1", "pot2"], 2)["item"]) == {"lid1", "lid2"}
    assert "lid1" not in fitted.together("pot1", exclude="lid1")["item"]
    fitted.save(tmp_path / "model")
    listed = cli("items", "together", tmp_path / "model", "--item", "pot1", "-k", 1, "--json").json
    assert listed["items"][0]["item"] == "lid1"
    with pytest.raises(InputError, match="has not seen any"):
        fitted.together("unheard of")


def test_a_view_is_not_hidden_and_a_pending_return_is_no_like(orders):
    model = fl.ItemRecommender(**SMALL).fit(orders.with_columns(event=pl.lit("purchase")))
    model.update(purchases(["ann"], "pot1").with_columns(event=pl.lit("view")))
    assert model.recommend("ann", allow="pot1", explain=True)["reason"][0].startswith("you viewed")
    model.update(purchases(["bob"], "pot1").with_columns(event=pl.lit("purchase")))
    model.update(purchases(["bob"], "pot1", hours=1).with_columns(event=pl.lit("return")))
    again = model.recommend("bob", allow="pot1", include_seen=True, explain=True)
    assert "you have bought" not in again["reason"][0]


def test_a_session_is_followed_by_what_usually_comes_next():
    """Each click is at the next page after the one before, so taste alone cannot tell the way."""
    random = np.random.default_rng(0)
    starts = np.repeat(random.integers(100, size=2000), 4)
    steps = np.tile(np.arange(4), 2000)
    clicks = {"user": np.repeat(np.arange(2000), 4), "item": (starts + steps) % 100, "time": steps}
    model = fl.ItemRecommender(**SMALL).fit(clicks)
    histories = [[str(page), str(page + 1)] for page in range(90)]
    listed = model.recommend_batch({"history": histories}, k=1, include_seen=True)
    assert listed["item"].to_list() == [str(page + 2) for page in range(90)]
    assert model.recommend("5", 1, recent=["40", "41"], include_seen=True)["item"][0] == "42"
