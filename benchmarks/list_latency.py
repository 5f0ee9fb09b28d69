"""The time for one list and for a small update on a shop, beside one next-place query."""

import time
from datetime import timedelta
from pathlib import Path

import polars as pl

import factorloom as fl
from benchmarks.stopwatch import REPEATS

UPDATE_EVENTS = 10
SESSION_ITEMS = 3
_CALLS_PER_PASS = 100


def time_calls(shop_model: str, shop_events: str, place_model: str) -> dict[str, list[float]]:
    """Return the mean seconds of each kind of call, in each of several passes.

    The kinds take turns, so that a slow spell of the machine falls on all of them.
    """
    shop = fl.load(shop_model)
    updated_shop = fl.load(shop_model)  # Updates must not change what the lists cost.
    places = fl.load(place_model)
    events = pl.read_csv(Path(shop_events), infer_schema=False)
    events = events.with_columns(pl.col("time").str.to_datetime())
    visitors = places.users()["user"]

    seconds: dict[str, list[float]] = {"place": [], "list": [], "update": []}
    for number in range(1 + REPEATS):
        orders = _new_orders(events, number)
        sessions = [(order["user"][0], order["item"][:SESSION_ITEMS].to_list()) for order in orders]
        users = visitors.sample(_CALLS_PER_PASS, with_replacement=True, seed=number).to_list()

        began = time.perf_counter()
        for user in users:
            places.recommend(user, at="now", include_seen=True)
        places_ended = time.perf_counter()
        for user, session in sessions:
            shop.recommend(user, recent=session)
        lists_ended = time.perf_counter()
        for order in orders:
            updated_shop.update(order)
        updates_ended = time.perf_counter()

        if number > 0:  # The first pass warms up.
            seconds["place"].append((places_ended - began) / _CALLS_PER_PASS)
            seconds["list"].append((lists_ended - places_ended) / _CALLS_PER_PASS)
            seconds["update"].append((updates_ended - lists_ended) / _CALLS_PER_PASS)
    return seconds


def _new_orders(events: pl.DataFrame, pass_number: int) -> list[pl.DataFrame]:
    """Return orders by random customers, of items drawn by their sales, later than all before."""
    customers = events["user"].unique(maintain_order=True)
    last_time = events["time"].max()
    orders = []
    for number in range(pass_number * _CALLS_PER_PASS, (pass_number + 1) * _CALLS_PER_PASS):
        order = events.sample(UPDATE_EVENTS, seed=number).with_columns(
            user=pl.lit(customers.sample(seed=number).item()),
            time=pl.lit(last_time + timedelta(minutes=1 + number)),
            order=pl.lit(f"new {number}"),
        )
        orders.append(order)
    return orders
