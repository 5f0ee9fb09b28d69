"""Weights, sampling, hold-outs, large files and resumed training."""

from datetime import datetime, timedelta
from unittest.mock import create_autospec

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom._fm.data import cache
from factorloom._simulate.clicks import simulate_ads

QUICK = {"n_factors": 4, "l2": 0.002, "learning_rate": 0.1, "threads": 1, "label": "clicked"}


def loss(model, table):
    return log_loss(table["clicked"], model.predict_proba(table)[:, 1])


def chances(model, **columns):
    return model.predict_proba(pl.DataFrame(columns))[:, 1]


def test_hofm_learns_a_three_way_cross_that_fm_cannot():
    bits = np.random.default_rng(0).integers(0, 2, (6000, 3))
    table = pl.DataFrame(bits.astype(str), schema=list("abc")).with_columns(
        clicked=bits.sum(axis=1) % 2
    )
    fitted = {
        name: fl.FMClassifier(model=name, label="clicked").fit(table[:5000])
        for name in ("fm", "hofm")
    }
    assert loss(fitted["hofm"], table[5000:]) < 0.1
    assert loss(fitted["fm"], table[5000:]) > 0.6


def test_gibbs_is_less_sure_of_what_it_saw_less(tmp_path):
    random = np.random.default_rng(0)
    items = ["common"] * 500 + ["rare"] * 2 + [f"other{number % 20}" for number in range(400)]
    ratings = random.normal([4.0 if item == "common" else len(item) / 3 for item in items], 0.3)
    table = pl.DataFrame({"item": items, "shop": random.choice(["x", "y"], len(items))})
    fl.FMRegressor(solver="gibbs").fit(table, ratings).save(tmp_path / "model")
    model, new = (
        fl.load(tmp_path / "model"),
        pl.DataFrame({"item": ["common", "rare"], "shop": ["x", "x"]}),
    )
    assert model.predict(new)[0] == pytest.approx(4, abs=0.1)
    common, rare = model.predict_deviation(new)
    assert 0.2 < common < rare


def test_weights_and_impressions_give_the_weighted_rate():
    sites = ["a", "b"] * 300
    counted = pl.DataFrame({"site": sites, "clicked": [1, 12] * 300, "shown": [10, 20] * 300})
    weighted = pl.DataFrame(
        {"site": sites * 2, "clicked": [1] * 600 + [0] * 600, "w": [1, 12] * 300 + [9, 8] * 300}
    )
    for model, table in (
        (fl.FMClassifier(impressions="shown", **QUICK), counted),
        (fl.FMClassifier(weight="w", **QUICK), weighted),
    ):
        assert chances(model.fit(table), site=["a", "b"]) == pytest.approx([0.1, 0.6], abs=0.03)


def test_sampling_a_tenth_of_the_negatives_keeps_the_rate():
    table = simulate_ads(150_000)
    table = table.filter((pl.col("clicked") == 0) | (pl.int_range(pl.len()) % 5 == 0))
    model = fl.FFMClassifier(negative_rate=0.1, **QUICK).fit(table[:60_000])
    assert model.predict_proba(table[60_000:])[:, 1].mean() == pytest.approx(
        table[60_000:]["clicked"].mean(), rel=0.05
    )


@pytest.mark.parametrize("holdout", ["last", "when"])
def test_a_hold_out_by_time_takes_the_latest_rows(holdout):
    """The rule reverses in the latest rows, so only a hold-out of those does worse than a coin."""
    step = np.arange(4000)
    when = [datetime(2024, 1, 1) + timedelta(minutes=minute) for minute in range(4000)]
    table = pl.DataFrame(
        {
            "site": np.where(step % 2, "a", "b"),
            "clicked": (step % 2 == 1) != (step >= 3600),
            "when": when,
        }
    )
    table = (
        table.drop("when") if holdout == "last" else table.sample(fraction=1, shuffle=True, seed=0)
    )
    losses = {
        how: fl.FMClassifier(holdout=how, **QUICK).fit(table).history_[0]["valid_loss"]
        for how in (holdout, "random")
    }
    assert losses[holdout] > 0.69 > losses["random"]


