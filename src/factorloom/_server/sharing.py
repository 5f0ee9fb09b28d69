"""Loading a model once for all the workers: the loader checks it and writes a copy, and each worker maps that."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

from factorloom._fm.model import FittedModel
from factorloom._loading import model_in
from factorloom._server.children import answer_order
from factorloom._server.clicks import ServedClicks
from factorloom._server.copies import ModelCopy, map_copy, write_copy
from factorloom._server.items import ServedItems
from factorloom._server.places import ServedPlaces
from factorloom._storage import read_versioned
from factorloom.errors import FactorloomWarning

Served = ServedClicks | ServedItems | ServedPlaces

_BACKGROUND_NICENESS = 5


def run_loader(orders: Any, in_background: bool) -> None:
    """The loader process. It answers each model's name and path with a copy."""
    if in_background and hasattr(os, "nice"):
        os.nice(_BACKGROUND_NICENESS)
    while True:
        answer_order(orders, lambda order: _check_and_copy(*order))


def open_copy(copy: ModelCopy) -> Served:
    """The model in a copy, ready to answer. The copy is closed."""
    with contextlib.closing(copy):
        stored = map_copy(copy)
    if copy.kind == "click":
        parts, details = stored
        return ServedClicks(FittedModel(*parts), copy.version, details)
    return _warmed(copy.kind, model_in(copy.kind, stored, copy.name), copy.version)


def _check_and_copy(name: str, path: Path) -> ModelCopy:
    """Making the model ready here proves that it can answer, and compiles its kernels for the workers."""
    kind, contents, version = read_versioned(path)
    if kind != "click":
        descriptor = write_copy(
            contents
        )  # First, because a model may change the arrays that it is made from.
    model = model_in(kind, contents, path)
    with warnings.catch_warnings(
        action="ignore", category=FactorloomWarning
    ):  # The queries are not the user's.
        served = _warmed(kind, model, version)
    if isinstance(served, ServedClicks):
        parts = (
            model.encoder,
            model.target,
            model.members,
            model.link,
            model.training,
            model.has_optimiser,
        )
        descriptor = write_copy((parts, served.details))
    return ModelCopy(name, kind, version, descriptor)


def _warmed(kind: str, model: Any, version: str) -> Served:
    if kind == "click":
        return ServedClicks(model, version)
    if kind == "items":
        return ServedItems(model, version)
    return ServedPlaces(model, version)
