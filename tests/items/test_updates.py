"""What an update learns. The data is simulated."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom.errors import FactorloomWarning

GROUP = [f"u{number}" for number in range(0, 200, 6)]


def median_rank(model, users, item):
    return model.recommend_batch(users, k=300).filter(item=item)["rank"].median()


@pytest.mark.parametrize("kind", ["auto", "fm", "ease"])
@pytest.mark.parametrize("batch_size", [20, 1])
def test_a_new_item_that_a_group_takes_up_ranks_for_the_others_as_after_a_refit(
    grouped_shop, kind, batch_size
):
    added = pl.DataFrame({"user": GROUP[:20], "item": ["new"] * 20})
    settings = {"model": kind, "n_factors": 16, "tune": False, "threads": 1}
    model = fl.ItemRecommender(**settings).fit(grouped_shop)
    for batch in added.iter_slices(batch_size):
        model.update(batch)
    refit = fl.ItemRecommender(**settings).fit(pl.concat([grouped_shop, added]))
    assert median_rank(model, GROUP[20:], "new") <= median_rank(refit, GROUP[20:], "new") + 3
    assert median_rank(model, ["u1", "u2", "u3"], "new") > 15
    taken_with_it = model.recommend(history=["new"])["item"]
    assert sum(int(item[1:]) % 6 == 0 for item in taken_with_it) >= 9


@pytest.mark.parametrize("kind", ["auto", "ease"])
def test_a_model_fitted_with_no_links_makes_them_from_an_update(grouped_shop, kind):
    is_first = pl.col("user").is_first_distinct()
    model = fl.ItemRecommender(model=kind, threads=1).fit(grouped_shop.filter(is_first))
    assert model.describe()["links"] == 0
    model.update(grouped_shop.filter(~is_first))
    assert all(int(item[1:]) % 6 == 1 for item in model.recommend("u7")["item"])


def test_a_known_users_stored_events_count_beside_a_history(fitted, train):
    plain = fitted.recommend("u7", 600)
    assert fitted.recommend("u7", 600, history=[]).equals(plain)
    latest = plain["item"][-1]
    with_history = fitted.recommend("u7", 600, history=[latest])
    assert set(with_history["item"]) == set(plain["item"]) - {latest}
    assert len(set(with_history["item"][:20]) & set(plain["item"][:20])) >= 10
    assert not with_history["fallback"].any()


def test_explaining_long_lists_for_a_user_of_many_items_takes_little_memory():
    items = np.tile(np.arange(6000), 2).astype(str)
    model = fl.ItemRecommender(model="ease", neighbours=5, tune=False, threads=1)
    model.fit({"user": np.repeat(["ann", "bob"], 6000), "item": items})
    model.recommend("ann", include_seen=True, explain=True)
    tracemalloc.start()
    lists = model.recommend_batch(["ann"] * 4, k=1000, include_seen=True, explain=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lists["reason"].str.starts_with("goes with").all()
    assert peak < 20e6  # A copy of the history for each listed item would take 200 MB.


def test_a_batch_that_the_model_has_taken_is_skipped_in_any_format_or_order(grouped_shop, tmp_path):
    first, second = grouped_shop[:1500], grouped_shop[1500:]
    second.write_csv(tmp_path / "second.csv")
    model = fl.ItemRecommender(model="ease", tune=False).fit(first).update(tmp_path / "second.csv")
    model.forget("u199").save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    lists = model.recommend_batch()
    for retried in (tmp_path / "second.csv", second.reverse(), first):
        with pytest.warns(FactorloomWarning, match="already taken"):
            model.update(retried)
    assert model.describe()["events"] == 1990
    assert model.recommend_batch().equals(lists)


def test_batches_that_differ_in_any_way_all_count(grouped_shop):
    model = fl.ItemRecommender(model="ease", tune=False).fit(
        grouped_shop.with_columns(time=1, weight=1)
    )
    batch = {"user": ["u1", "u2"], "item": ["i1", "i2"], "time": [2, 2], "weight": [1, 1]}
    for change in ({}, {"item": ["i2", "i1"]}, {"time": [3, 3]}, {"weight": [2, 2]}):
        model.update(batch | change)
    for _ in range(2):
        model.update({"user": ["u1"], "item": ["i1"], "weight": [1]})
    assert model.describe()["events"] == 2000 + 8 + 2
