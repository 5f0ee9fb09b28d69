"""What an estimator keeps from one `partial_fit` call to the next."""

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from factorloom._click.online.stream import MAX_SMALL_BATCH, Stream
from factorloom._fm.params import ClickColumns
from factorloom._tables import Table
from factorloom._tables.typed import MemoryTable


class BatchLayout(NamedTuple):
    """The columns of a batch, including those that were passed apart from `X`."""

    columns: list[str]
    label_name: Any  # of `y`, if it is a series
    has_labels: bool
    has_weights: bool
    has_groups: bool


@dataclass
class Session:
    """A run of `partial_fit` calls in which the parameters and the columns stay the same.

    The setup is done once for the run, and a model is made only when one is needed.
    """

    stream: Stream
    columns: ClickColumns
    parameters: dict[str, Any]
    layout: BatchLayout

    def accepts(self, parameters: dict[str, Any], layout: BatchLayout) -> bool:
        # Parameters are compared by identity, which is quick, and works for arrays too.
        is_unchanged = all(map(operator.is_, parameters.values(), self.parameters.values()))
        return is_unchanged and layout == self.layout


def as_small_frame(X: pl.DataFrame | Table, extra: dict[str, pl.Series]) -> pl.DataFrame | None:
    """Join `X` and the `extra` columns, if that can be done without the checks of a `Source`."""
    if isinstance(X, pl.DataFrame):
        frame = X
    elif isinstance(X, MemoryTable) and X.height <= MAX_SMALL_BATCH:
        frame = X.read().cells
    else:
        return None
    names = frame.columns
    if not all(name and name == name.strip() for name in names):  # A table would rename these.
        return None
    if not extra:
        return frame
    if any(len(column) != frame.height or name in names for name, column in extra.items()):
        return None
    return frame.hstack([column.alias(name) for name, column in extra.items()])
