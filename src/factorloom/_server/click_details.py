"""What the page shows of a click model: its strongest crosses, and a form for trying rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._click.explain import strongest_crosses
from factorloom._fm.encoding.fields import (
    FIRST,
    CategoryField,
    EmbeddingField,
    Field,
    NumberField,
    VectorField,
)
from factorloom._fm.encoding.fields.calendar_parts import date_label
from factorloom._fm.encoding.fields.dates import ELAPSED, DateField
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_link, get_loss
from factorloom._fm.losses.links import LOGIT
from factorloom._fm.model import FittedModel
from factorloom.errors import InputError

_CROSSES_SHOWN = 15
_CATEGORIES_SHOWN = 200
_NUMBERS_SHOWN = 12
_SCORE_UNITS = {
    "logit": "log odds",
    "probit": "probits",
    "log": "logarithms",
    "softmax": "log odds",
}
_EXAMPLE_DAY = "2024-05-23"  # For a model that knows only the weekday and the hour.
_EXAMPLE_HOURS = (3, 7, 11, 15, 23)
_PERIODS_SHOWN = 5


class _FormInput(NamedTuple):
    """One column in the page's form."""

    role: str
    values: list[Any]  # to choose from
    typical: Any  # the value in the example row
    n_values: int | None = None  # that the model knows, if these are only the commonest
    separator: str | None = None  # between the values of a cell that has several


_OFFSET_INPUT = _FormInput("offset", [-1, 0, 1], 0)
_EXPOSURE_INPUT = _FormInput("exposure", [0.25, 0.5, 1, 2], 1)


def click_details(model: FittedModel) -> dict[str, Any]:
    """Return the JSON that `GET /models/NAME` adds to a click model's summary."""
    inputs = _form_inputs(model)
    example = {column: form.typical for column, form in inputs.items()}
    has_mean = model.training.rows and not model.target.is_multiclass
    return {
        "crosses": _crosses(model),
        "example": {"rows": [example]},
        "inputs": [{"column": column, **form._asdict()} for column, form in inputs.items()],
        "mean_label": model.profile.mean_label if has_mean else None,
        "accuracy": _accuracy(model),
        "hashed": _hashed_columns(model),
        "score_unit": _SCORE_UNITS.get(model.link, model.target.label),
    }


def score_ends(model: FittedModel, explained: Mapping[str, Any]) -> dict[str, float | None]:
    """Return where a row's terms lead from and to: the base rate and the prediction, as scores.

    Of many classes, these are the log odds of the row's class against all the others.
    """
    target = model.target
    link = LOGIT if target.is_multiclass else get_link(model.link)
    has_offset = model.encoder.offset is not None  # The mean is then over rows unlike this one.
    base = None
    if target.is_multiclass and target.shares:
        base = target.shares[list(target.classes).index(explained["class"])]
    elif model.training.rows and not (target.is_multiclass or target.group or has_offset):
        base = model.profile.mean_label
    return {
        "base": base,
        "base_score": None if base is None else link.score_of(base),
        "prediction_score": link.score_of(explained["prediction"]),
    }


def _accuracy(model: FittedModel) -> dict[str, Any] | None:
    """Return the loss on the latest rows that the model had not learned, beside a constant's."""
    target = model.target
    record = model.training
    batch = record.last_batch
    if batch:
        mean = batch.batch_mean_label
        loss, rows = batch.batch_loss, f"the {batch.batch_rows:,.0f} rows of its latest update"
    elif record.validation:
        mean = target.mean
        loss, rows = record.validation.value, "its validation rows"
    else:
        return None
    is_usual = record.habits.usual_loss == loss if batch else not record.habits.recent_volumes
    constant_loss = record.habits.constant_loss if is_usual else None
    knows_calibration = batch and is_usual and not target.is_standardised
    calibration = record.habits.usual_calibration if knows_calibration and mean else None
    return {
        "measure": get_loss(target.loss).measure.replace("_", " "),
        "rows": rows,
        "loss": loss,
        "constant_loss": constant_loss,
        "calibration": calibration and 1 / calibration,
    }


def _hashed_columns(model: FittedModel) -> list[str]:
    """The model cannot tell whether it has seen a value of these."""
    encoder = model.encoder
    if not isinstance(encoder, TableEncoder):
        return ["features"] if encoder.buckets else []
    return [field.column for field in encoder.fields if getattr(field, "buckets", 0)]


def _crosses(model: FittedModel) -> list[dict[str, Any]]:
    try:
        crosses = strongest_crosses(model, _CROSSES_SHOWN)
    except InputError:  # A linear model has none.
        return []
    if model.target.is_multiclass:
        crosses = crosses.with_columns(cross=pl.format("{}, for {}", "cross", "class"))
    return crosses.select("cross", "contribution").to_dicts()


