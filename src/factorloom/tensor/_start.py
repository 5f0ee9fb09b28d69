"""Where a fit starts. Small random factors lie beside the local minimum at zero, and most would fall into it."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from factorloom.tensor._sparse import SparseTensor

_POWER_STEPS = 2
_SPARE_VECTORS = 8
_NOISE = 0.05


def svd_start(tensor: SparseTensor, rank: int, seed: int) -> list[np.ndarray]:
    """The two largest modes from an SVD of the tensor summed over the others, and those others near a constant.

    Each component has one norm in every mode, as it does at a minimum of the L2 term.
    """
    random, shape = np.random.default_rng(seed), tensor.shape
    long, short, *rest = sorted(range(len(shape)), key=lambda mode: -shape[mode])
    ends = tensor.indices[:, long], tensor.indices[:, short]
    unit = max(float(abs(tensor.values).max()), 1e-30)
    matrix = csr_array((tensor.values / np.float32(unit), ends), shape=(shape[long], shape[short]))
    factors = dict(zip((long, short), _leading_vectors(matrix, rank, random), strict=True))
    strengths = _column_norms(factors[long])
    # Components beyond the matrix's rank are as strong as its weakest, and each starts from a stored cell.
    spare = strengths <= 1e-3 * strengths.max()
    strengths[spare] = strengths[~spare].min(initial=strengths.max()) or 1
    for mode in rest:
        factors[mode] = 1 + _NOISE * random.standard_normal((shape[mode], rank), np.float32)
    for component, cell in zip(
        np.flatnonzero(spare), _some_cells(tensor, spare.sum(), random), strict=True
    ):
        for mode, fibre in enumerate(_fibres(tensor, cell)):
            factors[mode][:, component] = fibre + _NOISE * random.standard_normal(
                len(fibre)
            ) / math.sqrt(len(fibre))
    norms = (unit * strengths / math.sqrt(math.prod(shape[mode] for mode in rest))) ** (
        1 / len(shape)
    )
    for factor in factors.values():
        factor *= norms / _column_norms(factor)
    return [factors[mode] for mode in range(len(shape))]


def _some_cells(tensor: SparseTensor, count: int, random: np.random.Generator) -> np.ndarray:
    """Cells that are not zero, none repeated until all are taken."""
    cells = np.flatnonzero(tensor.values)
    return np.resize(random.choice(cells, min(count, len(cells)), replace=False), count)


def _fibres(tensor: SparseTensor, cell: int) -> Iterator[np.ndarray]:
    """The tensor's values along each mode through one cell, at unit norm. They show what summing over modes hides."""
    same = tensor.indices == tensor.indices[cell]
    matches = same.sum(axis=1, dtype=np.int16)
    for mode, size in enumerate(tensor.shape):
        on_line = matches - same[:, mode] == len(tensor.shape) - 1
        fibre = np.bincount(tensor.indices[on_line, mode], tensor.values[on_line], size)
        yield fibre / np.linalg.norm(fibre)


def _leading_vectors(
    matrix: csr_array, rank: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """U Σ and V of a tall matrix, by subspace iteration on the short side. Columns past its size are zero."""
    size = matrix.shape[1]
    basis = random.standard_normal((size, min(rank + _SPARE_VECTORS, size)), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    image = matrix @ basis
    rotation = np.linalg.eigh((image.T @ image).astype(np.float64))[1][:, ::-1][:, :rank].astype(
        np.float32
    )
    rotation = np.pad(rotation, ((0, 0), (0, rank - rotation.shape[1])))
    return image @ rotation, basis @ rotation


def _column_norms(factor: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", factor, factor).astype(np.float64))
