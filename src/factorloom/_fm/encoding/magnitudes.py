"""How large each sparse feature's values usually are, so that its unit does not matter."""

import numpy as np

from factorloom._runtime.kernel import bare_kernel

# What is summed for each feature, over its values other than ±1.
_COUNT = 0
_ZEROS = 1
_SQUARES = 2  # without the largest
_LARGEST_SQUARE = 3
_LOGS = 4  # of the squares above 1
_ROOTS = 5  # the squares' eighth roots
_SUMS = 6

_LARGEST_OVER_REST = 100
_MEAN_OVER_TYPICAL = 9
_LEAST_MEAN_SQUARE = 1e-60  # The scale that follows from it still fits in float32.


class Magnitudes:
    """Values of 1, which are nearly all, cost nothing."""

    def __init__(self) -> None:
        self._sums = np.zeros((0, _SUMS))

    def add(
        self, codes: np.ndarray, size: int, values: np.ndarray, repeats: np.ndarray | None
    ) -> None:
        if values.size:
            if size > len(self._sums):
                self._sums = np.concatenate([self._sums, np.zeros((size, _SUMS))])
            _add(self._sums, codes, values, np.zeros(0) if repeats is None else repeats)

    def count_zeros(self, codes: np.ndarray) -> float:
        """How many of these features' values were written out as 0."""
        return float(self._sums_of(codes)[_ZEROS].sum())

    def mean_squares(self, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The mean square of each feature's nonzero values. Stray values do not count in full."""
        sums = self._sums_of(codes)
        ones = counts - sums[_COUNT]
        nonzero = counts - sums[_ZEROS]
        size = np.maximum(nonzero, 1)

        # One value far above the rest counts as a usual one.
        rest = sums[_SQUARES] + ones
        usual = rest / np.maximum(nonzero - 1, 1)
        is_stray = (nonzero > 1) & (sums[_LARGEST_SQUARE] > _LARGEST_OVER_REST * usual)
        mean_squares = (rest + np.where(is_stray, usual, sums[_LARGEST_SQUARE])) / size

        # A placeholder that recurs, such as 9999, hardly moves a mean of logs or of roots.
        typical = np.minimum(np.exp(sums[_LOGS] / size), ((sums[_ROOTS] + ones) / size) ** 8)
        mean_squares = np.minimum(mean_squares, _MEAN_OVER_TYPICAL * typical)
        return np.where(nonzero > 0, np.maximum(mean_squares, _LEAST_MEAN_SQUARE), 1.0)

    def _sums_of(self, codes: np.ndarray) -> np.ndarray:
        with_blank_row = np.concatenate([self._sums, np.zeros((1, _SUMS))])
        return with_blank_row.take(codes, axis=0, mode="clip").T


@bare_kernel
def _add(sums: np.ndarray, codes: np.ndarray, values: np.ndarray, repeats: np.ndarray) -> None:
    for token in range(len(values)):
        square = np.float64(values[token]) ** 2
        if square == 1:
            continue
        code = codes[token]
        times = repeats[token] if len(repeats) else 1.0
        sums[code, _COUNT] += times
        sums[code, _ROOTS] += times * np.sqrt(np.sqrt(np.sqrt(square)))
        if square == 0:
            sums[code, _ZEROS] += times
        if square > 1:
            sums[code, _LOGS] += times * np.log(square)
        if square > sums[code, _LARGEST_SQUARE]:
            sums[code, _SQUARES] += sums[code, _LARGEST_SQUARE]
            sums[code, _LARGEST_SQUARE] = square
            times -= 1
        sums[code, _SQUARES] += times * square
