import numba
import numpy as np

from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.simd import at, load, prefetch, splat, store, total, transpose_quads


def test_arithmetic_matches_numpy():
    @numba.njit
    def combine(table, out):
        left, right = load(at(table, 0), 1, 8), load(at(table, 1), 0, 8)
        prefetch(at(table, 1), 1 << 30)
        mixed = splat(2, 8) + left * right
        mixed -= 0.5 * left / right
        store(at(out, 0), 0, mixed)
        return total(mixed) + load(at(table, 1), 3, 1)

    table, out = np.random.default_rng(0).uniform(1, 2, (2, 9)).astype(np.float32), aligned_zeros(8)
    result = combine(table, out)
    expected = 2 + table[0, 1:] * table[1, :8] - 0.5 * table[0, 1:] / table[1, :8]
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    np.testing.assert_allclose(result, expected.sum() + table[1, 3], rtol=1e-6)
    assert out.ctypes.data % 64 == 0


def test_quads_are_transposed():
    @numba.njit
    def transpose(tile):
        start = at(tile, 0)
        rows = transpose_quads(
            load(start, 0, 16), load(start, 16, 16), load(start, 32, 16), load(start, 48, 16)
        )
        for row in range(4):
            store(start, 16 * row, rows[row])

    tile = np.arange(64, dtype=np.float32).reshape(4, 4, 4)
    expected = tile.transpose(1, 0, 2).copy()
    transpose(tile)
    np.testing.assert_array_equal(tile, expected)
