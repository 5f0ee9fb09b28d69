"""The formulas of the averages, the intervals and the paired gains."""

import numpy as np
import polars as pl
import pytest

from factorloom.evaluation._bootstrap import Bootstrap


def test_an_interval_is_over_users_and_a_gain_is_paired():
    random = np.random.default_rng(0)
    users = random.integers(200, size=1500)
    values = random.random(200)[users]
    bootstrap = Bootstrap(pl.Series(users))

    low, high = bootstrap.summary({"recall": values})["intervals"]["recall"]
    deviations_by_user = np.bincount(users, values - values.mean())
    standard_error = np.linalg.norm(deviations_by_user) / len(values)
    assert high - low == pytest.approx(2 * 1.96 * standard_error, rel=0.15)

    gain = bootstrap.gain(1.1 * values, values)
    assert (gain.relative, *gain.relative_interval) == pytest.approx([0.1, 0.1, 0.1])


def test_queries_are_averaged_within_slots_and_then_within_cuts():
    slots = np.array([9, 9, 9, 20, 9])
    cuts = np.array([0, 0, 0, 0, 1])
    bootstrap = Bootstrap(pl.Series(list("abcde")), slots=slots, cuts=cuts)
    values = np.array([0, 0, 0, 1, 1.0])
    assert bootstrap.by_cut(values).tolist() == [0.5, 1]
    assert bootstrap.mean(values) == 0.75


def test_a_slot_with_few_queries_has_a_wide_interval():
    slots = np.repeat([3, 19], [11, 2000])
    values = np.random.default_rng(0).integers(2, size=len(slots)).astype(float)
    table = Bootstrap(pl.Series(np.arange(len(slots))), slots=slots).by_slot({"recall@10": values})
    few, many = (high - low for low, high in table["intervals"]["recall@10"])
    assert table["queries"] == [11, 2000]
    assert few > 0.4 and many == pytest.approx(2 * 1.96 * 0.5 / 2000**0.5, rel=0.1)
