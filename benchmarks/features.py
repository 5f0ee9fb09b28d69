"""Tables as one-hot features, for peers that cannot read a table themselves."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import polars as pl

BINS = 16


class Features:
    """A numbering of a training table's values: quantile bins for numbers, and an index for each category.

    In each field, one index stands for an empty cell, and one for all rare and unseen values.
    """

    def __init__(
        self,
        train: pl.DataFrame,
        *,
        numeric: Collection[str],
        min_count: int = 1,
        separators: Mapping[str, str] | None = None,
    ) -> None:
        self._separators = separators or {}
        self._edges = {name: _edges(train[name].drop_nulls().to_numpy()) for name in numeric}
        self._known = {
            name: _frequent(self._items(train[name]), min_count)
            for name in train.columns
            if name not in numeric
        }
        self.names = train.columns
        sizes = [
            2 + (len(self._edges[name]) + 1 if name in numeric else len(self._known[name]))
            for name in self.names
        ]
        self.starts = dict(zip(self.names, np.cumsum([0, *sizes]).tolist(), strict=False))
        self.fields = np.repeat(np.arange(len(sizes)), sizes)

    def indices(self, table: pl.DataFrame) -> pl.DataFrame:
        """Each cell's feature index, or a list of them for a multi-valued cell."""
        return pl.DataFrame([self._column(table[name]) for name in self.names])

    def write_text(
        self, table: pl.DataFrame, labels: pl.Series, path: Path, *, fields: bool
    ) -> None:
        """Write libffm text, or libsvm text without `fields`. The m values of a multi-valued cell weigh 1/m each."""
        tokens = []
        for field, name in enumerate(self.names):
            layout = f"{field}:{{}}:{{}}" if fields else "{}:{}"
            if name in self._separators:
                each = pl.format(layout, pl.element(), (1 / pl.element().len()).round(6))
                tokens.append(pl.col(name).list.eval(each).list.join(" "))
            else:
                tokens.append(pl.format(layout, name, pl.lit(1)).alias(name))
        lines = self.indices(table).lazy().select(pl.lit(labels), *tokens).collect()
        lines.write_csv(path, separator=" ", include_header=False, quote_style="never")

    def _items(self, column: pl.Series) -> pl.Series:
        text = column.cast(pl.String)
        return (
            text.str.split(self._separators[column.name]).explode()
            if column.name in self._separators
            else text
        )

    def _column(self, column: pl.Series) -> pl.Series:
        name, empty = column.name, self.starts[column.name]
        if name in self._edges:
            bins = empty + 2 + np.searchsorted(self._edges[name], column.to_numpy())
            return pl.Series(name, np.where(column.is_null().to_numpy(), empty, bins))
        known = self._known[name]
        numbers = pl.Series(empty + 2 + np.arange(len(known)))

        def number(text: pl.Expr) -> pl.Expr:
            return (
                pl.when(text.is_null())
                .then(empty)
                .otherwise(text.replace_strict(known, numbers, default=empty + 1))
            )

        text = pl.col(name).cast(pl.String)
        if name in self._separators:
            numbered = (
                text.fill_null("").str.split(self._separators[name]).list.eval(number(pl.element()))
            )
        else:
            numbered = number(text)
        return column.to_frame().select(numbered.alias(name)).to_series()


def _frequent(values: pl.Series, min_count: int) -> pl.Series:
    distinct = values.unique(maintain_order=True)
    return distinct.filter(values.unique_counts() >= min_count).drop_nulls()


def _edges(numbers: np.ndarray) -> np.ndarray:
    """The bins' upper ends. A value that fills most rows would swallow most bins, so it is set apart."""
    middle = np.median(numbers)
    others = numbers[numbers != middle]
    if 0 < len(others) < len(numbers) / 2:
        return np.union1d(
            np.quantile(others, np.arange(1, BINS - 2) / (BINS - 2)),
            [np.nextafter(middle, -np.inf), middle],
        )
    return np.unique(np.quantile(numbers, np.arange(1, BINS) / BINS))
