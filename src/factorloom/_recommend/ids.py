"""The user's own ids, and the integer codes that models use in their place."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

UNKNOWN = -1  # The code of an id that the model has not seen.

# Up to this many texts are picked one by one, which is faster than a call to `Series.gather`.
_FEW_ROWS = 200


def texts_at(texts: pl.Series, rows: np.ndarray) -> pl.Series:
    """Return the texts at the given rows."""
    if len(rows) > _FEW_ROWS:
        return texts.gather(rows)
    return pl.Series([texts[row] for row in rows.tolist()], dtype=pl.String)


class TextColumn:
    """A column of texts, such as names, that can be extended without being copied."""

    def __init__(self, texts: pl.Series | None, size: int) -> None:
        """Start with `size` texts. They are all missing if `texts` is None."""
        self._initial = texts
        self._n_initial = size
        self.added: list[str | None] = []
        self.exists = texts is not None

    def __len__(self) -> int:
        return self._n_initial + len(self.added)

    def __getitem__(self, row: int) -> str | None:
        if row >= self._n_initial:
            return self.added[row - self._n_initial]
        return None if self._initial is None else self._initial[int(row)]

    def at(self, rows: np.ndarray) -> pl.Series:
        """Return the texts at the given rows."""
        if self._initial is not None and rows.max(initial=0) < self._n_initial:
            return texts_at(self._initial, rows)
        if self._initial is not None and len(rows) > _FEW_ROWS:
            return pl.concat([self._initial, pl.Series(self.added, dtype=pl.String)]).gather(rows)
        return pl.Series([self[row] for row in rows.tolist()], dtype=pl.String)

    def to_list(self) -> list[str | None]:
        if self._initial is None:
            return [None] * self._n_initial + self.added
        return self._initial.to_list() + self.added

    def extend(self, texts: Sequence[str | None]) -> None:
        self.added += texts
        self.exists = self.exists or any(texts)


class IdMap(TextColumn):
    """Distinct ids, whose codes are their positions. Adding one takes constant time."""

    def __init__(self, ids: pl.Series) -> None:
        super().__init__(ids, len(ids))

    @cached_property
    def codes(self) -> dict[str | None, int]:
        """The code of each id. It is built on first use."""
        return {text: code for code, text in enumerate(self.to_list())}

    def encode(self, ids: Iterable[str | None]) -> np.ndarray:
        """Return the code of each id, or UNKNOWN."""
        codes = self.codes
        return np.array([codes.get(text, UNKNOWN) for text in ids], np.int32)

    def extend(self, texts: Sequence[str | None]) -> None:
        """Give the next codes to these new ids."""
        if "codes" in vars(self):
            self.codes.update((text, code) for code, text in enumerate(texts, len(self)))
        super().extend(texts)
