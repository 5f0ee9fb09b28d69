"""Factorisation models on sparse events: click prediction, and recommendation of items and of places.

The public API is the names below, and the modules `errors`, `evaluation`, `tensor`, `spark` and `keras`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from factorloom._runtime import forks as _forks  # noqa: F401 - it must see every fork from now on

if TYPE_CHECKING:
    from factorloom._click.api import import_model, open_data
    from factorloom._click.estimators import (
        AutoClassifier,
        AutoRegressor,
        FFMClassifier,
        FFMRegressor,
        FMClassifier,
        FMRegressor,
    )
    from factorloom._items.recommender import ItemRecommender
    from factorloom._loading import load
    from factorloom._poi.data.checkins import Checkins, read_checkins
    from factorloom._poi.recommender import Recommender, TenMF

__version__ = "0.3.0"

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "Checkins",
    "FFMClassifier",
    "FFMRegressor",
    "FMClassifier",
    "FMRegressor",
    "ItemRecommender",
    "Recommender",
    "TenMF",
    "import_model",
    "load",
    "open_data",
    "read_checkins",
]

# Imported on first use, so that `--help` starts without Numba or scikit-learn.
_HOMES = {
    "AutoClassifier": "_click.estimators",
    "AutoRegressor": "_click.estimators",
    "FFMClassifier": "_click.estimators",
    "FFMRegressor": "_click.estimators",
    "FMClassifier": "_click.estimators",
    "FMRegressor": "_click.estimators",
    "Checkins": "_poi.data.checkins",
    "ItemRecommender": "_items.recommender",
    "Recommender": "_poi.recommender",
    "TenMF": "_poi.recommender",
    "import_model": "_click.api",
    "open_data": "_click.api",
    "load": "_loading",
    "read_checkins": "_poi.data.checkins",
}


def __getattr__(name: str) -> Any:
    if name in ("errors", "evaluation", "tensor", "spark", "keras"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
