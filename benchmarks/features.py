"""Tables as one-hot features, for peers that cannot read a table themselves."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import polars as pl

BINS = 16
# Each field's indices begin with one for an empty cell, and one for all rare and unseen values.
_EMPTY, _RARE, _FIRST_VALUE = range(3)


class Features:
    """An index for each category of a training table, and for each quantile bin of its numbers."""

    def __init__(
        self,
        train: pl.DataFrame,
        *,
        numeric: Collection[str],
        min_count: int = 1,
        separators: Mapping[str, str] | None = None,
    ) -> None:
        self.names = train.columns
        self._separators = separators or {}
        self._edges: dict[str, np.ndarray] = {}
        self._categories: dict[str, pl.Series] = {}
        self.starts: dict[str, int] = {}  # each field's first index
        sizes: list[int] = []
        for name in self.names:
            if name in numeric:
                self._edges[name] = _bin_edges(train[name].drop_nulls().to_numpy())
                n_values = len(self._edges[name]) + 1
            else:
                self._categories[name] = _frequent(self._items(train[name]), min_count)
                n_values = len(self._categories[name])
            self.starts[name] = sum(sizes)
            sizes.append(_FIRST_VALUE + n_values)
        self.fields = np.repeat(np.arange(len(sizes)), sizes)  # each index's field

    def indices(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return each cell's feature index, or a list of them for a multi-valued cell."""
        return pl.DataFrame([self._encode(table[name]) for name in self.names])

    def write_text(
        self, table: pl.DataFrame, labels: pl.Series, path: Path, *, fields: bool
    ) -> None:
        """Write libffm text, or without `fields` libsvm text. A cell's m values weigh 1/m each."""
        tokens = []
        for field, name in enumerate(self.names):
            layout = f"{field}:{{}}:{{}}" if fields else "{}:{}"
            if name in self._separators:
                token = pl.format(layout, pl.element(), (1 / pl.element().len()).round(6))
                tokens.append(pl.col(name).list.eval(token).list.join(" "))
            else:
                tokens.append(pl.format(layout, name, pl.lit(1)).alias(name))
        lines = self.indices(table).lazy().select(pl.lit(labels), *tokens).collect()
        lines.write_csv(path, separator=" ", include_header=False, quote_style="never")

    def _items(self, column: pl.Series) -> pl.Series:
        text = column.cast(pl.String)
        if column.name in self._separators:
            return text.str.split(self._separators[column.name]).explode()
        return text

    def _encode(self, column: pl.Series) -> pl.Series:
        name = column.name
        start = self.starts[name]
        if name in self._edges:
            bins = _FIRST_VALUE + np.searchsorted(self._edges[name], column.to_numpy())
            return pl.Series(name, start + np.where(column.is_null().to_numpy(), _EMPTY, bins))
        categories = self._categories[name]
        indices = pl.Series(start + _FIRST_VALUE + np.arange(len(categories)))

        def index_of(text: pl.Expr) -> pl.Expr:
            index = text.replace_strict(categories, indices, default=start + _RARE)
            return pl.when(text.is_null()).then(start + _EMPTY).otherwise(index)

        text = pl.col(name).cast(pl.String)
        if name in self._separators:
            items = text.fill_null("").str.split(self._separators[name])
            encoded = items.list.eval(index_of(pl.element()))
        else:
            encoded = index_of(text)
        return column.to_frame().select(encoded.alias(name)).to_series()


def numeric_columns(table: pl.DataFrame) -> list[str]:
    return [name for name, dtype in table.schema.items() if dtype.is_numeric()]


def _frequent(values: pl.Series, min_count: int) -> pl.Series:
    distinct = values.unique(maintain_order=True)
    return distinct.filter(values.unique_counts() >= min_count).drop_nulls()


def _bin_edges(numbers: np.ndarray) -> np.ndarray:
    """Return the bins' upper edges. A value that fills most rows gets one bin to itself."""
    median = np.median(numbers)
    others = numbers[numbers != median]
    if 0 < len(others) < len(numbers) / 2:
        other_edges = np.quantile(others, np.arange(1, BINS - 2) / (BINS - 2))
        return np.union1d(other_edges, [np.nextafter(median, -np.inf), median])
    return np.unique(np.quantile(numbers, np.arange(1, BINS) / BINS))
