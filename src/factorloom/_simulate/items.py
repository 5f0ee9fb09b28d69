"""A simulated shop: users of a few tastes buy products of those kinds, the popular ones most."""

from typing import NamedTuple

import numpy as np
import polars as pl

_KINDS = "hiking cooking garden audio cycling books games yoga camera travel pets crafts".split()  # noqa: SIM905
_BRANDS = "Alder Birch Cedar Elm Fir Hazel Larch Maple".split()  # noqa: SIM905
_ITEMS_A_LINE = 25  # A product line is bought together, and its tag shows it.
_START, _YEAR = 1_704_067_200, 365 * 86_400


class Shop(NamedTuple):
    events: pl.DataFrame  # user, item, time, device; in order of time
    items: pl.DataFrame  # item, name, kind, tags, price
    users: pl.DataFrame  # user, club


def simulate_shop(
    events: int = 20_000, users: int = 1000, items: int = 1200, *, seed: int = 0
) -> Shop:
    """A user's club is the kind that they like best. On a phone, they lean to games."""
    random, n_kinds = np.random.default_rng(seed), len(_KINDS)
    per_kind = max(items // (_ITEMS_A_LINE * n_kinds), 1)  # lines
    n_lines, number = per_kind * n_kinds, np.arange(items)
    club, user = (
        random.integers(n_kinds, size=users),
        random.integers(users, size=events, dtype=np.int32),
    )
    kinds = np.c_[club, club, random.integers(n_kinds, size=(users, 2))]
    lines = kinds + n_kinds * (per_kind * random.random((users, 4)) ** 2).astype(int)
    line = lines[user, random.integers(4, size=events, dtype=np.int8)]
    line = np.where(random.random(events) < 0.2, random.integers(n_lines, size=events), line)
    phone = random.random(events) < 0.3
    line = np.where(
        phone & (random.random(events) < 0.4), line - line % n_kinds + _KINDS.index("games"), line
    )
    item = np.minimum(
        line + n_lines * (-(-items // n_lines) * random.random(events) ** 2).astype(int), items - 1
    )
    user_ids, item_ids = (
        letter + pl.Series(np.arange(size)).cast(pl.String)
        for letter, size in (("u", users), ("i", items))
    )
    log = {"user": user_ids.gather(user), "item": item_ids.gather(item)}
    log["time"] = pl.Series(np.sort(random.integers(_START, _START + _YEAR, events)))
    log["device"] = pl.Series(["desktop", "phone"]).gather(phone.astype(np.int8))
    kind, brand = (
        pl.Series(_KINDS).gather(number % n_kinds),
        pl.Series(_BRANDS).gather(random.integers(8, size=items)),
    )
    catalogue = {
        "item": item_ids,
        "name": brand + " " + kind + " " + pl.Series(number).cast(pl.String),
        "kind": kind,
    }
    catalogue["tags"] = brand + "|line" + pl.Series(number % n_lines).cast(pl.String)
    catalogue["price"] = pl.Series(random.lognormal(3, 0.8, items).round(2))
    people = {"user": user_ids, "club": pl.Series(_KINDS).gather(club)}
    return Shop(pl.DataFrame(log), pl.DataFrame(catalogue), pl.DataFrame(people))
