"""A weighted sum of models' scores as one model.

For each pair of fields, the members' crosses add up to one matrix of values × values, of low rank. Its best
approximation of rank k, with each value weighed by its count, is a pair of an FFM's vectors. So a blend costs one model
to store and to score, and works wherever a single one does.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from factorloom._fm.model import Encoder
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.threads import Workers

Terms = Sequence[tuple[float, Weights]]
_SPARE_RANK = 8  # of the random subspace, beyond the rank that is kept
_NEGLIGIBLE = 1e-5  # beside the largest singular value


def merged(
    terms: Terms,
    shape: Shape,
    cross_scale: float,
    encoder: Encoder,
    counts: np.ndarray,
    workers: Workers,
) -> Weights:
    """Σ coefficient × score, in a shape with one vector for each feature, or one for each field that it faces.

    Vectors are in falling order of strength, so that their first factors are the best model of fewer.
    """
    result, roots = (
        Weights.zeros(shape, cross_scale),
        np.sqrt(counts + 1).astype(np.float32)[:, None],
    )
    result.bias[0] = sum(coefficient * member.bias[0] for coefficient, member in terms)
    result.linear[:] = sum(coefficient * member.linear for coefficient, member in terms)
    crossed = [(coefficient, member) for coefficient, member in terms if member.shape.factors]
    by_field = result.factors.ndim == 3
    fields = encoder.feature_fields() * by_field
    features = np.split(np.argsort(fields, kind="stable"), starts_of(np.bincount(fields))[1:-1])
    factors = result.factors if by_field else result.factors[:, None]

    def merge_pair(pair: tuple[int, int]) -> None:
        (field, other), (first, second) = pair, (features[each] for each in pair)
        left, right = [], []
        for coefficient, member in crossed:
            model, scale = (
                member.architecture,
                np.float32(coefficient * member.cross_scale / cross_scale),
            )
            left.append(
                model.projected(member, model.vectors(member, first, other), field, other) * scale
            )
            right.append(model.vectors(member, second, field))
        rows, columns = _factorised(
            np.hstack(left) * roots[first], np.hstack(right) * roots[second], shape.factors
        )
        if (
            field == other
        ):  # One vector must serve both sides, so only the positive part can be kept.
            rows = columns = rows * ((rows * columns).sum(axis=0) > 0)
        factors[first, other, : rows.shape[1]] = rows / roots[first]
        factors[second, field, : rows.shape[1]] = columns / roots[second]

    pairs = combinations_with_replacement(
        [field for field, own in enumerate(features) if len(own)], 2
    )
    meeting = [
        pair
        for pair in pairs
        if pair[0] != pair[1] or not by_field or encoder.multi_valued[pair[0]]
    ]
    workers.map(merge_pair, meeting if crossed else [])
    return result


def truncated(weights: Weights, factors: int) -> Weights:
    """Merged weights with only their strongest factors."""
    fewer = Weights.zeros(weights.shape._replace(factors=factors), weights.cross_scale)
    fewer.bias[:], fewer.linear[:], fewer.factors[:] = (
        weights.bias,
        weights.linear,
        weights.factors[..., :factors],
    )
    return fewer


def _factorised(left: np.ndarray, right: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Two sides of at most this rank whose product is nearest to `left @ right.T`, by a randomised SVD."""
    if len(left) > len(right):
        return _factorised(right, left, rank)[::-1]
    gram, size = right.T @ right, min(len(left), left.shape[1], rank + _SPARE_RANK)
    basis = (
        np.eye(size, dtype=np.float32)
        if size == len(left)
        else np.random.default_rng(0).standard_normal((len(left), size), np.float32)
    )
    for _ in range(0 if size == len(left) else 2):
        basis = np.linalg.qr(left @ (gram @ (left.T @ basis)))[0]
    inner = (basis.T @ left).astype(np.float64)
    squares, turn = np.linalg.eigh(inner @ gram @ inner.T)
    values, turn = np.sqrt(np.maximum(squares[::-1][:rank], 0)), turn[:, ::-1][:, :rank]
    live = values > _NEGLIGIBLE * values[0] + 1e-20
    halves, turn = np.sqrt(values[live]), turn[:, live]
    return basis @ (turn * halves).astype(np.float32), right @ (inner.T @ turn / halves).astype(
        np.float32
    )
