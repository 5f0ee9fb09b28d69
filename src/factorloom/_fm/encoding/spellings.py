"""How the training data wrote each column, so that an ONNX export can read it alike or refuse.

These notes go into model files and graphs. So they hold no value that was pooled as rare, and no
real date: only the shapes of such cells are kept.
"""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from factorloom._fm.encoding.fields import OTHER, CategoryField, Field
from factorloom._tables import Batch, to_text
from factorloom._tables.lists import BRACKETS
from factorloom._tables.text import SPACES

_MAX_CELLS = 2000
_MAX_CELL_LENGTH = 200
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_EXPONENT = r"^ *-?[0-9](\.[0-9]+)?[eE]\+[0-9]{1,2} *$"
_MAX_INTEGER_EXPONENT = 17  # A number with a larger one may not fit in 64 bits.
_NON_ASCII = r"[^\x00-\x7f]"
_WIDE_DIGITS = r"[０-９]+"
_YEAR_MONTH_DAY = r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])"


@dataclass
class Spelling:
    """Notes on one column, which are filled in as the training rows go by."""

    decimal: str = "."
    # Maps a category's cell, or a list's item, to its value where the two differ. Outer spaces and
    # the `.0` of `12.0` do not count as differences.
    respelled: dict[str, str] = field(default_factory=dict)
    # Maps the shape of a date, with 0 for each digit, to a made-up date of that shape.
    date_examples: dict[str, str] = field(default_factory=dict)
    item_holds_separator: bool = False
    is_complete: bool = True  # False if there were more spellings than are kept
    # Made-up cells that are written as oddly as some cells of rare values were, such as "x\t".
    rare_examples: list[str] = field(default_factory=list)

    def note_categories(self, distinct: Batch, separator: str | None) -> None:
        """Note a batch of one column: the distinct cells, or the distinct items of lists."""
        cells = distinct.cells.to_series()
        if cells.dtype not in _TEXT_TYPES and not cells.dtype.is_float():
            return
        written = cells.cast(pl.String)
        values = to_text(cells, distinct.decimal).fill_null("")
        if separator and values.str.contains(separator, literal=True).any():
            self.item_holds_separator = True

        pairs = pl.DataFrame({"written": written, "value": values})
        trimmed = pl.col("written").str.strip_chars(" ").str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
        changed = pairs.filter(written != values).filter(trimmed != pl.col("value"))
        self._add(self.respelled, _first_pairs(changed))

        # Some cells need a note even if they equal their values: a graph can neither evaluate an
        # exponent nor change the case of a letter beyond ASCII.
        needs_note = written.str.contains(_EXPONENT)
        is_non_ascii = values.str.contains(_NON_ASCII)
        if is_non_ascii.any():
            needs_note |= is_non_ascii & values.str.to_lowercase().is_duplicated()
        self._add(self.respelled, _first_pairs(pairs.filter(needs_note)))

    def note_lists(self, batch: Batch, column: str, separator: str) -> None:
        """Note lists in text. Splitting normalises them, so their items do not show it all."""
        cells = batch.cells.get_column(column)
        if cells.dtype not in _TEXT_TYPES or separator == BRACKETS:
            return
        written = cells.cast(pl.String)
        unusual = written.filter(written.str.contains(rf"[\t\r\n]|{_NON_ASCII}"))
        items = unusual.str.split(separator).explode().unique()
        self.note_categories(Batch(items.to_frame(), batch.where, batch.table), separator)

    def note_dates(self, cells: pl.Series) -> None:
        if cells.dtype.is_temporal():
            return
        written = cells.drop_nulls().unique().cast(pl.String)
        shapes = written.str.replace_many(list("123456789"), ["0"])
        examples = pl.DataFrame({"shape": shapes, "cell": written}).group_by("shape").min()
        made_up = [(shape, _made_up_date(cell)) for shape, cell in _first_pairs(examples)]
        self._add(self.date_examples, made_up)

    def merge(self, other: Self) -> None:
        """Add the notes on other rows of the same column."""
        self._add(self.respelled, sorted(other.respelled.items()))
        self._add(self.date_examples, sorted(other.date_examples.items()))
        self.item_holds_separator |= other.item_holds_separator
        self.is_complete &= other.is_complete
        self.rare_examples = sorted({*self.rare_examples, *other.rare_examples})

    def _add(self, notes: dict[str, str], pairs: Iterable[tuple[str, str]]) -> None:
        for key, text in pairs:
            if key in notes:
                continue
            if len(notes) < _MAX_CELLS and len(key) <= _MAX_CELL_LENGTH:
                notes[key] = text
            else:
                self.is_complete = False

    def to_record(self) -> dict[str, Any]:
        record = dataclasses.asdict(self)
        if not self.rare_examples:
            del record["rare_examples"]
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            decimal=str(record["decimal"]),
            respelled={str(cell): str(value) for cell, value in record["respelled"].items()},
            date_examples={str(key): str(date) for key, date in record["date_examples"].items()},
            item_holds_separator=bool(record["item_holds_separator"]),
            is_complete=bool(record["is_complete"]),
            rare_examples=[str(cell) for cell in record.get("rare_examples", ())],
        )


def without_rare_values(
    spellings: Mapping[str, Spelling], fields: Sequence[Field]
) -> dict[str, Spelling]:
    """Return the spellings with made-up cells in place of those whose values the fields pool."""
    cleaned = dict(spellings)
    for category in fields:
        spelling = spellings.get(category.column)
        if spelling is None or type(category) is not CategoryField:
            continue
        respelled = {}
        rare_examples = set(spelling.rare_examples)
        for cell, value in spelling.respelled.items():
            if category.encode_one(value) == OTHER:
                rare_examples.add(_made_up_cell(cell))
            else:
                respelled[cell] = value
        rare_examples.discard("x")  # This one is not odd at all.
        cleaned[category.column] = dataclasses.replace(
            spelling, respelled=respelled, rare_examples=sorted(rare_examples)
        )
    return cleaned


def _first_pairs(pairs: pl.DataFrame) -> list[tuple[str, str]]:
    """Return the first rows in sorted order: one more than can be kept, to show an overflow."""
    return pairs.sort(pairs.columns[0]).head(_MAX_CELLS + 1).rows()


def _made_up_cell(cell: str) -> str:
    """Keep a cell's odd spaces, and whether it is an oddly written number. Drop all else."""
    content = cell.strip(SPACES)
    stand_in = "x"
    if re.fullmatch(_EXPONENT, content):
        exponent = int(content.partition("+")[2])
        stand_in = "1e+99" if exponent > _MAX_INTEGER_EXPONENT else "1e+00"
    elif re.fullmatch(_WIDE_DIGITS, content):
        stand_in = "０"
    words = rf"[^{SPACES}]+( +[^{SPACES}]+)*"
    return re.sub(words, stand_in, cell).strip(" ")


def _made_up_date(cell: str) -> str:
    """Replace the digits of a date, so that it is still a date in the same layout."""

    def made_up_digits(match: re.Match[str]) -> str:
        digits = match[0]
        text_before = cell[: match.start()]
        if len(digits) == 4:
            is_zone = ":" in text_before and text_before.endswith(("+", "-"))
            return "0100" if is_zone else "2001"
        if len(digits) == 8 or re.match(_YEAR_MONTH_DAY, digits):
            return "2001".ljust(len(digits), "1")
        if len(digits) > 8 and not text_before:
            # An epoch time. Whether a graph can read it depends on its first two digits.
            return digits[:2].ljust(len(digits), "0")
        return "1" * len(digits)

    cell = cell.strip(" ")
    return re.sub(r"\d+", made_up_digits, cell)
