"""The item models of a comparison: baselines, Factorloom's recommenders and the user's own."""

from dataclasses import dataclass, field
from typing import Any, Self

from factorloom._items.recommender import ItemRecommender
from factorloom.errors import InputError
from factorloom.evaluation._experiment import check_custom_model
from factorloom.evaluation._items.baselines import BASELINES

# `ease` names the baseline. The recommender's own form of EASE is `ItemRecommender(model="ease")`.
RECOMMENDER_NAMES = ("auto", "fm")
MODEL_NAMES = (*RECOMMENDER_NAMES, *BASELINES)
DEFAULT_MODELS = ("auto", *BASELINES)


@dataclass(frozen=True)
class ItemModelSpec:
    """An item model to fit: a baseline, an `ItemRecommender`, or an object of the user's own."""

    name: str
    is_baseline: bool = False
    params: dict[str, Any] = field(default_factory=dict)  # The arguments of an `ItemRecommender`.
    custom: Any = None

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a name, an `ItemRecommender`, or an object with `fit` and `recommend`."""
        if isinstance(model, str):
            name = model.lower()
            if name not in MODEL_NAMES:
                choices = ", ".join(MODEL_NAMES)
                raise InputError(f"there is no item model {name!r}; choose from {choices}")
            if name in BASELINES:
                return cls(name, is_baseline=True)
            model = ItemRecommender(model=name)
        if isinstance(model, ItemRecommender):
            params = model.get_params()
            name = params["model"]
            return cls(f"own-{name}" if name in BASELINES else name, params=params)
        check_custom_model(model)
        return cls(type(model).__name__, custom=model)
