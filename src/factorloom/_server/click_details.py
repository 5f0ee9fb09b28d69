"""What the page shows of a click model: its strongest crosses, and a form for trying rows."""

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
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_encoder import TableEncoder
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
# The evening of each day of one week, and then other hours of its first day.
_EXAMPLE_TIMES = [f"2024-05-{day} 19:30" for day in range(17, 24)]
_EXAMPLE_TIMES += [f"2024-05-17 {hour:02}:30" for hour in (3, 7, 11, 15, 23)]


class _FormInput(NamedTuple):
    """One column in the page's form."""

    role: str
    values: list[Any]  # to choose from
    typical: Any  # the value in the example row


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
        "inputs": [
            {"column": column, "role": form.role, "values": form.values}
            for column, form in inputs.items()
        ],
        "mean_label": model.profile.mean_label if has_mean else None,
        "score_unit": _SCORE_UNITS.get(model.link, model.target.label),
    }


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
        return _FormInput(field.role, values, values[0] if values else "any")
    if isinstance(field, VectorField | EmbeddingField):
        return _FormInput(field.role, [], "|".join(["0"] * field.length))
    if isinstance(field, NumberField):
        return _number_input(field, counts)
    return _FormInput(field.role, _EXAMPLE_TIMES, _EXAMPLE_TIMES[0])


def _number_input(field: NumberField, counts: np.ndarray) -> _FormInput:
    """Offer numbers from across the training range. The typical one is near the median."""
    rounded_edges = [float(f"{edge:.3g}") for edge in field.edges]
    numbers = np.concatenate([rounded_edges, field.frequent])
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
