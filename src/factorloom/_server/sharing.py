"""Loading a model once for all the workers.

The loader process checks the model and writes a copy, and each worker maps that copy into memory.
"""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

from factorloom._fm.model import FittedModel
from factorloom._loading import model_in
from factorloom._server.children import handle_command
from factorloom._server.clicks import ServedClicks
from factorloom._server.copies import ModelCopy, map_copy, write_copy
from factorloom._server.items import ServedItems
from factorloom._server.places import ServedPlaces
from factorloom._storage import read_versioned
from factorloom.errors import FactorloomWarning

Served = ServedClicks | ServedItems | ServedPlaces

_BACKGROUND_NICENESS = 5


def run_loader(commands: Any, in_background: bool) -> None:
    """Run the loader process, which answers each model's name and path with a copy."""
    if in_background and hasattr(os, "nice"):
        os.nice(_BACKGROUND_NICENESS)
    while True:
        handle_command(commands, lambda name_and_path: _check_and_copy(*name_and_path))


def open_copy(copy: ModelCopy) -> Served:
    """Close a copy, and return its model, ready to answer."""
    with contextlib.closing(copy):
        stored = map_copy(copy)
    if copy.kind == "click":
        parts, details = stored
        return ServedClicks(FittedModel(*parts), copy.version, details)
    model = model_in(copy.kind, stored, copy.name)
    return _prepare(copy.kind, model, copy.version)


def _check_and_copy(name: str, path: Path) -> ModelCopy:
    """Return a copy of the model in a file.

    The model is also prepared here. That proves that it can answer, and compiles its kernels for
    the workers.
    """
    kind, contents, version = read_versioned(path)
    if kind != "click":
        # A recommender may change the arrays that it is made from, so they are copied first.
        descriptor = write_copy(contents)
    model = model_in(kind, contents, path)
    # The warm-up queries are not the user's, so their warnings are of no use.
    with warnings.catch_warnings(action="ignore", category=FactorloomWarning):
        served = _prepare(kind, model, version)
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


def _prepare(kind: str, model: Any, version: str) -> Served:
    if kind == "click":
        return ServedClicks(model, version)
    if kind == "items":
        return ServedItems(model, version)
    return ServedPlaces(model, version)
