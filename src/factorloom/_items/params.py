"""The parameters of an item fit.

The command's flags, the Python arguments and the reference page are all made from these tables.
"""

import datetime
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from factorloom._recommend.reading.names import checked_columns
from factorloom._runtime.parameters import ParameterTable, parameter
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

ROLES = ("user", "item", "time", "weight", "rating", "order", "event", "name")

# The parts of each model: "machine" is the FM, "links" are EASE's item-to-item weights, and
# "ranker" is the second stage.
PARTS = {"auto": {"machine", "links", "ranker"}, "fm": {"machine"}, "ease": {"links"}}

# Each group of settings, under the parts that a model needs for those settings to matter.
SETTINGS_OF = {
    ("machine",): ("n_factors", "epochs", "l2", "learning_rate", "id_dropout"),
    ("links",): ("ease_l2", "feature_weight", "neighbours", "link_power", "damping", "half_life"),
    ("machine", "links"): ("gain", "cold_gain"),
    (): ("cold_offset",),
}

_MAX_EVENT_WEIGHT = 1e6

_column = partial(parameter, panel="Columns")
_model = partial(parameter, panel="Model")
_training = partial(parameter, panel="Training")
_tuned = partial(_model, None, unset="chosen on a hold-out")


@dataclass(frozen=True)
class ItemRoles(ParameterTable):
    """How the tables are read. An item's or a user's column that has no role is a feature."""

    columns: Mapping[str, str] = _column(
        {},
        f"The column for a role: {', '.join(ROLES)}. No name turns the role off.",
        "ROLE=NAME",
        flag="--column",
    )
    context: Sequence[str] = _column(
        (), "Columns of the events that a query gives too, such as the device.", "A,B"
    )
    multi: Mapping[str, str] = _column({}, "A multi-valued column and its separator.", "COLUMN='|'")
    categorical: Sequence[str] = _column((), "Treat these as categories.", "A,B")
    ignore: Sequence[str] = _column((), "Leave these columns out of the features.", "A,B")
    min_rating: float | None = _column(
        None,
        "Events rated lower count as seen, not liked.",
        "X",
        within=(-1e9, 1e9),
        unset="from the scale",
    )
    event: Mapping[str, float] = _column(
        {},
        "The weight of each type of event, such as view=0.2,cart=1,return=-1.",
        "TYPE=WEIGHT",
    )
    until: str | None = _column(
        None, "The last day, or the last time, whose events are kept.", "DATE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_separators(self.multi)
        plain_values = {
            "columns": checked_columns(self.columns, ROLES),
            "context": _as_names(self.context),
            "categorical": _as_names(self.categorical),
            "ignore": _as_names(self.ignore),
            "event": _as_event_weights(self.event),
            "until": _as_time_text(self.until),
        }
        for name, value in plain_values.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class ItemSettings(ParameterTable):
    """The model, and how it is trained. The fit chooses any setting that is None."""

    model: str = _model(
        "auto",
        "The FM and EASE under a second stage, or one of them alone.",
        "NAME",
        choices=tuple(PARTS),
    )
    n_factors: int | None = _tuned(
        "The length of the FM's vectors.", "K", flag="--factors", within=(1, 1024)
    )
    epochs: int | None = _tuned("The FM's passes over the events.", "N", within=(1, 10**4))
    l2: float | None = _tuned("The FM's penalty for each use of a feature.", "X", within=(0, 1e6))
    learning_rate: float = _model(0.1, "AdaGrad's step.", "X", within=(1e-6, 10))
    id_dropout: float = _model(
        0.3, "How often training hides the id of an item with features.", "X", within=(0, 1.0)
    )
    ease_l2: float | None = _tuned("EASE's penalty.", "X", within=(0.01, 1e9))
    feature_weight: float | None = _tuned(
        "What features count for in EASE, beside events.", "X", within=(0, 1e3)
    )
    neighbours: int | None = _tuned(
        "The most items that EASE links to each item.", "N", within=(1, 1000)
    )
    split: str | None = _training(
        None,
        "Fit to predict each user's future events, or a random share of them.",
        "KIND",
        choices=("future", "random"),
        unset="future, or random without times",
    )
    tune: bool = _training(True, "Choose the settings that are not given on a hold-out.")
    time_budget: float | None = _training(
        None,
        "Stop learning after about this much wall-clock time.",
        "SECONDS",
        within=(0.01, 1e9),
        unset="no limit",
    )


def _as_names(names: Any) -> tuple[str, ...]:
    """One name may stand for a list of one."""
    if not isinstance(names, list | tuple):
        names = [names]
    return tuple(str(name) for name in names)


def _check_separators(multi: Any) -> None:
    if isinstance(multi, Mapping) and all(
        isinstance(mark, str) and mark for mark in multi.values()
    ):
        return
    raise InputError(
        Message("each multi-valued column needs a separator, as in `multi={'genres': '|'}`")
    )


def _as_time_text(time: Any) -> str | None:
    if time is None:
        return None
    if isinstance(time, bool) or not isinstance(time, str | datetime.date | numbers.Real):
        raise InputError(Message("`until` takes a date or a time, not {time!r}", time=time))
    return str(time).strip()


def _as_event_weights(event: Any) -> dict[str, float]:
    """Return a number for each type. The command gives `a=1,b=2` as the one pair `a`: `1,b=2`."""
    if not isinstance(event, Mapping):
        raise _bad_event_weight(event)
    weights = {}
    for first_type, value in event.items():
        first_weight, *more_pairs = str(value).split(",")
        pairs = [(str(first_type), "=", first_weight)]
        pairs += [pair.partition("=") for pair in more_pairs]
        for event_type, _, text in pairs:
            try:
                weight = float(text)
            except ValueError:
                weight = math.nan
            if not (event_type.strip() and abs(weight) <= _MAX_EVENT_WEIGHT):
                raise _bad_event_weight(f"{event_type}={text}")
            weights[event_type.strip()] = weight
    return weights


def _bad_event_weight(given: Any) -> InputError:
    return InputError(
        Message(
            "`event` takes a number for each type of event, as in `event={example}`, not {given!r}",
            example={"view": 0.2},
            given=given,
        )
    )
