"""Counts that an encoder has not used yet, so that continued training can add to them."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from factorloom._fm.encoding.value_counts import ValueCounts
from factorloom._storage import Contents, pack_texts, unpack_texts

WARM_UP_ROWS = 4000  # Until a model has seen this many rows, its roles and bins may still change.
MAX_RARE_VALUES = 2**18
MAX_RARE_COUNT = 255  # A count is saved in one byte.
_RARE_VALUES_PER_FEATURE = 4


def hash_values(field_name: str, values: Collection[Any]) -> list[int]:
    """Return a stable 64-bit key for each of a field's values, which are all texts or floats."""
    seed = xxh3_64_intdigest(field_name.encode(errors="replace"))
    if isinstance(next(iter(values), ""), str):
        return list(map(xxh3_64_intdigest, map(str.encode, values), repeat(seed)))
    bits = np.fromiter(values, np.float64).view(np.uint64)
    return (bits ^ np.uint64(seed)).tolist()


@dataclass
class Backlog:
    """The counts of rare values and, during a model's warm-up, of its unsettled columns."""

    # The keys of the rare values and their counts. The first are the first to be forgotten.
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    # For each column whose role or bins may still change, the count of each cell.
    open_columns: dict[str, dict[str, int]] = field(default_factory=dict)
    # For each column that was left out as unique, how many of its cells have since been repeats.
    repeats: dict[str, int] = field(default_factory=dict)
    settled_at: int = 0  # the number of rows when the open columns last got their fields

    @functools.cached_property
    def rare(self) -> dict[int, int]:
        """`keys` and `counts` as a dict to update. Once it exists, the arrays are out of date."""
        return dict(zip(self.keys.tolist(), self.counts.tolist(), strict=True))

    def set_rare_values(self, columns: Sequence[tuple[ValueCounts, np.ndarray]]) -> None:
        """Store a first fit's rare values, given each column's counts and their positions in them.

        If there are too many, every column keeps the same share: its most frequent ones.
        """
        n_rare = sum(len(positions) for _, positions in columns)
        kept_share = MAX_RARE_VALUES / max(1, n_rare)
        keys: list[int] = []
        counts: list[float] = []
        for counted, positions in columns:
            most_frequent_first = positions[np.argsort(-counted.counts[positions], kind="stable")]
            kept = most_frequent_first[: int(kept_share * len(positions))]
            keys += hash_values(counted.field_name, counted.values.gather(kept).to_list())
            counts += counted.counts[kept].clip(max=MAX_RARE_COUNT).tolist()
        rarest_first = np.argsort(counts, kind="stable")
        self.keys = np.array(keys, np.uint64)[rarest_first]
        self.counts = np.array(counts, np.uint8)[rarest_first]

    def trim(self, max_features: int | None, slack: float = 1.0) -> None:
        """Forget the rare values seen longest ago, once there are `slack` times too many."""
        limit = MAX_RARE_VALUES
        if max_features:
            limit = min(limit, _RARE_VALUES_PER_FEATURE * max_features)
        if len(self.rare) > slack * limit:
            self.rare = dict(islice(self.rare.items(), len(self.rare) - limit, None))

    def copy(self) -> "Backlog":
        keys, counts = self._current_arrays()
        open_columns = {column: dict(cells) for column, cells in self.open_columns.items()}
        return Backlog(keys, counts, open_columns, dict(self.repeats), self.settled_at)

    def _current_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        if "rare" not in vars(self):
            return self.keys, self.counts
        keys = np.fromiter(self.rare, np.uint64, len(self.rare))
        counts = np.fromiter(self.rare.values(), np.int64, len(self.rare))
        return keys, counts.clip(max=MAX_RARE_COUNT).astype(np.uint8)

    def to_contents(self) -> Contents:
        meta = {
            "open_columns": list(self.open_columns),
            "repeats": self.repeats,
            "settled_at": self.settled_at,
        }
        keys, counts = self._current_arrays()
        arrays = {"keys": keys, "counts": counts}
        for number, cells in enumerate(self.open_columns.values()):
            arrays[f"cells{number}"] = pack_texts(cells)
            arrays[f"counts{number}"] = np.array(list(cells.values()), np.uint16)
        return Contents(meta, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> "Backlog":
        meta = contents.meta
        open_columns = {}
        for number, column in enumerate(meta["open_columns"]):
            cells = unpack_texts(contents.array(f"cells{number}", np.uint8, None))
            counts = contents.array(f"counts{number}", np.uint16, None).tolist()
            open_columns[str(column)] = dict(zip(cells, counts, strict=True))
        keys = contents.array("keys", np.uint64, None).copy()
        return cls(
            keys=keys,
            counts=contents.array("counts", np.uint8, len(keys)).copy(),
            open_columns=open_columns,
            repeats={str(column): int(count) for column, count in meta["repeats"].items()},
            settled_at=int(meta["settled_at"]),
        )
