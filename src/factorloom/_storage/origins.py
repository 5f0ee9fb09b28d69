"""Saving a loaded model without undoing what another writer has saved since."""

import weakref
from dataclasses import dataclass
from pathlib import Path

from factorloom._runtime.files import OWNER_ONLY, PathLike, locked, mode_of
from factorloom._storage.contents import Contents
from factorloom._storage.model_file import version_of, write_model
from factorloom.errors import ConflictError

_KINDS_WITH_EVENTS = ("items", "poi")


@dataclass
class _Origin:
    """The file that a model was loaded from, as that model last saw it."""

    path: Path
    version: str
    mode: int


# Kept outside the models, so that a pickle or a copy carries no path.
_origins: weakref.WeakKeyDictionary[object, _Origin] = weakref.WeakKeyDictionary()


def record_origin(model: object, path: PathLike, version: str) -> None:
    """Note that `model` was loaded from this version of a file."""
    _origins[model] = _Origin(Path(path).resolve(), version, mode_of(path))


def forget_origin(model: object) -> None:
    """For a fresh fit, which owes nothing to the file that the model was loaded from."""
    _origins.pop(model, None)


def save_model(model: object, path: PathLike, kind: str, contents: Contents) -> None:
    """Write the `contents` of `model`, unless that would replace a change that `model` has not seen.

    A new file takes the mode of the one that the model was loaded from. Failing that, a model that holds people's
    events can be read by its owner alone.
    """
    origin = _origins.get(model)
    if origin is None:
        write_model(path, kind, contents, OWNER_ONLY if kind in _KINDS_WITH_EVENTS else None)
    elif origin.path != Path(path).resolve():
        write_model(path, kind, contents, origin.mode)
    else:
        with locked(path):
            if origin.path.exists() and version_of(path) != origin.version:
                raise ConflictError(
                    f"{path} has changed since this model was loaded from it, and saving would undo that change; "
                    "load it again and repeat yours, or save under another name"
                )
            origin.version = write_model(path, kind, contents, origin.mode)
