"""Reading a table of events: the first, at a fit, and later ones, which are held to the columns of that fit."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.data.columns import (
    coded_ids,
    open_roles,
    require_given,
    required_ids,
    times_in,
)
from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.events import EventLog
from factorloom._items.data.feedback import (
    DISLIKE,
    RatingRule,
    is_return,
    net_weights,
    signed_weights,
)
from factorloom._items.data.guesses import is_session
from factorloom._items.params import ItemRoles
from factorloom._runtime.messages import notice, warn
from factorloom._storage import row_set_digest, text_hashes
from factorloom._tables import Batch, ReadOptions, Table, to_numbers
from factorloom.errors import InputError

ID_ROLES = ("user", "item")
_OPTIONAL = ("time", "weight", "rating")
_FEWEST_LIKED = (
    0.05  # With a smaller share above the default threshold, the scale was probably misjudged.
)


@dataclass(frozen=True, eq=False)
class EventRows:
    """The usable rows of a table of events. Users and items are as `coded_ids` gives them."""

    batch: Batch
    roles: dict[str, str]
    users: tuple[np.ndarray, pl.Series]
    items: tuple[np.ndarray, pl.Series]
    weight: np.ndarray  # As `signed_weights` gives them.
    time: np.ndarray | None
    rating_rule: RatingRule | None
    dropped: dict[str, int]
    digest: int

    def log(self, users: Side, items: Side) -> EventLog:
        """In the rows' order, and not yet `netted`. An id that is not known has the code -1."""
        user, item = (
            side.codes(ids)[codes]
            for side, (codes, ids) in ((users, self.users), (items, self.items))
        )
        return EventLog((len(users), len(items)), user, item, self.weight, self.time)


def read_first_events(source: Any, options: ReadOptions, asked: ItemRoles) -> EventRows:
    table, roles = open_roles(source, options, asked.columns, ID_ROLES, _OPTIONAL)
    require_given(table, asked.columns, (*ID_ROLES, *_OPTIONAL))
    if asked.min_rating is not None and "rating" not in roles:
        raise InputError(
            f"{table.name} has no ratings for `min_rating`; name them with `columns={{'rating': 'NAME'}}`"
        )
    rule = None if asked.min_rating is None else RatingRule(asked.min_rating)
    rows = _read_rows(table, roles, asked.context, rule, usual_weight=1.0)
    if not len(rows.weight):
        raise InputError(f"{table.name} has no event with a user and an item")
    if rule is None and rows.rating_rule and np.mean(rows.weight != DISLIKE) < _FEWEST_LIKED:
        raise InputError(
            f"{table.name}: few values of {roles['rating']!r} reach {rows.rating_rule.min_rating:g}, so its scale is "
            "unclear. Pass the least rating of a liked item as `min_rating`, or `columns={'rating': ''}` to use none"
        )
    return rows


def read_later_events(
    data: ItemData,
    source: Any,
    options: ReadOptions,
    given: Mapping[str, str],
    context: Sequence[str] = (),
) -> EventRows:
    """Events for a fitted model. They must have the fit's rating and weight, unless `given` turns those off."""
    given = dict.fromkeys(data.turned_off, "") | dict(given)
    optional = [
        role for role in _OPTIONAL if role != "time" or "time" in data.roles or "time" in given
    ]
    table, roles = open_roles(source, options, given, ID_ROLES, optional, data.roles)
    require_given(table, given, (*ID_ROLES, *_OPTIONAL))
    for role in ("user", "weight", "rating"):
        if (
            role in data.roles
            and role not in given
            and not _plays_same_role(table, role, roles, data.roles[role])
        ):
            way_out = "" if role == "user" else f", or do without by `columns={{{role!r}: ''}}`"
            raise InputError(
                f"{table.name} has no column {data.roles[role]!r}, which the model was fitted with as the {role}; "
                f"{table.describe_columns()}. Add it, or name another with `columns={{{role!r}: 'NAME'}}`{way_out}"
            )
    if "weight" in roles and "weight" not in data.roles and "weight" not in given:
        column = roles.pop("weight")
        warn(
            f"{table.name}: column {column!r} is ignored, as the model was fitted with no weights; "
            f"`columns={{'weight': {column!r}}}` uses it"
        )
    return _read_rows(table, roles, context, data.rating_rule, data.log.usual_weight)


