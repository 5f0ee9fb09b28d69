"""A place model's settings, as flags."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from factorloom._cli.options import split_names, split_pairs
from factorloom.errors import InputError


def _setting(metavar: str, summary: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=summary, rich_help_panel="Settings (each model has defaults)")


@dataclass(frozen=True)
class SettingFlags:
    n_factors: Annotated[int | None, _setting("D", "The rank.", "--factors")] = None
    epochs: Annotated[int | None, _setting("N", "Sweeps over the data.")] = None
    l2: Annotated[float | None, _setting("X", "The weight of the factors' size.", "--l2")] = None
    alpha: Annotated[float | None, _setting("X", "How much more a visited cell weighs than an empty one.")] = None
    social: Annotated[float | None, _setting("X", "The weight of the graph of friends.")] = None
    spatial: Annotated[float | None, _setting("X", "The weight of the graph of nearby places.")] = None
    temporal: Annotated[float | None, _setting("X", "The weight of the graph of adjacent slots.")] = None
    friend_share: Annotated[float | None, _setting("0-1", "Shared friends against shared places, in a tie.")] = None
    neighbours: Annotated[int | None, _setting("N", "The nearest places to tie to each place.")] = None
    radius_km: Annotated[float | None, _setting("R", "Tie no places further apart; 0 for no limit.")] = None
    slots: Annotated[str | None, _setting("N[,N]", "Slots a day; 7 times that for a week; several to blend.")] = None
    context: Annotated[str | None, _setting("none|weekday", "A fourth mode of the tensor.")] = None
    solver: Annotated[str | None, _setting("als|gradient|admm", "How to lower the objective.")] = None
    decay: Annotated[float | None, _setting("X", "Multiplies the gradient step each epoch; 1 for none.")] = None
    others: Annotated[list[str] | None, _setting("NAME=VALUE", "Any other setting of the model.", "--set")] = None

    def given(self, model: str) -> dict[str, Any]:
        """The settings that were given, checked against the named model's."""
        from factorloom._poi.registry import model_class

        settings: dict[str, Any] = asdict(self) | {"slots": _slot_counts(self.slots)}
        others = split_pairs(settings.pop("others"), "--set", "NAME=VALUE")
        settings |= {name.replace("-", "_"): setting_value(text) for name, text in others.items()}
        return model_class(model)(**settings).given


def setting_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _slot_counts(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(count) for count in split_names([text])]
    except ValueError:
        raise InputError(f"--slots takes counts such as 24 or 24,8,4, not {text!r}") from None
