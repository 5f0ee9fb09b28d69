"""Parsing the arguments `where`, `max_per`, `boost` and `skip`."""

import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from factorloom._runtime.wording import Message
from factorloom.errors import InputError

MAX_CONDITIONS = 50
MAX_BOOSTS = 8  # Items are ranked apart for each combination of boosts that occurs.
MAX_LIMITS = 8
_MOST_BOOST = 10_000  # The product of all the boosts must fit in a score.

_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|!=|==|=|<|>)(?![<>=])(.*)", re.DOTALL)


class Condition(NamedTuple):
    """A comparison of a column with a value, such as `price<20`."""

    column: str
    operator: str  # One of = != < <= > >=
    value: str  # After = or !=, this may be several values with commas between them.

    def __str__(self) -> str:
        return "".join(self)


def parse_where(where: Any) -> list[Condition]:
    texts = [where] if isinstance(where, str) else where or []
    if not isinstance(texts, list | tuple):
        raise _bad_condition("where", where)
    _check_count("where", texts, MAX_CONDITIONS)
    return [_parse_condition(text, "where") for text in texts]


def parse_boosts(boost: Any) -> dict[Condition, float]:
    boosts = {}
    for text, factor in _as_mapping(boost, "boost", {"is_new=true": 1.5}, MAX_BOOSTS).items():
        is_number = isinstance(factor, Real) and not isinstance(factor, bool)
        if not (is_number and 1 / _MOST_BOOST <= factor <= _MOST_BOOST):
            template = "`boost` takes a factor from {span} for {text!r}, not {factor!r:.40}"
            span = f"{1 / _MOST_BOOST} to {_MOST_BOOST:,}"
            raise InputError(Message(template, span=span, text=text, factor=factor))
        boosts[_parse_condition(text, "boost")] = float(factor)
    return boosts


def parse_limits(max_per: Any) -> dict[str, int]:
    limits = _as_mapping(max_per, "max_per", {"brand": 2}, MAX_LIMITS)
    return {str(column): whole_number(limit, "max_per", 1) for column, limit in limits.items()}


def whole_number(value: Any, argument: str, lowest: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < lowest:
        template = "`{argument}` must be a whole number, {lowest} or more, not {value!r}"
        raise InputError(Message(template, argument=argument, lowest=lowest, value=value))
    return int(value)


def _parse_condition(text: Any, argument: str) -> Condition:
    parts = _CONDITION.fullmatch(text) if isinstance(text, str) else None
    if not parts or not parts[1].strip():
        raise _bad_condition(argument, text)
    operator = "=" if parts[2] == "==" else parts[2]
    return Condition(parts[1].strip(), operator, parts[3].strip())


def _as_mapping(value: Any, argument: str, example: Any, most: int) -> Mapping[Any, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        template = "`{argument}` takes a dict, such as {example}, not {value!r:.60}"
        raise InputError(Message(template, argument=argument, example=example, value=value))
    _check_count(argument, value, most)
    return value


def _check_count(argument: str, rules: Any, most: int) -> None:
    if len(rules) > most:
        template = "`{argument}` has {count:,} rules, and the limit is {most}"
        raise InputError(Message(template, argument=argument, count=len(rules), most=most))


def _bad_condition(argument: str, text: Any) -> InputError:
    return InputError(
        Message(
            "`{argument}` takes a column, one of = != < <= > >=, and a value, such as 'price<20', "
            "not {text!r:.60}",
            argument=argument,
            text=text,
        )
    )