def test_dates_give_an_hour_and_a_weekday():
    times = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(24 * 7 * 20)]
    table = pl.DataFrame(
        {"at": map(str, times), "clicked": [at.weekday() == 5 or at.hour == 9 for at in times]}
    )
    later = ["2025-03-01 15:00", "2025-03-04 09:30", "2025-03-04 15:00"]
    assert (chances(fl.FFMClassifier(**QUICK).fit(table), at=later) > 0.5).tolist() == [
        True,
        True,
        False,
    ]


def test_a_file_too_large_for_memory_trains_from_disk(monkeypatch, tmp_path):
    simulate_ads(60_000).write_csv(tmp_path / "rows.csv")
    held = fl.FFMClassifier(**QUICK).fit(tmp_path / "rows.csv")
    monkeypatch.setattr(cache, "MEMORY_BUDGET", 0)
    monkeypatch.setattr(
        cache.ArrayCache,
        "write",
        writes := create_autospec(cache.ArrayCache.write, side_effect=cache.ArrayCache.write),
    )
    spooled, test = fl.FFMClassifier(**QUICK).fit(tmp_path / "rows.csv"), simulate_ads(5000, seed=1)
    assert writes.called
    assert loss(spooled, test) == pytest.approx(loss(held, test), abs=0.003)


@pytest.mark.parametrize("bound", [{"max_features": 50}, {"hash_buckets": 50}])
def test_the_vocabulary_can_be_bounded(bound):
    items = np.arange(12_000) % 3000
    table = pl.DataFrame(
        {
            "item": [f"i{item}" for item in items] + ["hit"] * 3000,
            "clicked": [0] * 12_000 + [1] * 3000,
        }
    )
    model = fl.FMClassifier(**bound, **QUICK).fit(table)
    assert len(model.embeddings()) <= 53
    assert chances(model, item=["hit"])[0] > 0.8


def test_resuming_learns_new_values_and_keeps_the_old(cli, tmp_path):
    monday, tuesday, model, slim = (
        tmp_path / name for name in ("monday.csv", "tuesday.csv", "model", "slim")
    )
    monday.write_text("clicked,site\n" + "1,a\n0,b\n" * 300)
    tuesday.write_text("clicked,site\n" + "1,c\n0,d\n" * 300)
    cli("click", "fit", monday, "-o", model)
    cli("click", "fit", tuesday, "--resume", model, "-o", model)
    assert chances(fl.load(model), site=list("abcd")) == pytest.approx([1, 0, 1, 0], abs=0.25)
    cli("click", "fit", monday, "--slim", "-o", slim)
    assert "optimiser" in cli("click", "fit", tuesday, "--resume", slim, "-o", model, status=2).err


def test_a_saved_model_goes_on_as_the_one_in_memory(tmp_path):
    first, second = simulate_ads(2000), simulate_ads(2000, seed=1)
    model = fl.FFMClassifier(**QUICK).partial_fit(first)
    model.save(tmp_path / "model")
    loaded, before = fl.load(tmp_path / "model").set_params(**QUICK), loss(model, second)
    assert (
        loss(loaded.partial_fit(second), second) == loss(model.partial_fit(second), second) < before
    )


def test_a_ranking_loss_orders_the_rows_of_each_query(cli, tmp_path):
    random = np.random.default_rng(0)
    lines = []
    for query in range(400):
        items = random.choice(10, 4, replace=False)
        lines += [f"{int(item == items.max())} qid:{query} {item}:1\n" for item in items]
    (tmp_path / "rows").write_text("".join(lines))
    cli("click", "fit", tmp_path / "rows", "--group", "qid", "-o", tmp_path / "model")
    (tmp_path / "items").write_text("".join(f"0 {item}:1\n" for item in (3, 5, 7, 9)))
    assert (np.diff(fl.load(tmp_path / "model").predict_proba(tmp_path / "items")[:, 1]) > 0).all()