def _form_inputs(model: FittedModel) -> dict[str, _FormInput]:
    encoder = model.encoder
    if not isinstance(encoder, TableEncoder):
        return {"features": _FormInput("sparse", [], _example_tokens(encoder))}
    weights = model.members[0]
    # Some models keep no counts. The size of each weight then stands in for its count.
    counts = weights.counts if weights.counts.any() else np.abs(weights.linear)
    counts_by_field = np.split(counts, encoder.field_starts[1:-1])
    is_exposure = encoder.offset and encoder.offset.is_exposure
    # Only the column of an offset or an exposure has no field.
    inputs = dict.fromkeys(encoder.columns, _EXPOSURE_INPUT if is_exposure else _OFFSET_INPUT)
    # A column that has categories as well as words offers its categories.
    fields = sorted(encoder.column_fields.items(), key=lambda pair: pair[1].role != "text")
    for number, field in fields:
        if isinstance(field, DateField):
            parts = [other for _, other in fields if other.column == field.column]
            inputs[field.column] = _date_input(parts)
        else:
            inputs[field.column] = _field_input(field, counts_by_field[number][FIRST:])
    return inputs


def _example_tokens(encoder: SparseEncoder) -> str:
    """Return a row of libffm or libsvm text that has the first feature of each field."""
    fields, first_features = np.unique(encoder.id_fields, return_index=True)
    tokens = []
    for field, feature_id in zip(fields, encoder.ids[first_features], strict=True):
        prefix = f"{encoder.field_ids[field]}:" if encoder.field_ids.size else ""
        tokens.append(f"{prefix}{feature_id}:1")
    return " ".join(tokens)


def _field_input(field: Field, counts: np.ndarray) -> _FormInput:
    """`counts` says how often each of the field's values or bins occurred in training."""
    if isinstance(field, CategoryField):
        commonest = np.argsort(-counts[: len(field.values)], kind="stable")[:_CATEGORIES_SHOWN]
        values = [field.values[position] for position in commonest.tolist()]
        separator = None if field.role == "text" else field.separator
        return _FormInput(
            field.role, values, values[0] if values else "any", len(field.values), separator
        )
    if isinstance(field, VectorField | EmbeddingField):
        return _FormInput(field.role, [], "|".join(["0"] * field.length))
    assert isinstance(field, NumberField)
    return _number_input(field, counts)


def _date_input(fields: list[Field]) -> _FormInput:
    """Offer the last week of training, and then other hours or periods, if the model has them."""
    parts = {field.part: field for field in fields if isinstance(field, DateField)}
    ends = [date_label(day) for day in parts[ELAPSED].period_ends[1:]] if ELAPSED in parts else []
    last_day = ends[-1] if ends else _EXAMPLE_DAY
    days = [str(np.datetime64(last_day) - before) for before in range(7)]
    days += ends[:: -(-len(ends) // _PERIODS_SHOWN) or 1]
    if "hour" not in parts:
        return _FormInput("date", sorted(set(days)), last_day)
    times = {f"{day} 19:30" for day in days}
    times |= {f"{last_day} {hour:02}:30" for hour in _EXAMPLE_HOURS}
    return _FormInput("date", sorted(times), f"{last_day} 19:30")


def _rounded_apart(edges: np.ndarray) -> list[float]:
    """Round to three digits, or to as many more as show a hundredth of the numbers' range."""
    digits = 3
    if len(edges) > 1 and np.ptp(edges):
        digits += max(0, int(np.log10(np.abs(edges).max() / np.ptp(edges)) + 0.5))
    return [float(f"{edge:.{digits}g}") for edge in edges]


def _number_input(field: NumberField, counts: np.ndarray) -> _FormInput:
    """Offer numbers from across the training range. The typical one is near the median."""
    numbers = np.concatenate([_rounded_apart(np.asarray(field.edges)), field.frequent])
    counts = np.delete(counts, len(field.edges))  # The last bin has no upper edge to stand for it.
    order = np.argsort(numbers)
    numbers = numbers[order] if numbers.size else np.zeros(1)
    counts = counts[order] + 1e-9
    if not field.is_decimal:
        numbers = numbers.round()

    median = numbers[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    evenly_spaced = numbers[np.linspace(0, len(numbers) - 1, _NUMBERS_SHOWN).astype(int)]
    offered = np.unique(np.append(evenly_spaced, median))
    convert = float if field.is_decimal else int
    return _FormInput(field.role, [convert(number) for number in offered], convert(median))
