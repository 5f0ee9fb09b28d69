"""Pickles made by release 0.1.0, which hold private objects under module paths that are gone.

Any class under such a path opens as a bare stand-in. From those comes the model file that 0.1.0 would have saved.
"""

import sys
from collections import namedtuple
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_GONE = (
    *(f"factorloom._poi.{name}." for name in ("checkins", "directory", "model", "slots", "products")),
    *(f"factorloom._poi.{name}." for name in ("baselines", "ranker", "tenmf")),
    "factorloom._click.weights.",
)
_LANES = 8


class _OldPaths(MetaPathFinder, Loader):
    """It comes last, so it never hides a real module."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if f"{name}.".startswith(_GONE) else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _stand_in
        if module.__name__ == "factorloom._click.weights":  # Their `Shape` has left a module that is still there.
            home = import_module("factorloom._click.kernels.active")
            fields = "model features fields factors order"
            vars(home).setdefault("Shape", namedtuple("Shape", fields, module=home.__name__))


def _stand_in(name: str) -> type:
    if name == "Checkins":
        return import_module("factorloom").Checkins
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (), {})


sys.meta_path.append(_OldPaths())


def recommender_state(old: dict[str, Any]) -> dict[str, Any]:
    """The state that `Recommender` pickles today."""
    from factorloom._poi.data.storage import visits_to_contents
    from factorloom._poi.data.visits import Visits
    from factorloom._poi.params import MIN_VISITORS

    model, fitted = old.pop("_model"), None
    params = {"model": old.pop("_name"), "split": old.pop("_split"), "random_state": old.pop("_seed")}
    if old.pop("_directory"):
        run, state = old.pop("_run"), _state(model)
        meta = {"model": params["model"], "split": run.split, "seed": run.seed}
        contents = _contents(meta | {"settings": model.settings, "given": model.given})
        contents.add("checkins", visits_to_contents(Visits.of(vars(model.visits))))
        contents.add("state", state)
        fitted = contents.meta, contents.arrays
    params |= {
        "tune": False,
        "min_visitors": 1 if fitted else MIN_VISITORS,
        "threads": old.pop("_threads"),
        **model.given,
    }
    return old | {"_params": params, "_fitted": fitted}


def _state(model: Any) -> Any:
    state = _contents({})
    for slot, trained in enumerate(getattr(model, "_trained", ())):
        state.add(f"slot_{slot}", trained)
    if hasattr(model, "blend"):
        state.meta |= {"weights": model.blend.weights, "inner_recall": getattr(model, "inner_recall", None)}
        for member in model.blend.members:
            factors = dict(zip(("users", "places", "slots", "weekdays"), member.cp.factors, strict=False))
            state.add(f"slots_{member.slots.count}", _contents({"l2": member.l2}, losses=member.cp.losses, **factors))
    if second := getattr(model, "second", None):
        weights, meta, rank = second.weights, second.weights.shape._asdict(), second.weights.shape.factors
        # A row held the factors, padded to whole vectors, and then the linear weight.
        arrays = {"factors": weights.table[:, :rank], "linear": weights.table[:, -(-rank // _LANES) * _LANES]}
        arrays |= {"bias": weights.bias[:1], "shared": weights.shared[0]}
        stage = _contents({"signals": second.names}, means=second.means, deviations=second.deviations)
        stage.add("weights", _contents(meta | {"cross_scale": weights.cross_scale}, **arrays))
        state.add("second", stage)
        state.meta["validation"] = model.validation
        if model.first.tenmf:
            state.add("tenmf", _state(model.first.tenmf))
    return state


def _contents(meta: dict[str, Any], **arrays: Any) -> Any:
    import numpy as np

    from factorloom._storage import Contents

    return Contents(meta, {name: np.ascontiguousarray(values) for name, values in arrays.items()})
