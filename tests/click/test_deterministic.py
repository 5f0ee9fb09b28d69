import polars as pl
import pytest

import factorloom as fl
from factorloom._simulate.clicks import simulate_ads


def saved(model, folder):
    model.save(path := folder / "model.safetensors")
    return path.read_bytes()


@pytest.mark.parametrize(
    ("estimator", "rows", "settings"),
    [
        (
            fl.FFMClassifier,
            60_000,
            {"epochs": 2, "learning_rate": 0.1, "l2": 1e-4, "negative_rate": 0.5},
        ),
        (
            fl.FMClassifier,
            60_000,
            {"epochs": 2, "learning_rate": 0.1, "l2": 1e-4, "group": "query"},
        ),
        (fl.FMClassifier, 30_000, {"solver": "gibbs", "epochs": 5}),
        pytest.param(fl.AutoClassifier, 20_000, {"time_budget": 3}, marks=pytest.mark.slow),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(estimator, rows, settings, tmp_path):
    table = simulate_ads(rows).with_columns(query=pl.int_range(pl.len()) // 20)
    fits = [
        estimator(label="clicked", deterministic=True, threads=n, **settings).fit(table)
        for n in (1, 2, 5)
    ]
    assert len({saved(model, tmp_path) for model in fits}) == 1


def test_a_search_by_the_clock_is_refused(ads):
    with pytest.raises(fl.errors.InputError, match="ends by the clock"):
        fl.FMClassifier(label="clicked", deterministic=True, tune=True, time_budget=5).fit(ads[0])


def test_threads_do_not_change_a_default_blend(ads):
    one, several = (
        fl.AutoClassifier(label="clicked", threads=count).fit(ads[0]) for count in (1, 3)
    )
    assert (one.predict_proba(ads[1]) == several.predict_proba(ads[1])).all()
