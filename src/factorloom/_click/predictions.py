"""A model's predictions as tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from factorloom._fm.data.sources import Source
from factorloom._fm.model import FittedModel
from factorloom.errors import InputError


def prediction_frames(
    model: FittedModel, source: Source, keep: Sequence[str] = (), threads: int | None = None
) -> Iterator[pl.DataFrame]:
    """Yield the columns in `keep` and `prediction`, batch by batch.

    With many classes, that is the likeliest, and each has a `probability_CLASS`. Otherwise a model
    of several samples also gives their `deviation`.
    """
    no_outputs = np.zeros((len(model.samples), 0, model.target.n_heads))
    empty = _output_columns(model, no_outputs if model.target.is_multiclass else no_outputs[..., 0])
    kept = columns_to_keep(source, keep, [column.name for column in empty])
    is_empty = True
    for batch, outputs in model.predict(source, kept, threads):
        is_empty = False
        kept_columns = [batch.cells.get_column(name) for name in kept]
        yield pl.DataFrame(kept_columns + _output_columns(model, outputs))
    if is_empty:  # The output still needs a header.
        yield pl.DataFrame([pl.Series(name, np.zeros(0)) for name in kept] + empty)


def _output_columns(model: FittedModel, outputs: np.ndarray) -> list[pl.Series]:
    predictions = outputs.mean(axis=0)
    classes = model.target.classes
    if model.target.is_multiclass:
        likeliest = pl.Series("prediction", classes).gather(predictions.argmax(axis=1))
        names = [f"probability_{label}" for label in classes]
        return [likeliest, *map(pl.Series, names, predictions.T)]
    if len(outputs) == 1:
        return [pl.Series("prediction", predictions)]
    return [pl.Series("prediction", predictions), pl.Series("deviation", model.deviation(outputs))]


def columns_to_keep(
    source: Source, keep: Sequence[str], output_columns: Sequence[str]
) -> list[str]:
    """Find the columns to copy to the output. None may have the name of an output column."""
    kept = list(dict.fromkeys(source.require(name) for name in keep))
    for name in kept:
        if name in output_columns:
            raise InputError(
                f"cannot keep the column {name!r}: the output has its own of that name"
            )
    return kept
