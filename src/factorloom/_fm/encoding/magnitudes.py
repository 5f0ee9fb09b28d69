"""Measure the typical size of each sparse feature's values, so that its unit does not matter."""

import numpy as np

from factorloom._runtime.kernel import bare_kernel

# The sums kept for each feature, over its values other than ±1.
_COUNT = 0
_ZEROS = 1
_SQUARES = 2  # without the largest
_LARGEST_SQUARE = 3
_LOGS = 4  # of the squares above 1
_ROOTS = 5  # the eighth roots of the squares
_N_SUMS = 6

_OUTLIER_RATIO = 100  # of the largest square to the mean of the others
_MAX_MEAN_OVER_TYPICAL = 9
_MIN_MEAN_SQUARE = 1e-60  # The scale that follows from this still fits in float32.


class Magnitudes:
    """Sums over the values of each feature code. Values of 1, the usual case, cost nothing."""

    def __init__(self) -> None:
        self._sums = np.zeros((0, _N_SUMS))

    def add(
        self, codes: np.ndarray, n_codes: int, values: np.ndarray, repeats: np.ndarray | None
    ) -> None:
        """Add tokens, each of which counts `repeats` times, or once."""
        if not values.size:
            return
        if n_codes > len(self._sums):
            self._sums = np.concatenate([self._sums, np.zeros((n_codes, _N_SUMS))])
        _add(self._sums, codes, values, np.zeros(0) if repeats is None else repeats)

    def count_zeros(self, codes: np.ndarray) -> float:
        """Return how many of these features' values were written out as 0."""
        return float(self._sums_of(codes)[_ZEROS].sum())

    def mean_squares(self, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return a mean square of each feature's nonzero values that outliers hardly affect."""
        sums = self._sums_of(codes)
        n_ones = counts - sums[_COUNT]
        n_nonzero = counts - sums[_ZEROS]
        divisor = np.maximum(n_nonzero, 1)

        # A single value far above the others counts as an average one.
        sum_of_others = sums[_SQUARES] + n_ones
        mean_of_others = sum_of_others / np.maximum(n_nonzero - 1, 1)
        largest = sums[_LARGEST_SQUARE]
        is_outlier = (n_nonzero > 1) & (largest > _OUTLIER_RATIO * mean_of_others)
        mean_squares = (sum_of_others + np.where(is_outlier, mean_of_others, largest)) / divisor

        # A placeholder that recurs, such as 9999, hardly moves a mean of logs or of roots.
        geometric_mean = np.exp(sums[_LOGS] / divisor)
        power_mean = ((sums[_ROOTS] + n_ones) / divisor) ** 8
        typical = np.minimum(geometric_mean, power_mean)
        mean_squares = np.minimum(mean_squares, _MAX_MEAN_OVER_TYPICAL * typical)
        return np.where(n_nonzero > 0, np.maximum(mean_squares, _MIN_MEAN_SQUARE), 1.0)

    def _sums_of(self, codes: np.ndarray) -> np.ndarray:
        """Return sums × codes. A code beyond the array has had only values of 1."""
        with_blank_row = np.concatenate([self._sums, np.zeros((1, _N_SUMS))])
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
