"""The place models by name. Each is imported when it is first asked for."""

from importlib import import_module

from factorloom._poi.models import baselines
from factorloom._poi.models.base import Model
from factorloom.errors import InputError

_HOMES = {
    "ranker": "ranker:Ranker",
    "tenmf": "tenmf:FullTenMF",
    "tenmf-paper": "tenmf:PaperTenMF",
    "tenmf-basic": "tenmf:BasicTenMF",
    "tenmf-social": "tenmf:SocialTenMF",
    "tenmf-spatial": "tenmf:SpatialTenMF",
    **{name: f"baselines.{home}" for name, home in baselines.MODELS.items()},
}


def model_names() -> list[str]:
    return list(_HOMES)


def model_class(name: str) -> type[Model]:
    if name not in _HOMES:
        raise InputError(f"there is no place model {name!r}; choose from {', '.join(_HOMES)}")
    module, attribute, *per_slot = _HOMES[name].split(":")
    kind = getattr(import_module(f"{__package__}.models.{module}"), attribute)
    return kind.per_slot() if per_slot else kind
