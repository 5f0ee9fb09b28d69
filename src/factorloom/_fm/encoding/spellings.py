"""How the training file spelled a column. An exported graph must read those spellings, or be refused."""

from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from factorloom._tables import Batch, to_text
from factorloom._tables.lists import BRACKETS

_MOST_CELLS = 2000
_LONGEST_CELL = 200
_EXPONENT = r"^ *-?[0-9](\.[0-9]+)?[eE]\+[0-9]{1,2} *$"
_BEYOND_ASCII = r"[^\x00-\x7f]"


@dataclass
class Spelling:
    """It is filled in as the training rows go by."""

    decimal: str = "."
    # From a category's cell, or a list's item, to its value. Outer spaces and the `.0` of `12.0` are no difference.
    respelled: dict[str, str] = field(default_factory=dict)
    # From the shape of a date, which has 0 for each digit, to a cell of that shape. Typed dates have none.
    date_examples: dict[str, str] = field(default_factory=dict)
    item_holds_separator: bool = False
    is_complete: bool = True  # False if there were more spellings than are kept

    def note_categories(self, values: Batch, separator: str | None) -> None:
        """`values` has one column: the distinct cells, or the distinct items of lists."""
        cells = values.cells.to_series()
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum) and not cells.dtype.is_float():
            return
        written = cells.cast(pl.String)
        read = to_text(cells, values.decimal).fill_null("")
        if separator and read.str.contains(separator, literal=True).any():
            self.item_holds_separator = True
        changed = pl.DataFrame({"written": written, "read": read}).filter(written != read)
        trimmed = pl.col("written").str.strip_chars(" ").str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
        self._keep(self.respelled, changed.filter(trimmed != pl.col("read")))
        # These may be read as written, but a graph can neither evaluate an exponent nor lower a letter beyond ASCII.
        doubtful = written.str.contains(_EXPONENT)
        beyond_ascii = read.str.contains(_BEYOND_ASCII)
        if beyond_ascii.any():
            doubtful |= beyond_ascii & read.str.to_lowercase().is_duplicated()
        self._keep(
            self.respelled, pl.DataFrame({"written": written, "read": read}).filter(doubtful)
        )

    def note_lists(self, batch: Batch, column: str, separator: str) -> None:
        """A list in text is tidied before it is split, so its items alone do not show how it was written."""
        cells = batch.cells.get_column(column)
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum) or separator == BRACKETS:
            return
        written = cells.cast(pl.String)
        unusual = written.filter(written.str.contains(rf"[\t\r\n]|{_BEYOND_ASCII}"))
        items = unusual.str.split(separator).explode().unique()
        self.note_categories(Batch(items.to_frame(), batch.where, batch.table), separator)

    def note_dates(self, cells: pl.Series) -> None:
        if cells.dtype.is_temporal():
            return
        written = cells.drop_nulls().unique().cast(pl.String)
        shapes = pl.DataFrame(
            {"shape": written.str.replace_many(list("123456789"), ["0"]), "example": written}
        )
        self._keep(self.date_examples, shapes.group_by("shape").min())

    def merge(self, other: Self) -> None:
        """Add what was noted in other rows of the same column."""
        for kept, noted in (
            (self.respelled, other.respelled),
            (self.date_examples, other.date_examples),
        ):
            if noted:
                self._keep(kept, pl.DataFrame({"key": list(noted), "text": list(noted.values())}))
        self.item_holds_separator |= other.item_holds_separator
        self.is_complete &= other.is_complete

    def _keep(self, kept: dict[str, str], pairs: pl.DataFrame) -> None:
        for key, text in pairs.sort(pairs.columns[0]).head(_MOST_CELLS + 1).iter_rows():
            if key in kept:
                continue
            if len(kept) < _MOST_CELLS and len(key) <= _LONGEST_CELL:
                kept[key] = text
            else:
                self.is_complete = False

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            str(record["decimal"]),
            {str(cell): str(value) for cell, value in record["respelled"].items()},
            {str(shape): str(cell) for shape, cell in record["date_examples"].items()},
            bool(record["item_holds_separator"]),
            bool(record["is_complete"]),
        )
