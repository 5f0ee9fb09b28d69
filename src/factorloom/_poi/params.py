"""The settings of place models, checked alike whether they come from Python, a flag or a model file."""

import math
from numbers import Integral, Real
from typing import Any

from factorloom._poi.data.slots import Slots
from factorloom.errors import InputError

_CHOICES = {"solver": ("als", "gradient", "admm"), "context": ("none", "weekday")}
_RANGES = {
    "n_factors": (1, 1024),
    "epochs": (1, 100_000),
    "friend_share": (0, 1),
    "neighbours": (1, 1000),
    "decay": (0.01, 1),
    "candidates": (10, 1000),
    "crosses": (0, 64),
}
_ANY_WEIGHT = (0, 1e6)


def checked_settings(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """The given settings as plain values of their defaults' types. None means that a setting was not given."""
    given = {name: value for name, value in given.items() if value is not None}
    if unknown := [name for name in given if name not in defaults]:
        raise InputError(f"this model has no setting {unknown[0]}; it has {', '.join(defaults) or 'none'}")
    return {name: _checked(name, value, defaults[name]) for name, value in given.items()}


def _checked(name: str, value: Any, default: Any) -> Any:
    if name == "slots":
        return _slot_counts(value, several=isinstance(default, list))
    if name in _CHOICES and value not in _CHOICES[name]:
        raise InputError(f"{name} must be one of {', '.join(_CHOICES[name])}, not {value!r}")
    if type(default) in (int, float):
        return _number(name, value, whole=isinstance(default, int))
    if default is not None and not isinstance(value, type(default)):
        raise InputError(f"{name} must be like {default!r}, not {value!r}")
    return value


def _number(name: str, value: Any, *, whole: bool) -> int | float:
    low, high = _RANGES.get(name, _ANY_WEIGHT)
    fits = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (fits and low <= value <= high and math.isfinite(value)):
        raise InputError(f"{name} must be a {'whole ' * whole}number from {low:,} to {high:,.0f}, not {value!r}")
    return int(value) if whole else float(value)


def _slot_counts(value: Any, *, several: bool) -> int | list[int]:
    values = value if isinstance(value, list | tuple) else [value]
    counts = list(dict.fromkeys(Slots(int(_number("slots", count, whole=True))).count for count in values))
    if len(counts) != 1 and not (several and counts):
        raise InputError(f"this model takes {'at least ' * several}one count of slots, not {value!r}")
    return counts if several else counts[0]
