"""The demo's shop has what its recipes need: baskets, seasons and repeats."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from factorloom._simulate.orders import simulate_orders


@pytest.fixture(scope="module")
def lines():
    shop = simulate_orders()
    return shop.events.join(shop.items, on="item", maintain_order="left")


def named(lines, product):
    return lines.filter(pl.col("name").str.ends_with(product))


def test_the_seed_alone_decides_the_orders():
    assert_frame_equal(simulate_orders(50, seed=3).events, simulate_orders(50, seed=3).events)
    assert not simulate_orders(50, seed=3).events.equals(simulate_orders(50, seed=4).events)


def test_an_order_has_one_customer_and_one_time(lines):
    assert lines["time"].is_sorted()
    assert lines.n_unique(["order", "user", "time", "device"]) == lines["order"].n_unique()
    assert not lines.select("order", "item").is_duplicated().any()


def test_products_of_a_group_share_baskets(lines):
    with_tent = lines["order"].is_in(named(lines, "tent")["order"].to_list())
    n_tents = len(named(lines, "tent"))
    assert len(named(lines.filter(with_tent), "sleeping bag")) > 0.4 * n_tents
    assert len(named(lines.filter(with_tent), "teapot")) < 0.05 * n_tents


def test_sales_follow_the_seasons(lines):
    assert named(lines, "sun cream")["time"].dt.month().is_between(6, 9).mean() > 0.6
    assert named(lines, "fairy lights")["time"].dt.month().is_between(6, 9).mean() < 0.1


def test_customers_reorder_at_their_own_intervals(lines):
    gaps = pl.col("time").diff().dt.total_days()
    habits = (
        named(lines, "cat food")
        .group_by("user")
        .agg(orders=pl.len(), interval=gaps.median(), spread=(gaps - gaps.median()).abs().median())
    )
    habits = habits.filter(pl.col("orders") >= 6)
    assert len(habits) > 20
    assert habits["interval"].std() > 2 * habits["spread"].median()
