"""What an estimator keeps between calls of `partial_fit`."""

import dataclasses
import operator
from typing import Any

import polars as pl

from factorloom._click.online.stream import SMALL_BATCH, Stream
from factorloom._fm.model import FittedModel
from factorloom._fm.params import ClickColumns
from factorloom._tables import Table
from factorloom._tables.typed import MemoryTable


@dataclasses.dataclass
class Continuation:
    """What carries over from one `partial_fit` to the next, while the parameters and the columns stay the same."""

    stream: Stream
    roles: ClickColumns
    parameters: dict[str, Any]
    layout: tuple[Any, ...]
    latest: FittedModel | None = None  # that was made from the stream

    def follows(
        self, model: FittedModel | None, parameters: dict[str, Any], layout: tuple[Any, ...]
    ) -> bool:
        same = all(map(operator.is_, parameters.values(), self.parameters.values()))
        return same and layout == self.layout and model in (None, self.latest)


def small_frame(X: Any, table: Table | None, beside: dict[str, pl.Series]) -> pl.DataFrame | None:
    """A small table in memory, with the columns that were passed beside it."""
    if table is not None and not (isinstance(table, MemoryTable) and table.height <= SMALL_BATCH):
        return None
    cells = X if table is None else table.read().cells
    if not all(
        name and name == name.strip() for name in cells.columns
    ):  # A table would rename these.
        return None
    if any(len(column) != cells.height or name in cells.columns for name, column in beside.items()):
        return None
    return (
        cells.hstack([column.alias(name) for name, column in beside.items()]) if beside else cells
    )
