"""Tables of parameters. A job's options are the fields of a dataclass, from which every route takes its own."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from factorloom.errors import InputError

COMMAND, PYTHON, SPARK = "command", "python", "spark"
EVERYWHERE, LOCAL = (COMMAND, PYTHON, SPARK), (COMMAND, PYTHON)


@dataclass(frozen=True)
class Parameter:
    """Messages and summaries name a parameter in backticks, as Python spells it. The command shows its flag there."""

    summary: str
    metavar: str | None = None
    panel: str | None = None  # of the command's help
    flag: str | None = None  # if it is not the name with hyphens
    within: tuple[float, float] | None = None  # Whole bounds take whole numbers alone.
    choices: Sequence[str] = ()
    unset: str | None = None  # what None stands for
    routes: Sequence[str] = EVERYWHERE

    @property
    def description(self) -> str:
        return self.summary + (f" One of {', '.join(self.choices)}." if self.choices else "")

    @property
    def documentation(self) -> str:
        return self.description + (f" By default, {self.unset}." if self.unset else "")

    def check(self, name: str, value: Any) -> None:
        if value is not None and self.choices and value not in self.choices:
            raise InputError(f"`{name}` takes one of {', '.join(self.choices)}, not {value!r}")
        if value is not None and self.within:
            check_number(name, value, *self.within)


def check_number(name: str, value: Any, least: float, most: float) -> None:
    whole = isinstance(least, int) and isinstance(most, int)
    fits = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(
        value, bool
    )
    if not (fits and least <= value <= most and math.isfinite(value)):
        raise InputError(
            f"`{name}` takes a {'whole ' * whole}number from {least:g} to {most:,.0f}, not {value!r}"
        )


def parameter(default: Any, summary: str, metavar: str | None = None, **details: Any) -> Any:
    """A field of a `ParameterTable`. `details` are those of `Parameter`."""
    metadata = {"parameter": Parameter(summary, metavar, **details)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Any
    default: Any
    about: Parameter

    @property
    def flag(self) -> str:
        """A parameter that is on by default has a flag that turns it off."""
        return self.about.flag or ("--no-" if self.default is True else "--") + self.name.replace(
            "_", "-"
        )


@dataclass(frozen=True)
class ParameterTable:
    """The base of a table. Values are checked as it is made. A plain field is for the library's own use."""

    def __post_init__(self) -> None:
        for entry in self.entries():
            entry.about.check(entry.name, getattr(self, entry.name))

    @classmethod
    def entries(cls, route: str | None = None) -> Iterator[Entry]:
        """The parameters, or those that one route takes."""
        for field in dataclasses.fields(cls):
            if (about := field.metadata.get("parameter")) and route in (None, *about.routes):
                default = (
                    field.default_factory() if callable(field.default_factory) else field.default
                )
                yield Entry(field.name, field.type, default, about)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The table with whichever of these values are its own. None leaves a default."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: given[name] for name in names if given.get(name) is not None})

    def changed(self) -> dict[str, Any]:
        """The parameters that are not at their defaults."""
        values = {
            entry.name: (getattr(self, entry.name), entry.default) for entry in self.entries()
        }
        return {
            name: value
            for name, (value, default) in values.items()
            if _plain(value) != _plain(default)
        }


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value
