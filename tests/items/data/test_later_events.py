"""Events that reach a fitted model: repeats, changes of mind, and a few rows in memory."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import factorloom as fl
from factorloom._items.data.event_tables import read_later_events
from factorloom._recommend.recommender import fitted_of
from factorloom._tables import ReadOptions
from factorloom.errors import FactorloomWarning

NUMBER = np.arange(600)
EVENTS = pl.DataFrame({"user": NUMBER % 30, "item": NUMBER % 41, "time": 1_700_000_000 + NUMBER})


def fit(events):
    return fl.ItemRecommender(model="ease", tune=False, threads=1).fit(events)


def n_events(model):
    return model.describe()["events"]


def test_only_the_new_rows_of_an_overlapping_export_are_taken():
    model = fit(EVENTS[:500]).update(EVENTS[500:550])
    with pytest.warns(FactorloomWarning, match="skipped 70 event"):
        model.update(EVENTS[480:])
    assert n_events(model) == 600


def test_identical_rows_in_one_batch_all_count():
    model = fit(EVENTS[:500]).update(EVENTS[[500, 500]])
    assert n_events(model) == 502
    with pytest.warns(FactorloomWarning, match="skipped 2 event"):
        assert n_events(model.update(EVENTS[[500, 500, 500]])) == 503


def test_a_return_on_the_day_of_its_purchase_is_no_repeat_but_is_taken_once(likes, tmp_path):
    model = fit(EVENTS.with_columns(quantity=1))
    purchase = {"user": "x", "item": 1, "time": "2024-01-02", "quantity": 2}
    refund = purchase | {"quantity": -1}
    model.update([purchase]).update([refund]).save(tmp_path / "model")
    with pytest.warns(FactorloomWarning, match="skipped 2 event"):
        model = fl.load(tmp_path / "model").update([purchase, refund])
    assert (likes(model, "x"), n_events(model)) == (["1"], 602)


def test_users_may_change_their_minds_and_change_them_back(likes):
    model = fit(EVENTS.drop("time").with_columns(rating=5))
    for stars in (5, 1, 5):
        model.update({"user": ["x", "y"], "item": [1, 1], "rating": [stars, stars]})
        assert likes(model, "x") == (["1"] if stars == 5 else [])
    model.forget("y")
    with pytest.warns(FactorloomWarning, match="already taken"):
        model.update({"user": ["x", "y"], "item": [1, 1], "rating": [5, 5]})
    assert model.describe()["users"] == 31


ROWS = [
    {"user": 7, "item": " 007", "time": "2024-01-02T10:00:05+01:00", "event": "view"},
    {"user": 7, "item": "12.0", "time": "2024-01-03", "event": "purchase"},
]
TIMES = [1_704_186_005, 1_704_240_000]
FEW_ROWS = {
    "list of dicts": ROWS,
    "dict of lists": {name: [row[name] for row in ROWS] for name in ROWS[0]},
    "pandas": pd.DataFrame(ROWS),
    "epochs": [row | {"time": 1000 * time} for row, time in zip(ROWS, TIMES, strict=True)],
    "datetimes": [
        row | {"time": datetime.datetime.fromtimestamp(time, datetime.UTC)}
        for row, time in zip(ROWS, TIMES, strict=True)
    ],
}


@pytest.mark.parametrize("form", FEW_ROWS)
def test_a_few_events_are_read_with_no_query_and_no_look_at_the_log(form, monkeypatch):
    data = fitted_of(fit(EVENTS.with_columns(event=pl.lit("purchase")))).model.data
    many = read_later_events(data, ROWS * 150, ReadOptions(), {})
    vars(data.log).update(user=None, item=None, weight=None)
    monkeypatch.setattr(pl.LazyFrame, "collect", None)
    few = read_later_events(data, FEW_ROWS[form], ReadOptions(), {})
    for rows in (few, many):
        assert (rows.users.ids.to_list(), rows.items.ids.to_list()) == (["7"], ["007", "12"])
        assert rows.time[:2].tolist() == TIMES
        assert rows.weights.has_had[:2].tolist() == [False, True]
