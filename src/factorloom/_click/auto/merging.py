"""Merging a weighted sum of models into one model.

For each pair of fields, the members' crosses add up to one low-rank matrix of values × values. Its
best approximation of rank k, with each value weighted by its count, gives the FFM vectors for that
pair. So a blend costs no more than one model to store and to score.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from factorloom._fm.model import Encoder
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.threads import Workers

WeightedModels = Sequence[tuple[float, Weights]]

_OVERSAMPLING = 8  # extra dimensions in the random subspace of the SVD
_POWER_ITERATIONS = 2
_SINGULAR_VALUE_CUTOFF = 1e-5  # relative to the largest


def merge_models(
    models: WeightedModels,
    shape: Shape,
    *,
    cross_scale: float,
    encoder: Encoder,
    counts: np.ndarray,
    workers: Workers,
) -> Weights:
    """Return the FM or FFM of this shape whose score is nearest to Σ coefficient × score.

    Its factors are sorted by strength, so the first few of them are the best smaller model.
    """
    merged = Weights.zeros(shape, cross_scale)
    merged.bias[0] = sum(coefficient * model.bias[0] for coefficient, model in models)
    merged.linear[:] = sum(coefficient * model.linear for coefficient, model in models)
    models_with_crosses = [
        (coefficient * model.cross_scale / cross_scale, model)
        for coefficient, model in models
        if model.shape.factors
    ]
    if not models_with_crosses:
        return merged

    # A plain FM is treated as an FFM whose features are all in one field.
    is_field_aware = merged.factors.ndim == 3
    fields = encoder.feature_fields() if is_field_aware else np.zeros(shape.features, np.uint16)
    factors = merged.factors if is_field_aware else merged.factors[:, None]
    features = np.split(np.argsort(fields, kind="stable"), starts_of(np.bincount(fields))[1:-1])
    importance = np.sqrt(counts + 1).astype(np.float32)[:, None]

    def merge_pair(pair: tuple[int, int]) -> None:
        field, other = pair
        rows = features[field]
        columns = features[other]
        left, right = _stacked_vectors(models_with_crosses, pair, rows, columns)
        left, right = _low_rank(left * importance[rows], right * importance[columns], shape.factors)
        if field == other:  # One vector serves both sides, so only the positive part can be kept.
            left = right = left * ((left * right).sum(axis=0) > 0)
        rank = left.shape[1]
        factors[rows, other, :rank] = left / importance[rows]
        factors[columns, field, :rank] = right / importance[columns]

    used_fields = [field for field in range(len(features)) if len(features[field])]
    pairs = [
        (field, other)
        for field, other in combinations_with_replacement(used_fields, 2)
        if field != other or not is_field_aware or encoder.multi_valued[field]
    ]
    workers.map(merge_pair, pairs)
    return merged


def truncate(weights: Weights, n_factors: int) -> Weights:
    """Return a copy of merged weights with only their strongest factors."""
    smaller = Weights.zeros(weights.shape._replace(factors=n_factors), weights.cross_scale)
    smaller.bias[:] = weights.bias
    smaller.linear[:] = weights.linear
    smaller.factors[:] = weights.factors[..., :n_factors]
    return smaller


def _stacked_vectors(
    models: WeightedModels, fields: tuple[int, int], rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `left` and `right`, such that `left @ right.T` sums the crosses of two fields."""
    field, other = fields
    left = []
    right = []
    for coefficient, model in models:
        architecture = model.architecture
        vectors = architecture.vectors(model, rows, other)
        left.append(architecture.projected(model, vectors, field, other) * np.float32(coefficient))
        right.append(architecture.vectors(model, columns, field))
    return np.hstack(left), np.hstack(right)


def _low_rank(left: np.ndarray, right: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Approximate `left @ right.T` by two matrices with at most `rank` columns.

    This is a randomised SVD that never forms the product, which may be huge.
    """
    if len(left) > len(right):
        new_right, new_left = _low_rank(right, left, rank)
        return new_left, new_right
    gram = right.T @ right
    basis = _range_basis(left, gram, min(len(left), left.shape[1], rank + _OVERSAMPLING))
    projected = (basis.T @ left).astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(projected @ gram @ projected.T)
    singular_values = np.sqrt(np.maximum(eigenvalues[::-1][:rank], 0))
    directions = eigenvectors[:, ::-1][:, :rank]

    is_kept = singular_values > _SINGULAR_VALUE_CUTOFF * singular_values[0] + 1e-20
    roots = np.sqrt(singular_values[is_kept])  # Each side takes one.
    directions = directions[:, is_kept]
    new_left = basis @ (directions * roots).astype(np.float32)
    new_right = right @ (projected.T @ directions / roots).astype(np.float32)
    return new_left, new_right


def _range_basis(left: np.ndarray, gram: np.ndarray, size: int) -> np.ndarray:
    """Return `size` orthonormal columns that nearly span the range of the product."""
    if size == len(left):
        return np.eye(size, dtype=np.float32)
    basis = np.random.default_rng(0).standard_normal((len(left), size), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis, _ = np.linalg.qr(left @ (gram @ (left.T @ basis)))
    return basis
