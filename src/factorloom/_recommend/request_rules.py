"""From a request's options to its `Rules`."""

import numpy as np

from factorloom._recommend.catalog import Catalog
from factorloom._recommend.options import ListFilters
from factorloom._recommend.rules import conditions
from factorloom._recommend.rules.conditions import Condition
from factorloom._recommend.rules.lists import Limit, Rules
from factorloom._recommend.rules.values import ColumnValues
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

_NAMES_SHOWN = 30


def read_rules(options: ListFilters, catalog: Catalog) -> Rules:
    where = None
    for condition in conditions.parse_where(options.where):
        mask = _mask(catalog, condition, "where")
        where = mask if where is None else where & mask
    factors = None
    for condition, factor in conditions.parse_boosts(options.boost).items():
        own_factors = np.where(_mask(catalog, condition, "boost"), factor, 1.0)
        factors = own_factors if factors is None else factors * own_factors
    limits = [
        Limit(_column(catalog, name, "max_per"), most)
        for name, most in conditions.parse_limits(options.max_per).items()
    ]
    skip = conditions.whole_number(options.skip, "skip", 0)
    return Rules(catalog.n_items, where, factors, limits, min(skip, catalog.n_items))


def _mask(catalog: Catalog, condition: Condition, argument: str) -> np.ndarray:
    column = _column(catalog, condition.column, argument)
    facts = {"argument": argument, "condition": str(condition)}
    try:
        mask, unknown_values = column.matches(condition)
    except InputError as error:
        raise InputError(
            Message("`{argument}` {condition!r}: {error}", error=error, **facts)
        ) from None
    if unknown_values:
        problem = f"no {catalog.kind.noun} has the value {unknown_values[0]!r}"
        warn(Message("`{argument}` {condition!r}: {problem}", problem=problem, **facts))
    return mask


def _column(catalog: Catalog, name: str, argument: str) -> ColumnValues:
    column = catalog.column(name)
    if column is None:
        raise InputError(
            Message(
                "`{argument}`: the catalogue has no column {name!r}; it has {names}. A table of "
                "{noun}s, at a fit or in an update, gives it more",
                argument=argument,
                name=name[:60],
                names=", ".join(catalog.column_names[:_NAMES_SHOWN]),
                noun=catalog.kind.noun,
            )
        )
    return column
