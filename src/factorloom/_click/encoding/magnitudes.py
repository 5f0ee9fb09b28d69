"""How large each sparse feature's values usually are. A stray value does not count in full."""

import numpy as np

from factorloom._runtime.kernel import bare_kernel

_EXCESS, _LOGS, _LARGEST = range(3)  # Σ (x² - 1) without the largest; Σ log x² where above 0; the largest x² above 1
_LARGEST_OVER_REST, _MEAN_OVER_GEOMETRIC = 100, 9


class Magnitudes:
    """Values of 1, which are nearly all, cost nothing."""

    def __init__(self) -> None:
        self._sums = np.zeros((0, 3))

    def add(self, codes: np.ndarray, size: int, values: np.ndarray, repeats: np.ndarray | None) -> None:
        if values.size:
            if size > len(self._sums):
                self._sums = np.concatenate([self._sums, np.zeros((size, 3))])
            _add(self._sums, codes, values, np.zeros(0) if repeats is None else repeats)

    def mean_squares(self, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The largest value is cut down to the rest, and a placeholder that recurs is held by the geometric mean."""
        excess, logs, largest = np.concatenate([self._sums, np.zeros((1, 3))]).take(codes, axis=0, mode="clip").T
        largest, rest = np.maximum(largest, 1), np.maximum(counts - 1 + excess, 0)
        usual = np.maximum(rest / np.maximum(counts - 1, 1), 1)
        largest = np.where((counts > 1) & (largest > _LARGEST_OVER_REST * usual), usual, largest)
        return np.minimum((counts - 1 + excess + largest) / counts, _MEAN_OVER_GEOMETRIC * np.exp(logs / counts))


@bare_kernel
def _add(sums: np.ndarray, codes: np.ndarray, values: np.ndarray, repeats: np.ndarray) -> None:
    for token in range(len(values)):
        code, square = codes[token], np.float64(values[token]) ** 2
        times = repeats[token] if len(repeats) else 1.0
        if square > 1:
            sums[code, _LOGS] += times * np.log(square)
            if square > sums[code, _LARGEST]:
                sums[code, _EXCESS] += max(sums[code, _LARGEST], 1.0) - 1
                sums[code, _LARGEST], times = square, times - 1
        sums[code, _EXCESS] += times * (square - 1)
