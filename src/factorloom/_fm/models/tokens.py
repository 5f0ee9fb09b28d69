"""The features of some rows, arranged for taking their scores apart."""

import numpy as np

from factorloom._fm.data.rows import EncodedRows

LAST_SLOT = 255  # In a row without fields, the features from here on are taken together.


class Tokens:
    """Each token lies in one of `width` slots: its field, or in rows without fields its position."""

    def __init__(self, rows: EncodedRows, by_field: bool, width: int) -> None:
        self.rows, self.width = rows, width
        self.owners = np.repeat(np.arange(rows.size), rows.lengths)
        self.fields, self.values = (
            rows.token_fields().astype(np.int64),
            rows.token_values().astype(np.float64),
        )
        positions = np.arange(len(self.owners)) - rows.starts[self.owners]
        self.slots = self.fields if by_field else np.minimum(positions, LAST_SLOT)
        self._cells = self.owners * width + self.slots
        self._alone = np.bincount(self._cells).max(initial=0) <= 1

    def by_slot(self, amounts: np.ndarray) -> np.ndarray:
        """Sums of something given for each token."""
        sums = np.zeros((self.rows.size * self.width, *amounts.shape[1:]))
        if self._alone:
            sums[self._cells] = amounts
        else:
            np.add.at(sums, self._cells, amounts)
        return sums.reshape(self.rows.size, self.width, *amounts.shape[1:])

    def with_own_pairs(self, products: np.ndarray, selves: np.ndarray) -> np.ndarray:
        """The diagonal of products of sums has each pair twice, and `selves`: each token with itself."""
        slots = np.arange(self.width)
        within = (products[:, slots, slots] - self.by_slot(selves)) / 2
        products[:, slots, slots] = np.where(self.by_slot(np.ones(len(selves))) > 1, within, 0)
        return products
