"""The starting factors of a fit.

Small random factors lie beside a local minimum at zero, and most would fall into it. So a fit
starts from an SVD.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from factorloom.tensor._sparse import SparseTensor

_POWER_STEPS = 2
_OVERSAMPLING = 8
_NOISE = 0.05


def svd_start(tensor: SparseTensor, rank: int, seed: int) -> list[np.ndarray]:
    """Return a starting factor for each mode.

    The two largest modes come from an SVD of the tensor summed over the others, which start near a
    constant. A component has the same norm in every mode, as it does at a minimum of the L2 term.
    """
    random = np.random.default_rng(seed)
    shape = tensor.shape
    largest, second, *others = sorted(range(len(shape)), key=lambda mode: -shape[mode])
    unit = max(float(abs(tensor.values).max()), 1e-30)
    cells = (tensor.indices[:, largest], tensor.indices[:, second])
    matrix = csr_array(
        (tensor.values / np.float32(unit), cells), shape=(shape[largest], shape[second])
    )
    factors = {}
    factors[largest], factors[second] = _truncated_svd(matrix, rank, random)
    for mode in others:
        factors[mode] = 1 + _NOISE * random.standard_normal((shape[mode], rank), np.float32)

    # Components beyond the matrix's rank are made as strong as its weakest.
    strengths = _column_norms(factors[largest])
    is_spare = strengths <= 1e-3 * strengths.max()
    strengths[is_spare] = strengths[~is_spare].min(initial=strengths.max()) or 1
    _start_from_cells(factors, np.flatnonzero(is_spare), tensor, random)

    n_summed = math.prod(shape[mode] for mode in others)
    norms = (unit * strengths / math.sqrt(n_summed)) ** (1 / len(shape))
    for factor in factors.values():
        factor *= norms / _column_norms(factor)
    return [factors[mode] for mode in range(len(shape))]


def _start_from_cells(
    factors: dict[int, np.ndarray],
    components: np.ndarray,
    tensor: SparseTensor,
    random: np.random.Generator,
) -> None:
    """Set each of these components to the fibres through a random nonzero cell, plus noise."""
    nonzero = np.flatnonzero(tensor.values)
    chosen = random.choice(nonzero, min(len(components), len(nonzero)), replace=False)
    for component, cell in zip(components, np.resize(chosen, len(components)), strict=True):
        for mode, fibre in enumerate(_fibres(tensor, cell)):
            noise = _NOISE * random.standard_normal(len(fibre)) / math.sqrt(len(fibre))
            factors[mode][:, component] = fibre + noise


def _fibres(tensor: SparseTensor, cell: int) -> Iterator[np.ndarray]:
    """Yield the tensor's values along each mode through one cell, scaled to unit norm.

    They show structure that summing over modes hides.
    """
    is_same = tensor.indices == tensor.indices[cell]
    n_same = is_same.sum(axis=1, dtype=np.int16)
    for mode, size in enumerate(tensor.shape):
        on_fibre = n_same - is_same[:, mode] == len(tensor.shape) - 1
        fibre = np.bincount(tensor.indices[on_fibre, mode], tensor.values[on_fibre], size)
        yield fibre / np.linalg.norm(fibre)


def _truncated_svd(
    matrix: csr_array, rank: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return U Σ and V of a tall matrix, by subspace iteration. Columns past its width are zero."""
    width = matrix.shape[1]
    basis = random.standard_normal((width, min(rank + _OVERSAMPLING, width)), np.float32)
    for _ in range(_POWER_STEPS):
        basis, _triangle = np.linalg.qr(matrix.T @ (matrix @ basis))
    projected = matrix @ basis
    _, eigenvectors = np.linalg.eigh((projected.T @ projected).astype(np.float64))
    rotation = eigenvectors[:, ::-1][:, :rank].astype(np.float32)
    rotation = np.pad(rotation, ((0, 0), (0, rank - rotation.shape[1])))
    return projected @ rotation, basis @ rotation


def _column_norms(factor: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", factor, factor).astype(np.float64))
