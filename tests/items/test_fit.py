import itertools
import time

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._items.data.reading import read_data
from factorloom._items.holdout import hold_out
from factorloom._items.params import ItemRoles
from factorloom._tables import ReadOptions
from factorloom.errors import FactorloomWarning, InputError


@pytest.mark.parametrize("name", ["auto", "fm", "ease"])
def test_each_model_finds_the_planted_tastes_for_known_and_new_items(shop, train, new_items, name):
    model = fl.ItemRecommender(model=name, tune=False, threads=2).fit(train, shop.items, shop.users)
    for events, allow in ((shop.events[8000:], None), (shop.events, new_items)):
        figures = fl.evaluation.evaluate(model, events, allow=allow).to_dict()
        assert figures["recall@10"] > 1.5 * figures["popular"]["recall@10"]


def test_tuning_keeps_what_is_given_and_shows_both_kinds_of_hold_out(shop, train):
    about = (
        fl.ItemRecommender(n_factors=8, l2=0.1, ease_l2=17.0, threads=1)
        .fit(train, shop.items)
        .describe()
    )
    assert (
        about["settings"]["n_factors"],
        about["settings"]["l2"],
        about["settings"]["ease_l2"],
    ) == (8, 0.1, 17.0)
    assert [each["items"] for each in about["validation"]] == ["warm", "cold"]
    for each in about["validation"]:
        assert each["chosen"] > 0.97 * max(each["fm"], each["ease"]) > 0


@pytest.mark.parametrize("clock", ["calendar", "positions", "none"])
def test_the_hold_out_is_of_the_kind_of_the_use_and_is_not_trained_on(shop, clock):
    events = {
        "calendar": shop.events,
        "positions": shop.events.with_columns(time=pl.int_range(pl.len()).over("user")),
        "none": shop.events.drop("time"),
    }[clock]
    data = read_data(events.drop("device"), shop.items, None, ItemRoles(), ReadOptions())
    split = hold_out(data, 0)
    train = split.train.log
    for answers in (split.warm, split.cold):
        pairs = answers.asked.user[answers.true_query], answers.true_item
        assert data.log.counts[pairs].all() and not train.counts[pairs].any()
    assert not train.popularity[split.cold.allowed].any()
    if clock == "calendar":
        assert train.time.max() < data.log.time[split.is_held].min()
    if clock == "positions":
        assert not set(train.user) & set(data.log.user[split.is_held])


def test_a_budget_that_runs_out_still_gives_a_model_and_says_so(shop, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    with pytest.warns(FactorloomWarning) as caught:
        model = fl.ItemRecommender(time_budget=3, threads=1).fit(shop.events, shop.items)
    assert next(clock) < 100
    said = " ".join(str(each.message) for each in caught)
    assert "before the" in said and "ran out after" in said
    assert 0 < model.describe()["settings"]["epochs"] < 1
    assert len(model.recommend("u1")) == 10


def test_by_default_a_slow_machine_gives_the_same_model(grouped_shop, monkeypatch):
    quick = fl.ItemRecommender(n_factors=4, threads=1).fit(grouped_shop)
    hours = itertools.count(step=3600)
    monkeypatch.setattr(time, "perf_counter", lambda: next(hours))
    slow = fl.ItemRecommender(n_factors=4, threads=1).fit(grouped_shop)
    assert slow.describe() == quick.describe()
    assert slow.recommend_batch().equals(quick.recommend_batch())


def test_one_seed_on_one_thread_gives_one_model_whatever_the_order_of_the_rows(shop):
    events = shop.events[:2000].drop("time")
    tables = [(events, shop.items), (events.reverse(), shop.items.reverse()), (events, shop.items)]
    lists = [
        fl.ItemRecommender(epochs=2, tune=False, threads=1, random_state=seed)
        .fit(*each)
        .recommend_batch()
        for seed, each in zip((0, 0, 1), tables, strict=True)
    ]
    assert lists[0].equals(lists[1]) and not lists[0].equals(lists[2])


@pytest.mark.parametrize(
    "users, items", [(["a"], ["x"]), (["a", "a", "b"], ["x", "y", "x"]), (["a", "b"], ["x", "x"])]
)
def test_the_least_data_gives_short_finite_lists(users, items):
    model = fl.ItemRecommender().fit({"user": users, "item": items})
    assert np.isfinite(
        model.recommend_batch(include_seen=True, explain=True)["score"].to_numpy()
    ).all()
    assert model.recommend("b")["item"].to_list() == {1: ["x"], 3: ["y"], 2: []}[len(users)]


def test_a_future_split_needs_times(shop):
    with pytest.raises(InputError, match="needs times"):
        fl.ItemRecommender(split="future").fit(shop.events.select(pl.exclude("time")))
