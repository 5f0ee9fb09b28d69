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

    A model of several samples also gives their `deviation`.
    """
    has_deviation = len(model.members) > 1
    output_columns = ["prediction", "deviation"] if has_deviation else ["prediction"]
    kept = columns_to_keep(source, keep, output_columns)
    is_empty = True
    for batch, outputs in model.predict(source, kept, threads):
        is_empty = False
        columns = [batch.cells.get_column(name) for name in kept]
        columns.append(pl.Series("prediction", outputs.mean(axis=0)))
        if has_deviation:
            columns.append(pl.Series("deviation", model.deviation(outputs)))
        yield pl.DataFrame(columns)
    if is_empty:  # The output still needs a header.
        yield pl.DataFrame(dict.fromkeys(kept + output_columns, np.zeros(0)))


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
