"""Scoring with 8-bit or 16-bit factors: only the rows that an example uses become float32.

The converted rows are kept in a small cache. Each position in an example has a few slots of its
own, so frequent features stay converted and two tokens of one example never share a slot.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import LINE, LINEAR
from factorloom._runtime.kernel import inline
from factorloom._runtime.simd import as_written, at, load_integers, prefetch, store


class QuantisedTable(NamedTuple):
    """A feature's factors are its codes times its step."""

    codes: np.ndarray  # int8 or int16, with rows padded to whole lines
    steps: np.ndarray
    linear: np.ndarray


class RowCache(NamedTuple):
    table: np.ndarray  # a float32 row of weights for each slot
    features: np.ndarray  # the feature in each slot, or -1
    ways: int  # the number of slots for each position, which is a power of two


@inline
def dequantise_row(
    source: QuantisedTable,
    cache: RowCache,
    tail: int,
    rows: EncodedRows,
    row: int,
    slots: np.ndarray,
) -> None:
    """Bring an example's weights into the cache, and write each token's slot to `slots`."""
    start, codes = rows.starts[row], source.codes
    for token in range(rows.starts[row + 1] - start):
        feature = rows.features[np.uint64(start + token)]
        slot = np.uint64(token * cache.ways + (feature & (cache.ways - 1)))
        slots[np.uint64(start + token)] = slot
        if cache.features[slot] != feature:
            cache.features[slot] = feature
            origin = at(codes, feature)
            target = at(cache.table, slot)
            step = source.steps[feature]
            for lane in range(0, codes.shape[1], LINE):
                as_written()
                store(target, lane, load_integers(codes, origin, lane) * step)
            store(target, tail + LINEAR, source.linear[feature])


@inline
def prefetch_codes(source: QuantisedTable, rows: EncodedRows, row: int) -> None:
    for token in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        feature = rows.features[token]
        prefetch(at(source.steps, feature), 0)
        prefetch(at(source.linear, feature), 0)
        for line in range(0, (source.codes.strides[0] >> 2) + LINE - 1, LINE):
            as_written()
            prefetch(at(source.codes, feature), line)
