"""Scoring with 8-bit or 16-bit factors: only the rows that an example uses are widened to float32.

Each position in an example has a few slots of its own, so frequent features stay widened and no two tokens clash.
"""

from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import LINE, LINEAR
from factorloom._runtime.kernel import inline
from factorloom._runtime.simd import as_written, at, load_integers, prefetch, store


class Codes(NamedTuple):
    """A feature's factors are its codes times its step."""

    codes: np.ndarray  # int8 or int16; rows are padded to whole lines
    steps: np.ndarray
    linear: np.ndarray


class Widened(NamedTuple):
    table: np.ndarray  # a row of weights for each slot
    held: np.ndarray  # the feature in each slot, or -1
    ways: int  # slots for each position: a power of two


@inline
def widen_row(
    source: Codes, widened: Widened, tail: int, rows: EncodedRows, row: int, slots: np.ndarray
) -> None:
    """Write, for each token of a row, the slot that now holds its weights."""
    start, codes = rows.starts[row], source.codes
    for token in range(rows.starts[row + 1] - start):
        feature = rows.features[np.uint64(start + token)]
        slot = np.uint64(token * widened.ways + (feature & (widened.ways - 1)))
        slots[np.uint64(start + token)] = slot
        if widened.held[slot] != feature:
            widened.held[slot] = feature
            origin, target, step = (
                at(codes, feature),
                at(widened.table, slot),
                source.steps[feature],
            )
            for lane in range(0, codes.shape[1], LINE):
                as_written()
                store(target, lane, load_integers(codes, origin, lane) * step)
            store(target, tail + LINEAR, source.linear[feature])


@inline
def fetch_codes(source: Codes, rows: EncodedRows, row: int) -> None:
    for token in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        feature = rows.features[token]
        prefetch(at(source.steps, feature), 0)
        prefetch(at(source.linear, feature), 0)
        for line in range(0, (source.codes.strides[0] >> 2) + LINE - 1, LINE):
            as_written()
            prefetch(at(source.codes, feature), line)
