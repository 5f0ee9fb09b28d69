"""The arguments of a recommender's lists.

Python's signatures, the command's flags and the HTTP bodies are all made from these tables. To add
an option for both kinds, add a field here and act on it in `request.py`. For places, "item" in a
description is shown as "place".

The command imports this module for its help, so it must not import NumPy or Polars.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from factorloom._runtime.parameters import ParameterTable, parameter

Method = TypeVar("Method", bound=Callable[..., Any])

# The types of options, besides bool, int and float. Python takes several forms of each. The command
# and the server each have a table that says how they spell it.
Id = Annotated[Any, "an id"]
Ids = Annotated[Any, "an id, a list of them, or a table or path"]
History = Annotated[Any, "ids, or dicts or a table of events"]
Session = Annotated[Any, "a short history"]
Names = Annotated[Any, "a name or a list of them"]
Time = Annotated[Any, "a date and time, or a part of one"]
Position = Annotated[Any, "a latitude and a longitude"]
ColumnValues = Annotated[Any, "a value for each of some columns"]
Conditions = Annotated[Any, "a condition on a column, or a list of them"]
Limits = Annotated[Any, "a whole number for each of some columns"]
Boosts = Annotated[Any, "a factor for each of some conditions"]

IDS_METAVAR = "A,B|@FILE"
FILTERS_PANEL = "Which items"  # The heading of these flags in the command's help.


@dataclass(frozen=True)
class OptionTable(ParameterTable):
    """Arguments as the caller gave them."""

    def __post_init__(self) -> None:
        """Check nothing yet. Most values make sense only to a fitted model, which checks them."""

    @classmethod
    @functools.cache
    def names(cls) -> frozenset[str]:
        return frozenset(entry.name for entry in cls.entries())

    @classmethod
    def pop_from(cls, arguments: dict[str, Any]) -> Self:
        """Remove this table's options from keyword arguments, and return them as a table."""
        return cls(**{name: arguments.pop(name) for name in cls.names() & arguments.keys()})


@dataclass(frozen=True)
class UserQuery(OptionTable):
    """Whom one list is for. A batch gives these in its columns."""

    user: Id = parameter(None, "The user to recommend for.", "ID")
    history: History = parameter(
        None,
        "The items of a new user, the latest last. For a known user, they join the stored ones.",
        IDS_METAVAR,
    )
    recent: Session = parameter(
        None, "The items that the user has just had, for this list alone.", IDS_METAVAR
    )
    at: Time = parameter(None, "The date and time that the list is for, or now.", "TIME|now")


@dataclass(frozen=True)
class ListFilters(OptionTable):
    """The options of every list, including a list of similar items."""

    allow: Ids = parameter(None, "List only these items.", IDS_METAVAR, panel=FILTERS_PANEL)
    exclude: Ids = parameter(None, "Never list these items.", IDS_METAVAR, panel=FILTERS_PANEL)
    where: Conditions = parameter(
        None,
        "Conditions on the catalogue's columns, such as 'price<20' or 'brand!=A,B'. All must hold.",
        "CONDITION",
        panel=FILTERS_PANEL,
    )
    max_per: Limits = parameter(
        None, "At most so many items with one value of a column.", "COLUMN=N", panel=FILTERS_PANEL
    )
    boost: Boosts = parameter(
        None,
        "Multiply the odds of the items that meet a condition.",
        "CONDITION:FACTOR",
        panel=FILTERS_PANEL,
    )
    skip: int = parameter(0, "Leave out this many items at the top.", "N", panel=FILTERS_PANEL)


@dataclass(frozen=True)
class ListOptions(ListFilters):
    """The options of a list for a user."""

    include_seen: bool = parameter(
        False, "Also list items that the user has had.", panel=FILTERS_PANEL
    )
    only_seen: bool = parameter(
        False, "List only items that the user has had.", panel=FILTERS_PANEL
    )
    explain: bool = parameter(False, "Add the main reasons for each item.")


@dataclass(frozen=True)
class RecommenderKind:
    """The words and the tables of options of one kind of recommender."""

    name: str  # As in model files, and as the group of commands.
    noun: str  # What it lists. This is also the name of the id column.
    events: str  # What it calls its events.
    query: type[UserQuery]
    filters: type[ListFilters]
    options: type[ListOptions]

    def reword(self, text: str) -> str:
        """Put this kind's noun in place of "item"."""
        return text.replace("item", self.noun)


def with_options(kind: RecommenderKind, *tables: type[OptionTable]) -> Callable[[Method], Method]:
    """Show the options that a method takes by `**` in its signature and its docstring."""

    def describe(method: Method) -> Method:
        signature = inspect.signature(method)
        *parameters, other_keywords = signature.parameters.values()
        lines = [inspect.cleandoc(method.__doc__ or ""), "", "Args:"]
        for table in tables:
            for entry in table.entries():
                lines.append(f"    {entry.name}: {kind.reword(entry.about.documentation)}")
                if entry.name not in signature.parameters:
                    keyword_only = inspect.Parameter.KEYWORD_ONLY
                    option = inspect.Parameter(entry.name, keyword_only, default=entry.default)
                    parameters.append(option)
        lines.append("    **reading: How files and dates are read, such as their encoding.")
        parameters.append(other_keywords.replace(name="reading"))
        method.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        method.__doc__ = "\n".join(lines)
        return method

    return describe
