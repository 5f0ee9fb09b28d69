"""The demo's simulated shop, whose orders have baskets, seasons and repeat purchases.

There are two kinds of order. Now and then, every customer buys a basket of products that go
together, chosen by taste and season. Some also reorder consumables, each at their own interval.
"""

import numpy as np
import polars as pl

from factorloom._simulate.ids import numbered_ids
from factorloom._simulate.items import Shop
from factorloom._simulate.products import GROUPS

_BRANDS = {"Alder": 1.0, "Birch": 0.8, "Cedar": 1.2, "Hazel": 1.5}  # with their price levels
_BRAND_SHARES = (0.4, 0.3, 0.2, 0.1)
_LOYALTY = 0.8  # the share of baskets that are of the customer's usual brand
_FIRST_DAY = np.datetime64("2024-01-01", "ms")
_DAYS = 355  # The log ends shortly before Christmas.
_BASKETS_PER_USER = 10
_CONSUMABLES_PER_USER = 2  # at most
_CLUB_PREFERENCE = 6  # how much likelier a customer is to buy from their club's kind
_SEASONALITY = 3.0  # the concentration of sales around a peak month
# The chance that a group's first, second, third or fourth product is in a basket.
_CHANCE_IN_BASKET = np.array([0.85, 0.6, 0.4, 0.3])
_ADD_ON_CHANCE = 0.25  # that a reorder includes the group's second product


def simulate_orders(users: int = 1000, *, seed: int = 0) -> Shop:
    """Return a year of orders. The events have an `order` column, and are in order of time."""
    random = np.random.default_rng(seed)
    catalogue = _catalogue()
    kinds = np.array([group.kind for group in GROUPS])
    club = random.choice(kinds, users)
    tastes = random.gamma(0.7, size=(users, len(GROUPS)))
    tastes[club[:, None] == kinds] *= _CLUB_PREFERENCE
    usual_brand = random.choice(len(_BRANDS), users, p=_BRAND_SHARES)

    baskets = _draw_baskets(tastes, usual_brand, random)
    reorders = _draw_reorders(tastes, usual_brand, random)
    lines = pl.concat([baskets, reorders])
    lines = lines.join(catalogue, on=["group", "brand", "position"], maintain_order="left")

    user_ids = numbered_ids("u", users)
    return Shop(
        events=_events(lines, user_ids, random),
        items=catalogue.select("item", "name", "kind", "tags", "price"),
        users=pl.DataFrame({"user": user_ids, "club": club}),
    )


def _catalogue() -> pl.DataFrame:
    """Return every brand of every product, with its group and its position in that group."""
    products = []
    for number, group in enumerate(GROUPS):
        for position, product in enumerate(group.products.split(", ")):
            name, price = product.rsplit(" ", 1)
            products.append((number, position, name, group.kind, group.tag, float(price)))
    columns = ["group", "position", "product", "kind", "tag", "price"]
    table = pl.DataFrame(products, columns, orient="row")
    brands = pl.DataFrame(
        {"brand": range(len(_BRANDS)), "maker": list(_BRANDS), "level": list(_BRANDS.values())}
    )
    table = table.join(brands, how="cross").sort("brand", "group", "position")
    return table.with_columns(
        item=numbered_ids("i", len(table)),
        name=pl.format("{} {}", "maker", "product"),
        tags=pl.format("{}|{}", "maker", "tag"),
        price=((pl.col("price") * pl.col("level")).ceil() - 0.01).round(2),
    )


def _draw_baskets(
    tastes: np.ndarray, usual_brand: np.ndarray, random: np.random.Generator
) -> pl.DataFrame:
    """Return the lines of occasional orders. Each is of one brand, and from one product group."""
    n_users = len(tastes)
    user = np.arange(n_users).repeat(1 + random.poisson(_BASKETS_PER_USER - 1, n_users))
    day = random.integers(_DAYS, size=len(user))
    group = _draw_from_rows(tastes[user] * _seasonal_demand()[day], random)
    is_loyal = random.random(len(user)) < _LOYALTY
    brand = np.where(is_loyal, usual_brand[user], random.integers(len(_BRANDS), size=len(user)))
    is_bought = random.random((len(user), len(_CHANCE_IN_BASKET))) < _CHANCE_IN_BASKET
    orders = pl.DataFrame({"user": user, "day": day, "group": group, "brand": brand})
    return _order_lines(orders, is_bought)


