"""The place models of a comparison: Factorloom's, by name or with settings, and the user's own."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import Model
from factorloom._poi.models.baselines import MODELS as BASELINES
from factorloom._poi.models.baselines import SEQUENTIAL
from factorloom._poi.recommender import Recommender
from factorloom._poi.registry import model_class, model_names
from factorloom._runtime.wording import Message
from factorloom._search import GridPoint
from factorloom.errors import InputError
from factorloom.evaluation._experiment import Lineup, check_custom_model
from factorloom.evaluation._places.custom_model import CustomPlaceModel

_MODELS_THAT_NEED = {
    "social": ("tenmf-social", "friends", "friends-per-slot"),
    "spatial": ("tenmf-spatial", "geo", "geo-per-slot", "geo-pfm", "geo-pfm-per-slot", "nearest"),
}


@dataclass(frozen=True)
class PlaceModelSpec:
    """A place model to fit, with the settings that the user gave it."""

    name: str
    model_class: type[Model]
    settings: GridPoint = field(default_factory=dict)
    custom: Any = None  # The user's own object, if that is what the model is.

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a name, a `Recommender`, or an object with `fit` and `recommend`."""
        if isinstance(model, str):
            return cls(model.lower(), model_class(model.lower()))
        if isinstance(model, Recommender):
            params = model.get_params()
            names = model_class(params["model"]).defaults
            return cls.named(params["model"], {name: params.get(name) for name in names})
        check_custom_model(model)
        return cls(type(model).__name__, CustomPlaceModel, custom=model)

    @classmethod
    def named(cls, name: str, settings: GridPoint) -> Self:
        """From a name and some settings, which are checked. None leaves a setting free."""
        named_class = model_class(name.lower())
        return cls(name.lower(), named_class, named_class(**settings).given)

    @property
    def is_baseline(self) -> bool:
        return self.custom is None and self.name in BASELINES

    def build(self, chosen: GridPoint) -> Model:
        """A new model, with the given settings and those that a search chose."""
        if self.custom is not None:
            return CustomPlaceModel(self.custom)
        return self.model_class(**self.settings, **chosen)


def default_models(split: str | None) -> list[str]:
    """The names of all the models that suit a split."""
    if split == "next":
        return ["ranker", *SEQUENTIAL, "popular"]
    return [name for name in model_names() if name not in SEQUENTIAL]


def with_solver(lineup: Lineup[PlaceModelSpec], solver: str) -> Lineup[PlaceModelSpec]:
    """Give this solver to each form of TenMF that does not have one."""
    changed = {}
    for label, model in lineup.models.items():
        if model.custom is None and model.name.startswith("tenmf"):
            checked = model.model_class(solver=solver).given
            changed[label] = replace(model, settings=checked | model.settings)
    if not changed:
        raise InputError(Message("`solver` is for the forms of TenMF, and none is among `models`"))
    return replace(lineup, models={**lineup.models, **changed})


def without_unsuited(lineup: Lineup[PlaceModelSpec], train: Visits) -> Lineup[PlaceModelSpec]:
    """Skip the models that need friends or coordinates, if the check-ins have none."""
    unsuited: dict[str, str] = {}
    for graph, reason in missing_graphs(train).items():
        unsuited |= {name: reason for name in _MODELS_THAT_NEED[graph] if name in lineup.models}
    return replace(lineup, unsuited=unsuited)


def missing_graphs(visits: Visits) -> dict[str, str]:
    """The graphs that these check-ins cannot give, each with the reason."""
    missing = {}
    if not len(visits.friends):
        missing["social"] = "there are no friendships"
    if np.isnan(visits.place_coordinates).all():
        missing["spatial"] = "no place has coordinates"
    return missing
