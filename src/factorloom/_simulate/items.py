"""A simulated shop of any size, in which purchases depend on taste alone.

The products form lines, and each line is of one kind. Each user buys mostly from four lines.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from factorloom._simulate.ids import numbered_ids

_KINDS = "hiking cooking garden audio cycling books games yoga camera travel pets crafts".split()  # noqa: SIM905
_BRANDS = ["Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple"]
_ITEMS_PER_LINE = 25
_LINES_PER_USER = 4
_RANDOM_SHARE = 0.2  # of events, which are in any line
_PHONE_SHARE = 0.3  # of events
_GAMES_SHARE = 0.4  # of events on a phone, which go to games
_START = 1_704_067_200  # 1 January 2024
_SECONDS_PER_YEAR = 365 * 86_400


class Shop(NamedTuple):
    events: pl.DataFrame  # user, item, time, device; in order of time
    items: pl.DataFrame  # item, name, kind, tags, price
    users: pl.DataFrame  # user, club


def simulate_shop(
    events: int = 20_000, users: int = 1000, items: int = 1200, *, seed: int = 0
) -> Shop:
    """Return a shop's tables. A user's club is the kind of product that they like best."""
    random = np.random.default_rng(seed)
    n_kinds = len(_KINDS)
    # Item i is in line i % n_lines, and line j is of kind j % n_kinds.
    n_lines = n_kinds * max(items // (_ITEMS_PER_LINE * n_kinds), 1)
    club = random.integers(n_kinds, size=users)
    user = random.integers(users, size=events, dtype=np.int32)

    line = _draw_lines(user, club, n_lines, random)
    on_phone = random.random(events) < _PHONE_SHARE
    is_game = on_phone & (random.random(events) < _GAMES_SHARE)
    line = np.where(is_game, line - line % n_kinds + _KINDS.index("games"), line)
    line_length = -(-items // n_lines)
    item = np.minimum(line + n_lines * _draw_skewed(line_length, events, random), items - 1)

    user_ids = numbered_ids("u", users)
    log = {
        "user": user_ids.gather(user),
        "item": numbered_ids("i", items).gather(item),
        "time": np.sort(random.integers(_START, _START + _SECONDS_PER_YEAR, events)),
        "device": pl.Series(["desktop", "phone"]).gather(on_phone.astype(np.int8)),
    }
    people = {"user": user_ids, "club": pl.Series(_KINDS).gather(club)}
    return Shop(pl.DataFrame(log), _catalogue(items, n_lines, random), pl.DataFrame(people))


def _draw_lines(
    user: np.ndarray, club: np.ndarray, n_lines: int, random: np.random.Generator
) -> np.ndarray:
    """Draw a line for each event. Two of a user's favourite lines are of their club's kind."""
    n_kinds = len(_KINDS)
    n_events = len(user)
    kinds = np.column_stack([club, club, random.integers(n_kinds, size=(len(club), 2))])
    favourites = kinds + n_kinds * _draw_skewed(n_lines // n_kinds, kinds.shape, random)
    line = favourites[user, random.integers(_LINES_PER_USER, size=n_events, dtype=np.int8)]
    is_random = random.random(n_events) < _RANDOM_SHARE
    return np.where(is_random, random.integers(n_lines, size=n_events), line)


def _draw_skewed(
    limit: int, size: int | tuple[int, ...], random: np.random.Generator
) -> np.ndarray:
    """Draw integers below `limit`. The low ones are the likeliest."""
    return (limit * random.random(size) ** 2).astype(int)


def _catalogue(n_items: int, n_lines: int, random: np.random.Generator) -> pl.DataFrame:
    number = np.arange(n_items)
    kind = pl.Series(_KINDS).gather(number % len(_KINDS))
    brand = pl.Series(_BRANDS).gather(random.integers(len(_BRANDS), size=n_items))
    return pl.DataFrame(
        {
            "item": numbered_ids("i", n_items),
            "name": brand + " " + kind + " " + pl.Series(number).cast(pl.String),
            "kind": kind,
            "tags": brand + "|line" + pl.Series(number % n_lines).cast(pl.String),
            "price": random.lognormal(3, 0.8, n_items).round(2),
        }
    )