def _draw_reorders(
    tastes: np.ndarray, usual_brand: np.ndarray, random: np.random.Generator
) -> pl.DataFrame:
    """Return the lines of repeat orders. A habit is one customer's reordering of one product."""
    usual_days = np.array([group.reorder_days or 0 for group in GROUPS])
    regulars = np.arange(1, len(tastes), 3)  # u1, u4, u7...
    user = regulars.repeat(_CONSUMABLES_PER_USER)
    group = _draw_from_rows(np.where(usual_days > 0, tastes[user], 0), random)
    user, group = np.unique([user, group], axis=1)
    interval = usual_days[group] * random.uniform(0.8, 2.5, len(user))
    first_day = random.uniform(0, 0.8 * _DAYS, len(user))

    # Each habit has a row of days, and each gap is within about a tenth of its interval.
    most_orders = int(_DAYS / interval.min()) + 1
    gaps = interval[:, None] * random.normal(1, 0.1, (len(user), most_orders))
    days = (first_day[:, None] + gaps.cumsum(axis=1) - gaps[:, :1]).astype(np.int64)
    habit, repeat = np.nonzero(days < _DAYS)
    orders = pl.DataFrame(
        {
            "user": user[habit],
            "day": days[habit, repeat],
            "group": group[habit],
            "brand": usual_brand[user[habit]],
        }
    )
    is_bought = random.random((len(orders), 2)) < [1, _ADD_ON_CHANCE]
    return _order_lines(orders, is_bought)


def _seasonal_demand() -> np.ndarray:
    """Return days × groups of demand. Each group's mean over the year is 1."""
    month = 0.5 + 12 * np.arange(366) / 366  # The middle of January is 1.
    demand = np.ones((len(month), len(GROUPS)))
    for number, group in enumerate(GROUPS):
        if group.peak_month is not None:
            angle = 2 * np.pi * (month - group.peak_month) / 12
            demand[:, number] = np.exp(_SEASONALITY * np.cos(angle))
    return demand / demand.mean(axis=0)


def _draw_from_rows(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw one column for each row, in proportion to its weight."""
    cumulative = weights.cumsum(axis=1)
    point = random.random(len(weights)) * cumulative[:, -1]
    return (cumulative <= point[:, None]).sum(axis=1)


def _order_lines(orders: pl.DataFrame, is_bought: np.ndarray) -> pl.DataFrame:
    """Return a line for each product bought. `is_bought` is orders × positions in the group."""
    order, position = np.nonzero(is_bought)
    return orders[order].with_columns(position=position).cast(pl.Int64)


def _events(lines: pl.DataFrame, user_ids: pl.Series, random: np.random.Generator) -> pl.DataFrame:
    """Make one order of all that a customer buys in a day, and give it a time and a device."""
    orders = lines.select("user", "day").unique().sort("user", "day")
    second_of_day = random.integers(7 * 3600, 23 * 3600, len(orders))
    seconds = orders["day"].to_numpy() * 86_400 + second_of_day
    phone_share = random.beta(1, 2, len(user_ids))
    on_phone = random.random(len(orders)) < phone_share[orders["user"].to_numpy()]
    orders = orders.with_columns(
        time=_FIRST_DAY + seconds.astype("timedelta64[s]"),
        device=np.where(on_phone, "phone", "desktop"),
    )
    orders = orders.sort("time", "user").with_columns(order=numbered_ids("o", len(orders)))

    events = orders.join(lines, on=["user", "day"], maintain_order="left_right")
    events = events.unique(["order", "item"], keep="first", maintain_order=True)
    events = events.with_columns(user=user_ids.gather(events["user"]))
    return events.select("user", "item", "time", "device", "order")
