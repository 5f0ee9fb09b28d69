"""Lifting the contents of an older model format to today's, so that loaders know only one format.

To change the format, raise `FORMAT_VERSION` and add a step here for each kind of model affected.
"""

import copy
from typing import Any

import numpy as np

from factorloom._storage.contents import FORMAT_VERSION, Contents, pack_texts

# A key in the metadata of an item model that learned from items with only one user. Removing what
# it learned takes the item job's own code, so the upgrade only leaves this marker.
HAS_PRIVATE_ITEMS = "has_private_items"

PickledContents = tuple[dict[str, Any], dict[str, np.ndarray]]


def upgrade(kind: str, contents: Contents, file_format: int) -> None:
    """Change, in place, the contents of a model of this kind and format to today's format."""
    if file_format < 3 and kind in _TO_FORMAT_3:
        _TO_FORMAT_3[kind](contents)


def to_pickle(contents: Contents) -> PickledContents:
    """Return contents as plain values and arrays, with their format, for `__getstate__`."""
    return contents.meta | {"format": FORMAT_VERSION}, contents.arrays


def from_pickle(kind: str, pickled: PickledContents | dict[str, Any]) -> Contents:
    """Return today's contents from what `to_pickle` gave, in this release or an earlier one."""
    if isinstance(pickled, dict):  # Click estimators once stored the pair by name.
        pickled = pickled["meta"], pickled["arrays"]
    meta, arrays = pickled
    contents = Contents(copy.deepcopy(meta), dict(arrays))
    # Formats 1 and 2 did not record themselves in a pickle.
    upgrade(kind, contents, contents.meta.pop("format", 1))
    return contents


# Each step below takes format 1 or 2, and adds only what is missing.


def _click_to_format_3(contents: Contents) -> None:
    meta = contents.meta
    meta["target"].setdefault("bounds", [])
    if meta["encoder"]["kind"] == "table":
        _table_encoder_to_format_3(meta["encoder"])

    # Release 0.1.0 scaled the rows of an imported linear model, which xLearn never does.
    settings = meta["training"].get("settings", {})
    if settings.get("imported_from") == "xLearn" and not meta["weights0"]["factors"]:
        meta["encoder"]["norm"] = "none"
        settings["normalised"] = False


def _table_encoder_to_format_3(encoder: dict[str, Any]) -> None:
    positions = range(encoder["fields"])
    for position in positions:
        field = encoder[str(position)]
        if field["kind"] == "numbers":
            field.setdefault("binned", True)
    encoder.setdefault("shown", list(positions))
    encoder.setdefault("sums_items", False)
    encoder.setdefault("spellings", {})


def _items_to_format_3(contents: Contents) -> None:
    if "min_users" not in contents.meta:
        contents.meta[HAS_PRIVATE_ITEMS] = True
    data = contents.meta["data"]
    data.setdefault("turned_off", [])
    data["may_have_ignored_ratings"] = data["min_rating"] is None
    data.setdefault("likes_unrated", False)
    data.setdefault("scale_top", None)
    data.setdefault("returns", 0)
    for side in (data["users"], data["items"]):
        side.setdefault("roles", {})
        side.setdefault("columns", [])
    for encoder in (data["users"]["coder"], data["items"]["coder"], data["context"]):
        _table_encoder_to_format_3(encoder)
        encoder.setdefault("vectors", 0)
        encoder.setdefault("words", 0)

    log = contents.part("data").part("log").arrays
    liked_weights = log["weight"][log["weight"] > 0]
    data.setdefault("default_weight", float(np.median(liked_weights)) if len(liked_weights) else 1)
    data.setdefault("event_weights", {})
    data.setdefault("views_only", False)
    data["log"].setdefault("has_calendar", "time" in log and _are_epoch_seconds(log["time"]))


def _are_epoch_seconds(times: np.ndarray) -> bool:
    """Return whether most times lie between 1973 and 2200. Positions are far smaller."""
    is_in_range = (times >= 1e8) & (times < 7.3e9)
    return bool(2 * np.count_nonzero(is_in_range) > np.count_nonzero(~np.isnan(times)))


def _places_to_format_3(contents: Contents) -> None:
    contents.meta.setdefault("min_visitors", 2)
    contents.meta["checkins"].setdefault("columns", [])
    if "later" not in contents.meta:
        contents.add("later", _no_place_updates())


def _no_place_updates() -> Contents:
    """Return the part that holds a place model's updates, for a model that has had none."""
    arrays: dict[str, np.ndarray] = {
        "user": np.zeros(0, np.int32),
        "place": np.zeros(0, np.int32),
        "time": np.zeros(0, np.int64),
        "minute": np.zeros(0, np.int16),
        "weekday": np.zeros(0, np.int16),
        "coordinates": np.zeros((0, 2), np.float64),
        "public": np.zeros(0, np.uint8),
    }
    for name in ("user", "place", "name", "category"):
        arrays[f"{name}_texts"] = pack_texts([])
    return Contents(arrays=arrays)


_TO_FORMAT_3 = {
    "click": _click_to_format_3,
    "items": _items_to_format_3,
    "poi": _places_to_format_3,
}
