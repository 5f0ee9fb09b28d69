"""Saving a model without undoing what another writer has saved since."""

import weakref
from dataclasses import dataclass, field
from pathlib import Path

from factorloom._runtime.files import OWNER_ONLY, PathLike, locked, mode_of
from factorloom._storage.contents import Contents
from factorloom._storage.model_file import version_of, write_model
from factorloom.errors import ConflictError

_KINDS_WITH_EVENTS = ("items", "poi")


@dataclass
class _Origin:
    """What a model in memory knows about the files that it has read or written."""

    # The permissions of the file that it was loaded from.
    mode: int | None = None
    # The version of each file, as the model last saw it.
    versions: dict[Path, str] = field(default_factory=dict)


# This is kept outside the models, so that a pickle or a copy of one carries no path.
_origins: weakref.WeakKeyDictionary[object, _Origin] = weakref.WeakKeyDictionary()


def record_origin(model: object, path: PathLike, version: str) -> None:
    """Note that `model` was loaded from this version of a file."""
    _origins[model] = _Origin(mode_of(path), {Path(path).resolve(): version})


def forget_origin(model: object) -> None:
    """Forget the files that `model` has read or written. A fresh fit may replace any of them."""
    _origins.pop(model, None)


def save_model(model: object, path: PathLike, kind: str, contents: Contents) -> None:
    """Write the `contents` of `model`, unless that would replace a change that it has not seen.

    A new file takes the mode of the one that the model was loaded from. Failing that, a model that
    holds people's events can be read by its owner alone.
    """
    origin = _origins.setdefault(model, _Origin())
    mode = origin.mode
    if mode is None and kind in _KINDS_WITH_EVENTS:
        mode = OWNER_ONLY
    target = Path(path).resolve()
    with locked(path):
        is_known = target in origin.versions and target.is_file()
        if is_known and version_of(target) != origin.versions[target]:
            raise ConflictError(
                f"{path} has changed since this model read or wrote it, and saving would undo that "
                "change; load it again and repeat yours, or save under another name"
            )
        origin.versions[target] = write_model(path, kind, contents, mode)
