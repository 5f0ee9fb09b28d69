"""Naming features and crosses by the user's own columns and values."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import has_fields
from factorloom._fm.model import FittedModel
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

TIMES = " × "


def feature_names(model: FittedModel, features: np.ndarray) -> pl.Series:
    """Return each feature as `field=value`, or as its id alone if the model has no fields."""
    values = model.encoder.labels_of(features)
    if not has_fields(model):
        return values
    return field_names(model, features) + "=" + values


def field_names(model: FittedModel, features: np.ndarray) -> pl.Series:
    """Return the name of each feature's field."""
    return pl.Series(model.encoder.field_names).gather(model.encoder.feature_fields()[features])


def cross_names(model: FittedModel, left: np.ndarray, right: np.ndarray) -> pl.Series:
    return feature_names(model, left) + TIMES + feature_names(model, right)


def field_positions(model: FittedModel) -> np.ndarray:
    """Return the position of each field in the order of the user's columns."""
    return np.argsort(model.encoder.column_order)


def order_pairs(
    left: np.ndarray, right: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Swap the pairs whose left side has the later position."""
    is_reversed = positions[left] > positions[right]
    return np.where(is_reversed, right, left), np.where(is_reversed, left, right)


def for_each_class(
    model: FittedModel, describe: Callable[[FittedModel], Iterable[pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    """Yield the tables of each of many classes' weights, with the class as their first column."""
    for number, label in enumerate(model.target.classes):
        for frame in describe(model.for_class(number)):
            yield frame.select(pl.lit(label).alias("class"), pl.all())


def require_feature_fields(model: FittedModel) -> None:
    """Refuse an imported FFM that was given no data to show its features' fields."""
    if model.encoder.n_fields > 1 and not model.encoder.feature_fields().any():
        raise InputError(
            Message(
                "this model does not know which field each feature is in; "
                "import it again with `data`"
            )
        )
