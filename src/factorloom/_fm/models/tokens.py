"""The tokens of some rows, arranged for explaining their scores."""

import numpy as np

from factorloom._fm.data.rows import EncodedRows

LAST_SLOT = 255  # In a row without fields, all tokens from this position on share a slot.


class Tokens:
    """Each token lies in one of `width` slots: its field or, without fields, its position."""

    def __init__(self, rows: EncodedRows, by_field: bool, width: int) -> None:
        self.rows = rows
        self.width = width
        self.row_numbers = np.repeat(np.arange(rows.size), rows.lengths)
        self.fields = rows.token_fields().astype(np.int64)
        self.values = rows.token_values().astype(np.float64)
        positions = np.arange(len(self.row_numbers)) - rows.starts[self.row_numbers]
        self.slots = self.fields if by_field else np.minimum(positions, LAST_SLOT)
        self._cells = self.row_numbers * width + self.slots
        self._one_token_per_cell = np.bincount(self._cells).max(initial=0) <= 1

    def by_slot(self, amounts: np.ndarray) -> np.ndarray:
        """Sum a number or an array for each token into rows × slots."""
        sums = np.zeros((self.rows.size * self.width, *amounts.shape[1:]))
        if self._one_token_per_cell:
            sums[self._cells] = amounts  # This is much faster than np.add.at.
        else:
            np.add.at(sums, self._cells, amounts)
        return sums.reshape(self.rows.size, self.width, *amounts.shape[1:])

    def correct_diagonal(self, products: np.ndarray, self_crosses: np.ndarray) -> np.ndarray:
        """Make the diagonal of the products of slot sums hold the crosses within each slot.

        As given, it counts each such pair twice, and also each token with itself.
        """
        slots = np.arange(self.width)
        within = (products[:, slots, slots] - self.by_slot(self_crosses)) / 2
        has_pairs = self.by_slot(np.ones(len(self_crosses))) > 1
        products[:, slots, slots] = np.where(has_pairs, within, 0)
        return products
