"""Saving an estimator's parameters in its model, so that it can be cloned after loading."""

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

_SETTINGS_THAT_ARE_PARAMETERS = (
    "solver",
    "min_count",
    "learning_rate",
    "l2",
    "l1",
    "negative_rate",
)
_TARGET_ROLES = ("label", "weight", "impressions", "group")


def record_parameters(model: FittedModel, parameters: Mapping[str, Any], seed: int) -> None:
    """Add the parameters to the model's training record, in a form that JSON can hold."""
    saved = dict(parameters)
    if saved["random_state"] is not None:  # A generator is replaced by the seed that it gave.
        saved["random_state"] = seed
    if saved["deterministic"]:  # The file must not depend on the number of threads.
        saved["threads"] = None
    if saved["multi"] is not None:  # Its keys may be positions, which JSON would turn into text.
        saved["multi"] = list(saved["multi"].items())
    if saved["fields"] is not None:
        saved["fields"] = _compress(saved["fields"])
    saved = {name: _to_json(value) for name, value in saved.items()}
    asked = (model.training.asked or {}) | {"estimator": saved}
    model.training = dataclasses.replace(model.training, asked=asked)


def recorded_parameters(model: FittedModel) -> dict[str, Any]:
    """Return the parameters of the estimator or the command that fitted a model."""
    asked = model.training.asked
    if asked is None:
        return _inferred_parameters(model)
    if asked.get("estimator"):
        parameters = dict(asked["estimator"])
        if parameters["multi"] is not None:
            parameters["multi"] = dict(parameters["multi"])
        if parameters["fields"]:
            parameters["fields"] = _decompress(parameters["fields"])
        return parameters
    parameters = asked | {role: getattr(model.target, role) for role in _TARGET_ROLES}
    if model.training.tried is None:
        parameters["model"] = model.name
    return parameters


def _inferred_parameters(model: FittedModel) -> dict[str, Any]:
    """Work out the parameters of a model that was imported, or saved by the first release."""
    shape = model.members[0].shape
    target = model.target
    record = model.training
    settings: Mapping[str, Any] = record.settings
    parameters = {
        name: settings[name] for name in _SETTINGS_THAT_ARE_PARAMETERS if name in settings
    }
    parameters["model"] = model.name
    parameters["n_factors"] = shape.factors
    parameters["random_state"] = settings.get("seed", 0)
    if model.architecture.has_order:
        parameters["order"] = shape.order
    for role in _TARGET_ROLES:
        if getattr(target, role) in (record.columns or ()):
            parameters[role] = getattr(target, role)
    if target.classes and ordered_classes(target.classes, None) != list(target.classes):
        parameters["positive"] = target.classes[1]

    if not isinstance(model.encoder, TableEncoder):
        return parameters | {"hash_buckets": model.encoder.buckets or None}
    roles = _inferred_roles(model.encoder)
    roles["ignore"] = [column for column, reason in record.left_out.items() if reason == "ignored"]
    return parameters | {name: value for name, value in roles.items() if value}


def _inferred_roles(encoder: TableEncoder) -> dict[str, Any]:
    """Return the roles that a new fit might not guess from the columns' values."""
    categories = [field for field in encoder.fields if isinstance(field, CategoryField)]
    numbers = [field for field in encoder.fields if isinstance(field, NumberField)]
    dates = [field for field in encoder.fields if isinstance(field, DateField)]
    return {
        "hash_buckets": max((field.buckets for field in categories), default=0),
        "multi": {field.column: field.separator for field in categories if field.separator},
        "categorical": [field.column for field in categories if _looks_numeric(field)],
        "numeric": [field.column for field in numbers if field.is_decimal and _has_integers(field)],
        "dates": [field.column for field in dates if field.part == "hour" and not field.compact],
    }


def _looks_numeric(field: CategoryField) -> bool:
    if field.separator or is_id_name(field.column):
        return False
    return all(number_of(value) is not None for value in field.values)


def _has_integers(field: NumberField) -> bool:
    """The edges between bins of integers are whole numbers or halves."""
    return not (field.frequent % 1).any() and not (2 * field.edges % 1).any()


def _to_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_to_json(item) for item in value]
    return value


def _compress(fields: Any) -> str:
    """A matrix may have millions of columns, and the header of a model file has a size limit."""
    data = np.asarray(fields).astype("<u2").tobytes()
    return base64.b64encode(zlib.compress(data)).decode()


def _decompress(text: str) -> list[int]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u2").tolist()
