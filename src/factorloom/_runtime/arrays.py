"""Small helpers for NumPy arrays."""

import numpy as np


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Return where each of several consecutive runs starts, followed by where the last one ends.

    This is the `indptr` of a CSR matrix whose rows have these lengths.
    """
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def enlarged(array: np.ndarray, size: int) -> np.ndarray:
    """Return a copy that is padded with zeros to about 1.5 times `size` rows."""
    larger = np.zeros((size + size // 2 + 1024, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
