"""Predictions as tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from factorloom._fm.data.sources import Source
from factorloom._fm.model import FittedModel
from factorloom.errors import InputError


def prediction_frames(
    model: FittedModel, source: Source, keep: Sequence[str] = (), threads: int | None = None
) -> Iterator[pl.DataFrame]:
    """The kept columns and `prediction`, batch by batch. A model of several samples adds their `deviation`."""
    kept = list(dict.fromkeys(map(source.require, keep)))
    added = ["prediction", "deviation"][: min(2, len(model.members))]
    if clashes := set(kept) & set(added):
        raise InputError(
            f"cannot keep the column {clashes.pop()!r}: the output has its own of that name"
        )
    empty = True
    for batch, outputs in model.predict(source, kept, threads):
        empty, columns = False, (outputs.mean(axis=0), model.deviation(outputs))
        yield pl.DataFrame([*map(batch.cells.get_column, kept), *map(pl.Series, added, columns)])
    if empty:
        yield pl.DataFrame(dict.fromkeys([*kept, *added], np.zeros(0)))
