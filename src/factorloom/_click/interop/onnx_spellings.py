"""Normalising oddly written category cells in an ONNX graph.

The graph looks up the odd spellings of known values in a table. Rare values are private, so theirs
are in no table. Instead the model keeps made-up examples, and the graph gets just the steps that
those examples need. Most columns need none.
"""

import re

import numpy as np

from factorloom._click.interop.onnx_text import concat, matches, partition, strip
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.models.graph import Node
from factorloom._tables.text import SPACES

_ODD_SPACES = SPACES.replace(" ", "")
# Inside a text, only a no-break space stands for a plain one. The others are part of the value.
_ONLY_OUTER_SPACES = _ODD_SPACES.replace("\xa0", "")
_SPACES_ARE_REPLACEABLE = f"[{SPACES}]*[^{_ONLY_OUTER_SPACES}]*[{SPACES}]*"

_MANTISSA = r"-?[0-9](\.[0-9]+)?[eE]\+"
_SMALL_EXPONENT = _MANTISSA + "(0?[0-9]|1[0-7])"  # These numbers fit in 64-bit integers.
_LARGE_EXPONENT = _MANTISSA + "(1[89]|[2-9][0-9])"
_WIDE_DIGITS = "[０-９]+"
_TO_WIDE_DIGITS = str.maketrans("0123456789", "０１２３４５６７８９")


class CellNormaliser:
    """The steps that let a graph read one column's rare cells as `predict` does."""

    def __init__(self, spelling: Spelling | None) -> None:
        self._examples = spelling.rare_examples if spelling else []
        # Each odd space is listed as often as it occurs in any one example.
        self._spaces = ""
        for space in _ODD_SPACES:
            self._spaces += space * max((cell.count(space) for cell in self._examples), default=0)
        self._reads_exponents = self._any_example_is(_SMALL_EXPONENT)
        self._reads_wide_digits = self._any_example_is(_WIDE_DIGITS)

    @property
    def unreadable_pattern(self) -> str:
        """Matches the normalised cells that `predict` might still spell differently."""
        patterns = [f"[{SPACES}].*", f".*[{SPACES}]", r".*\xa0.*", _LARGE_EXPONENT]
        if not self._reads_exponents:
            patterns.append(_SMALL_EXPONENT)
        if not self._reads_wide_digits:
            patterns.append(_WIDE_DIGITS)
        return "(?s)" + "|".join(patterns)

    def unreadable_example(self) -> str | None:
        """Return a made-up rare cell that these steps cannot normalise, if there is one."""
        for cell in self._examples:
            if re.fullmatch(self.unreadable_pattern, self.normalise_key(cell)):
                return cell
        return None

    def normalise(self, cells: Node) -> Node:
        if self._spaces:
            replaced = cells
            for space in self._spaces:
                before, after = partition(replaced, space)
                replaced = concat(concat(before, " "), after)
            cells = matches(cells, _SPACES_ARE_REPLACEABLE).choose(replaced, cells)
        cells = strip(cells)
        return _evaluate_exponents(cells) if self._reads_exponents else cells

    def normalise_key(self, cell: str) -> str:
        """Treat the spaces of a lookup table's key as `normalise` treats those of a cell."""
        if re.fullmatch(_SPACES_ARE_REPLACEABLE, cell):
            for space in self._spaces:
                cell = cell.replace(space, " ", 1)
        return cell.strip(" ")

    def extra_keys(self, table: dict[str, int]) -> dict[str, int]:
        """Return a table's whole numbers in full-width digits, if the column has such cells."""
        if not self._reads_wide_digits:
            return {}
        return {
            text.translate(_TO_WIDE_DIGITS): feature
            for text, feature in table.items()
            if text.isdecimal()
        }

    def _any_example_is(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, cell.strip(SPACES)) for cell in self._examples)


def _evaluate_exponents(cells: Node) -> Node:
    """Rewrite a whole number such as 1e+05 in plain digits."""
    has_exponent = matches(cells, _SMALL_EXPONENT)
    numbers = has_exponent.choose(cells, "0").cast(np.float64)
    integers = numbers.cast(np.int64)
    is_whole = integers.cast(np.float64).equals(numbers)
    return (has_exponent & is_whole).choose(integers.cast(object), cells)
