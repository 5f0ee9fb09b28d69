"""What an encoder has seen but not yet used, so that later rows can add to it. It holds no rows."""

import copy
import functools
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Any

import numpy as np
import xxhash

from factorloom._storage import Contents, pack_texts, unpack_texts

WARM_UP_ROWS = 4000  # Until a model has seen so many, its roles and bins are open.
MOST_RARE_VALUES = 2**18
_RARE_FOR_EACH_FEATURE = 4


def hash_values(column: str, values: Collection[Any]) -> list[int]:
    """For texts, or for floats."""
    seed, digest = (
        xxhash.xxh3_64_intdigest(column.encode(errors="replace")),
        xxhash.xxh3_64_intdigest,
    )
    if isinstance(next(iter(values), ""), str):
        return list(map(digest, map(str.encode, values), repeat(seed)))
    return (np.fromiter(values, np.float64).view(np.uint64) ^ np.uint64(seed)).tolist()


@dataclass
class Backlog:
    keys: np.ndarray = field(
        default_factory=lambda: np.zeros(0, np.uint64)
    )  # of rare values, the stalest first
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    # While the model is young:
    open_columns: dict[str, dict[str, int]] = field(
        default_factory=dict
    )  # the counts of each one's cells
    repeats: dict[str, int] = field(
        default_factory=dict
    )  # in each column that was left out as unique
    settled_at: int = 0  # rows, when the open columns were last given their fields

    @functools.cached_property
    def rare(self) -> dict[int, int]:
        """The arrays, in the form in which they are changed."""
        return dict(zip(self.keys.tolist(), self.counts.tolist(), strict=True))

    def trim(self, max_features: int | None, slack: float = 1.0) -> None:
        """Forget the rare values that were seen longest ago."""
        most = min(MOST_RARE_VALUES, _RARE_FOR_EACH_FEATURE * (max_features or MOST_RARE_VALUES))
        if len(self.rare) > slack * most:
            self.rare = dict(islice(self.rare.items(), len(self.rare) - most, None))

    def copy(self) -> "Backlog":
        keys, counts = self.keys, self.counts
        if "rare" in vars(self):
            keys = np.fromiter(self.rare, np.uint64, len(self.rare))
            counts = (
                np.fromiter(self.rare.values(), np.int64, len(keys)).clip(max=255).astype(np.uint8)
            )
        open_columns = {column: copy.copy(cells) for column, cells in self.open_columns.items()}
        return Backlog(keys, counts, open_columns, dict(self.repeats), self.settled_at)

    def to_contents(self) -> Contents:
        own = self.copy()
        meta = {
            "open_columns": list(self.open_columns),
            "repeats": self.repeats,
            "settled_at": self.settled_at,
        }
        contents = Contents(meta, {"keys": own.keys, "counts": own.counts})
        for at, cells in enumerate(self.open_columns.values()):
            contents.arrays |= {
                f"cells{at}": pack_texts(cells),
                f"counts{at}": np.array(list(cells.values()), np.uint16),
            }
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> "Backlog":
        keys, meta, open_columns = contents.array("keys", np.uint64, None).copy(), contents.meta, {}
        for at, column in enumerate(meta["open_columns"]):
            cells = unpack_texts(contents.array(f"cells{at}", np.uint8, None))
            open_columns[str(column)] = dict(
                zip(cells, contents.array(f"counts{at}", np.uint16, None).tolist(), strict=True)
            )
        repeats = {str(column): int(count) for column, count in meta["repeats"].items()}
        return cls(
            keys,
            contents.array("counts", np.uint8, len(keys)).copy(),
            open_columns,
            repeats,
            int(meta["settled_at"]),
        )
