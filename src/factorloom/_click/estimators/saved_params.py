"""An estimator's parameters in its model, so that a loaded one can be cloned and fitted again."""

import base64
import dataclasses
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from factorloom._fm.data.labels import ordered_classes
from factorloom._fm.data.target import is_id_name
from factorloom._fm.encoding.fields import CategoryField, DateField, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._tables import number_of

_CHOSEN = ("solver", "min_count", "learning_rate", "l2", "l1", "negative_rate")


def remember(model: FittedModel, parameters: Mapping[str, Any], seed: int) -> None:
    """Record the parameters as JSON can hold them. A random generator gives way to the seed that it gave."""
    multi, fields = parameters["multi"], parameters["fields"]
    plain = {
        **parameters,
        "random_state": None if parameters["random_state"] is None else seed,
        "threads": None if parameters["deterministic"] else parameters["threads"],
        "multi": None if multi is None else list(multi.items()),  # Its keys may be positions.
        "fields": None if fields is None else _packed(fields),
    }
    kept = {name: _plain(value) for name, value in plain.items()}
    asked = (model.training.asked or {}) | {"estimator": kept}
    model.training = dataclasses.replace(model.training, asked=asked)


def remembered(model: FittedModel) -> dict[str, Any]:
    """The parameters of the estimator or the command that fitted a model, or else what the model itself shows."""
    if (asked := model.training.asked) is None:
        return _shown_by(model)
    if own := asked.get("estimator"):
        multi, fields = own["multi"], own["fields"]
        return own | {
            "multi": None if multi is None else dict(multi),
            "fields": fields and _unpacked(fields),
        }
    sides = {
        side: getattr(model.target, side) for side in ("label", "weight", "impressions", "group")
    }
    return asked | sides | ({} if model.training.tried is not None else {"model": model.name})


def _shown_by(model: FittedModel) -> dict[str, Any]:
    """For a model with no such record: one that is imported, or saved by the first release."""
    shape, target, training = model.members[0].shape, model.target, model.training
    saved, columns = training.settings, training.columns or ()
    shown = {"model": model.name, "n_factors": shape.factors, "random_state": saved.get("seed", 0)}
    shown |= {name: saved[name] for name in _CHOSEN if name in saved}
    shown |= {"order": shape.order} if model.architecture.has_order else {}
    sides = {side: getattr(target, side) for side in ("label", "weight", "impressions", "group")}
    shown |= {side: column for side, column in sides.items() if column in columns}
    if target.classes and ordered_classes(target.classes, None) != list(target.classes):
        shown["positive"] = target.classes[1]
    if not isinstance(model.encoder, TableEncoder):
        return shown | {"hash_buckets": model.encoder.buckets or None}
    ignored = [column for column, reason in training.left_out.items() if reason == "ignored"]
    return shown | {
        name: value
        for name, value in (_roles_in(model.encoder) | {"ignore": ignored}).items()
        if value
    }


def _roles_in(encoder: TableEncoder) -> dict[str, Any]:
    """The roles that the columns' values might not lead to again."""
    categories = [field for field in encoder.fields if isinstance(field, CategoryField)]
    numbers = [
        field for field in encoder.fields if isinstance(field, NumberField) and field.is_decimal
    ]
    clocks = [field for field in encoder.fields if isinstance(field, DateField)]
    return {
        "hash_buckets": max((field.buckets for field in categories), default=0),
        "multi": {field.column: field.separator for field in categories if field.separator},
        "categorical": [
            field.column
            for field in categories
            if not (field.separator or is_id_name(field.column))
            and None not in map(number_of, field.values)
        ],
        "numeric": [
            field.column
            for field in numbers
            if not (np.r_[field.frequent, 2 * field.edges] % 1).any()
        ],
        "dates": [field.column for field in clocks if field.part == "hour" and not field.compact],
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return (
        list(map(_plain, value))
        if isinstance(value, Iterable) and not isinstance(value, str)
        else value
    )


def _packed(fields: Any) -> str:
    """A matrix may have millions of columns, and the header of a model file is limited."""
    return base64.b64encode(zlib.compress(np.asarray(fields).astype("<u2").tobytes())).decode()


def _unpacked(text: str) -> list[int]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u2").tolist()
