"""The place models by name. Each is imported when it is first asked for."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from factorloom._poi.model import Model
from factorloom._storage import Contents
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._poi.recommender import Recommender

DEFAULT_MODEL = "tenmf"


def _homes() -> dict[str, str | type[Model]]:
    homes: dict[str, str | type[Model]] = {"ranker": "ranker:Ranker"} if find_spec(f"{__package__}.ranker") else {}
    homes |= {
        "tenmf": "tenmf:TenMFModel",
        "tenmf-paper": "tenmf:PaperTenMF",
        "tenmf-basic": "tenmf:BasicTenMF",
        "tenmf-social": "tenmf:SocialTenMF",
        "tenmf-spatial": "tenmf:SpatialTenMF",
    }
    if find_spec(f"{__package__}.baselines"):
        for name, home in getattr(import_module(f"{__package__}.baselines"), "MODELS", {}).items():
            homes[name] = f"baselines.{home}" if isinstance(home, str) else home
    return homes


def model_names() -> list[str]:
    return list(_homes())


def model_class(name: str) -> type[Model]:
    homes = _homes()
    if name not in homes:
        raise InputError(f"there is no place model {name!r}; choose from {', '.join(homes)}")
    if not isinstance(home := homes[name], str):
        return home
    module, attribute = home.split(":")
    return getattr(import_module(f"{__package__}.{module}"), attribute)


def recommender_from_contents(contents: Contents) -> "Recommender":
    """The recommender that a model file holds."""
    from factorloom._poi.recommender import Recommender, TenMF

    return (TenMF if contents.meta["model"].startswith("tenmf") else Recommender)._from_contents(contents)