def read_history(
    data: ItemData, source: Any, options: ReadOptions
) -> tuple[pl.Series, np.ndarray, np.ndarray | None]:
    """The items, weights and times in a table of one user's events."""
    turned_off = dict.fromkeys(data.turned_off, "")
    usual = {role: column for role, column in data.roles.items() if not column.isdecimal()}
    table, roles = open_roles(source, options, turned_off, ["item"], ["user", *_OPTIONAL], usual)
    batch = table.read(list(roles.values()))
    if "user" in roles and batch.cells[roles["user"]].n_unique() > 1:
        raise InputError(f"{table.name} holds several users' events, and `history` is one user's")
    ids = required_ids(batch, roles["item"])
    time = times_in(batch, roles["time"]) if "time" in roles and len(ids) else None
    ratings, weights = (
        to_numbers(batch, roles[role]) if role in roles else None for role in ("rating", "weight")
    )
    rule = data.rating_rule or _rule_of_scale(table, roles, ratings)
    weights = signed_weights(len(ids), weights, ratings, rule, data.log.usual_weight)
    items = ids.rank("dense").to_numpy()
    return ids, net_weights(np.zeros_like(items), items, weights, time), time


def _plays_same_role(table: Table, role: str, roles: Mapping[str, str], usual: str) -> bool:
    """Another usual name will do for a user, but not a session's. A weight or rating might be in other units."""
    if role not in roles:
        return False
    if role == "user":
        return is_session(usual) or not is_session(roles[role])
    had_no_header = usual.isdecimal()
    return roles[role] == table.find(usual) or had_no_header or not table.has_header


def _read_rows(
    table: Table,
    roles: dict[str, str],
    context: Sequence[str],
    rule: RatingRule | None,
    usual_weight: float,
) -> EventRows:
    notice(f"{table.name}: {', '.join(f'{role} = {column}' for role, column in roles.items())}")
    batch = table.read([*roles.values(), *table.require(context)])
    ids = [coded_ids(batch, roles[role]) for role in ID_ROLES]
    has_ids = np.logical_and(*(texts.is_not_null().to_numpy()[codes] for codes, texts in ids))
    dropped = {}
    if not has_ids.all():
        count = dropped["no user or item"] = int((~has_ids).sum())
        warn(
            f"Dropped {count:,} row(s) with no user or no item, the first at {batch.where(has_ids.argmin())}"
        )
        batch = batch.filter(has_ids)
        ids = [coded_ids(batch, roles[role]) for role in ID_ROLES]

    time = None
    if "time" in roles and batch.cells.height:
        with _advising_to_turn_off("time"):
            time = times_in(batch, roles["time"])
        if np.isnan(time).all():
            time = None
    ratings, weights = (_numbers_of(batch, roles, role) for role in ("rating", "weight"))
    if rule and ratings is not None and not rule.fits_scale(ratings):
        raise batch.refuse(
            int(np.nanargmax(ratings)),
            roles["rating"],
            f"is off the fit's scale, which ends at {rule.scale_top:g}",
        )
    rule = rule or _rule_of_scale(table, roles, ratings)
    weight = signed_weights(batch.cells.height, weights, ratings, rule, usual_weight)
    if is_return(weight).any():
        notice(
            f"{table.name}: {is_return(weight).sum():,} row(s) with a negative {roles['weight']!r} count as returns, "
            "and are taken off what their users bought of those items"
        )
    id_hashes = [text_hashes(texts)[codes] for codes, texts in ids]
    numbers = [
        column.astype(np.float64) for column in (time, ratings, weights) if column is not None
    ]
    return EventRows(
        batch,
        roles,
        ids[0],
        ids[1],
        weight,
        time,
        rule,
        dropped,
        row_set_digest(id_hashes + numbers),
    )


def _numbers_of(batch: Batch, roles: Mapping[str, str], role: str) -> np.ndarray | None:
    with _advising_to_turn_off(role):
        return to_numbers(batch, roles[role]) if role in roles else None


def _rule_of_scale(
    table: Table, roles: Mapping[str, str], ratings: np.ndarray | None
) -> RatingRule | None:
    rule = None if ratings is None else RatingRule.from_scale(ratings)
    if rule:
        notice(
            f"{table.name}: by its scale, a {roles['rating']!r} under {rule.min_rating:g} counts as seen, "
            "not liked; `min_rating` changes this at a fit"
        )
    return rule


@contextlib.contextmanager
def _advising_to_turn_off(role: str) -> Iterator[None]:
    """A column that cannot be read may have been given its role by a wrong guess."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error}. To do without this column, pass `columns={{{role!r}: ''}}`"
        ) from None
