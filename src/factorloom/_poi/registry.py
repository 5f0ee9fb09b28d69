"""The place models by name. Each is imported when it is first asked for."""

from importlib import import_module

from factorloom._poi.models import baselines
from factorloom._poi.models.base import Model
from factorloom.errors import InputError

# Each path is "module:class", within the `models` package.
_PATHS = {
    "ranker": "ranker:Ranker",
    "tenmf": "tenmf:FullTenMF",
    "tenmf-paper": "tenmf:PaperTenMF",
    "tenmf-basic": "tenmf:BasicTenMF",
    "tenmf-social": "tenmf:SocialTenMF",
    "tenmf-spatial": "tenmf:SpatialTenMF",
    **{name: f"baselines.{path}" for name, path in baselines.MODELS.items()},
}


def model_names() -> list[str]:
    return list(_PATHS)


def model_class(name: str) -> type[Model]:
    if name not in _PATHS:
        raise InputError(f"there is no place model {name!r}; choose from {', '.join(_PATHS)}")
    module_name, class_name = _PATHS[name].split(":")
    found = getattr(import_module(f"{__package__}.models.{module_name}"), class_name)
    return found.per_slot() if name.endswith(baselines.PER_SLOT_SUFFIX) else found
