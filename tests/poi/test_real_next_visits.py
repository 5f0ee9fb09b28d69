"""Accuracy of "where next?" on real check-ins, replayed through `update` and `recommend`."""

import copy

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from benchmarks.real_places import PlaceSplit

pytestmark = pytest.mark.slow

# MRR@10 as docs/benchmarks.md gives it.
MRRS = {
    "getnext_nyc": {"any": 0.543, "untimed": 0.453},
    "gowalla_nyc": {"any": 0.370, "new": 0.147},
}


def replayed_mrr(model, later, kind):
    """Score the rows marked `scored`, each after the model has been told of all before it."""
    scored = np.flatnonzero(later["scored"] == "1")
    reciprocals, rows = [], later.drop("scored")
    for start, stop in zip([0, *scored[:-1]], scored, strict=True):
        model.update(rows[start:stop])
        user, time, place = rows.select("user", "time", "place").row(stop)
        if kind != "new" or place not in model.visited_places(user)["place"]:
            table = model.recommend(
                user, at=None if kind == "untimed" else time, include_visited=kind != "new"
            )
            reciprocals.append(((table["place"] == place) / table["rank"]).sum())
    return np.mean(reciprocals)


@pytest.mark.parametrize("city", MRRS)
def test_mrr_keeps_within_three_percent(real_data, city):
    split = PlaceSplit(city, "next")
    model = fl.Recommender().fit(fl.read_checkins(split.path("train"), **split.companions))
    later = pl.read_csv(split.path("later"), infer_schema=False)
    mrrs = {kind: replayed_mrr(copy.deepcopy(model), later, kind) for kind in MRRS[city]}
    print(city, mrrs)
    assert all(mrrs[kind] >= 0.97 * figure for kind, figure in MRRS[city].items())
