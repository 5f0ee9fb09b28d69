"""Declaring a job's parameters once, for Python, the command and Spark.

The parameters are the fields of a `ParameterTable`, each declared with `parameter`. Each of those
three "routes" builds its own signature, flags and help from the table.
"""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from factorloom._runtime.wording import Message
from factorloom.errors import InputError

COMMAND = "command"
PYTHON = "python"
SPARK = "spark"
EVERYWHERE = (COMMAND, PYTHON, SPARK)
LOCAL = (COMMAND, PYTHON)


@dataclass(frozen=True)
class Parameter:
    """How a parameter is documented and checked."""

    # One or two sentences. Other parameters are named in backticks, as in a `Message`.
    summary: str
    # The placeholder for its value in the command's help, and the panel that shows it there.
    metavar: str | None = None
    panel: str | None = None
    # Its flag, if that is not its name with hyphens.
    flag: str | None = None
    # The smallest and the largest value. If both are integers, the value must be one too.
    within: tuple[float, float] | None = None
    choices: Sequence[str] = ()
    # What the value None means, in words.
    unset: str | None = None
    routes: Sequence[str] = EVERYWHERE

    @property
    def description(self) -> str:
        """The summary and the choices, for the command's help."""
        if self.choices:
            return f"{self.summary} One of {', '.join(self.choices)}."
        return self.summary

    @property
    def documentation(self) -> str:
        """The description and the meaning of the default, for a docstring."""
        if self.unset:
            return f"{self.description} By default, {self.unset}."
        return self.description

    def check(self, name: str, value: Any) -> None:
        if value is None:
            return
        if self.choices and value not in self.choices:
            raise _invalid_value(name, f"one of {', '.join(self.choices)}", value)
        if self.within:
            check_number(name, value, *self.within)


def check_number(name: str, value: Any, minimum: float, maximum: float) -> None:
    """Refuse a value that is not a number in this range. Integer bounds require an integer."""
    needs_integer = isinstance(minimum, int) and isinstance(maximum, int)
    required_type = numbers.Integral if needs_integer else numbers.Real
    is_number = isinstance(value, required_type) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum and math.isfinite(value)):
        noun = "a whole number" if needs_integer else "a number"
        raise _invalid_value(name, f"{noun} from {minimum:g} to {maximum:,.0f}", value)


def _invalid_value(name: str, expected: str, value: Any) -> InputError:
    return InputError(Message("`{name}`", name=name) + f" takes {expected}, not {value!r}")


def parameter(default: Any, summary: str, metavar: str | None = None, **details: Any) -> Any:
    """Declare a field of a `ParameterTable`. The `details` are fields of `Parameter`."""
    metadata = {"parameter": Parameter(summary, metavar, **details)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Entry:
    """One parameter of a table."""

    name: str
    annotation: Any
    default: Any
    about: Parameter

    @property
    def flag(self) -> str:
        """The command's flag. That of a parameter that is on by default turns it off."""
        if self.about.flag:
            return self.about.flag
        prefix = "--no-" if self.default is True else "--"
        return prefix + self.name.replace("_", "-")


@dataclass(frozen=True)
class ParameterTable:
    """The base class of a table of parameters, whose values are checked on construction.

    A field that is not declared with `parameter` is for internal use.
    """

    def __post_init__(self) -> None:
        for entry in self.entries():
            entry.about.check(entry.name, getattr(self, entry.name))

    @classmethod
    def entries(cls, route: str | None = None) -> Iterator[Entry]:
        """Yield all the parameters, or those that one route takes."""
        for field in dataclasses.fields(cls):
            about = field.metadata.get("parameter")
            if about and (route is None or route in about.routes):
                yield Entry(field.name, field.type, _default_of(field), about)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Make a table from the values that belong to it. A value of None leaves the default."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: values[name] for name in names if values.get(name) is not None})

    def changed(self) -> dict[str, Any]:
        """Return the parameters that are not at their defaults."""
        changed = {}
        for entry in self.entries():
            value = getattr(self, entry.name)
            if _comparable(value) != _comparable(entry.default):
                changed[entry.name] = value
        return changed


def _default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default_factory() if callable(field.default_factory) else field.default


def _comparable(value: Any) -> Any:
    """Turn any collection into a list, so that `[]`, `()` and an empty array are equal."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value
