"""The parameters of a place fit.

The command's flags, the checks and the saved settings are all made from these tables. To add a
setting, add a field here, and give it a default in each model that has it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from factorloom._runtime.parameters import PYTHON, ParameterTable, parameter
from factorloom._runtime.wording import Message, join
from factorloom.errors import InputError

DEFAULT_MODEL = "ranker"
MIN_VISITORS = 2
SETTINGS = "Settings (each model has defaults)"

_flag = partial(parameter, None, metavar="X", panel=SETTINGS, within=(0.0, 1e6))
_choice = partial(parameter, None, metavar="NAME", panel=SETTINGS)
# An advanced setting has no flag of its own. The command takes it through --set.
_advanced = partial(parameter, None, within=(0.0, 1e6), routes=[PYTHON])


@dataclass(frozen=True)
class PlaceFit(ParameterTable):
    """The options that apply to every place model."""

    model: str = parameter(
        DEFAULT_MODEL, "ranker, tenmf, ease, popular or another; a wrong name lists all.", "NAME"
    )
    split: str | None = parameter(
        None,
        "Hold out the latest check-ins, or a share of each user's places.",
        "future|random",
        unset="future, or random without dates",
    )
    tune: bool = parameter(False, "Search the settings not given, on an inner hold-out.")
    min_visitors: int = parameter(
        MIN_VISITORS,
        "A place with fewer visitors is shown only to them; 0 lists unvisited ones.",
        "N",
        within=(0, 10**9),
    )


@dataclass(frozen=True)
class ModelSettings(ParameterTable):
    """Every setting of every model. None stands for the model's default."""

    n_factors: int | None = _flag("The rank.", metavar="D", within=(1, 1024), flag="--factors")
    epochs: int | None = _flag("Sweeps over the data.", metavar="N", within=(1, 100_000))
    l2: float | None = _flag("The L2 penalty on the factors.")
    alpha: float | None = _flag("How much more a visited cell weighs than an empty one.")
    social: float | None = _flag("The weight of the graph of friends.")
    spatial: float | None = _flag("The weight of the graph of nearby places.")
    temporal: float | None = _flag("The weight of the graph of adjacent slots.")
    friend_share: float | None = _flag(
        "How much shared friends count in a friendship, against shared places.", within=(0.0, 1.0)
    )
    neighbours: int | None = _flag(
        "The number of nearest places to link to each place.", metavar="N", within=(1, 1000)
    )
    radius_km: float | None = _flag(
        "Link no places that are further apart; 0 for no limit.", metavar="R"
    )
    slots: Any = _flag(
        "Slots a day; 7 times that for a week; several to blend.", metavar="N[,N]", within=None
    )
    context: str | None = _choice("A fourth mode of the tensor.", choices=("none", "weekday"))
    solver: str | None = _choice("The optimiser.", choices=("als", "gradient", "admm"))
    decay: float | None = _flag(
        "Multiplies the gradient step each epoch; 1 for none.", within=(0.01, 1.0)
    )
    choose: bool | None = _advanced("Let TenMF choose its main settings.", within=None)
    candidates: int | None = _advanced(
        "The places that each first-stage model proposes.", within=(10, 1000)
    )
    crosses: int | None = _advanced(
        "The length of the second stage's vectors; 0 makes it linear.", within=(0, 64)
    )
    without: str | None = _advanced("Groups of signals to leave out.", within=None)
    spread: float | None = _advanced("The standard deviation of the smoothing over hours.")
    all_day: float | None = _advanced("The weight of visits at any hour.")
    hour_power: float | None = _advanced("The power of a place's lift at the hour.")
    habit: float | None = _advanced(
        "The weight of slots in which the user goes to the same places."
    )
    prior: float | None = _advanced("How strongly an estimate is drawn towards everybody's.")
    dense_limit: int | None = _advanced(
        "The most users or places for which EASE is exact.", within=(0, 10**6)
    )
    sharpness: float | None = _advanced("The power of the cosine between users.")
    rarity: float | None = _advanced("How much a place's popularity lowers its similarity.")
    regions: int | None = _advanced("The most regions.", within=(0, 10**6))
    popularity: float | None = _advanced("The exponent of a place's number of visitors.")
    shape: float | None = _advanced("The shape of the factors' gamma prior.")
    reach_km: float | None = _advanced("The distance at which nearness starts to fall.")
    falloff: float | None = _advanced("The power by which nearness falls.")


def checked_settings(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Check the settings for a model with these defaults, and return those that are not None."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given:
        if name not in defaults:
            known = join(", ", [Message("`{name}`", name=setting) for setting in defaults])
            raise InputError(
                Message(
                    "this model has no setting `{name}`; it has {known}",
                    name=name,
                    known=known or "none",
                )
            )
    ModelSettings(**given)  # This checks each value's range.
    return {name: _as_type_of_default(name, value, defaults[name]) for name, value in given.items()}


def _as_type_of_default(name: str, value: Any, default: Any) -> Any:
    """Return a plain Python value that a model file can hold, such as an int for a NumPy int."""
    if name == "slots":
        # This is imported here, so that showing the command's help needs no NumPy.
        from factorloom._poi.data.slots import slot_counts

        return slot_counts(value, several=isinstance(default, list))
    if isinstance(default, bool | str) and not isinstance(value, type(default)):
        raise InputError(
            Message(
                "`{name}` must be like {default!r}, not {value!r}",
                name=name,
                default=default,
                value=value,
            )
        )
    return type(default)(value)
