"""Scores of encoded candidates beside a context.

With pairwise crosses, score = the context's own score + the candidate's own + a product of their vectors. The
candidate's parts are worked out once for all contexts.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import LINEAR
from factorloom._fm.models.weights import Weights
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.memory import require_memory

Scorer = Callable[[EncodedRows], np.ndarray]


def split_scorer(
    members: Sequence[Weights], rows: EncodedRows, context_fields: np.ndarray
) -> Scorer:
    """From a context's row to scores, members × candidates. The candidates hold none of `context_fields`."""
    if members[0].architecture.is_plain_fm:
        return _SummedScorer(members, rows)
    return functools.partial(
        _in_turn, [_FeatureScorer(member, rows, context_fields) for member in members]
    )


def _in_turn(scorers: Sequence[Scorer], context: EncodedRows) -> np.ndarray:
    return np.array([scorer(context) for scorer in scorers])


class _SummedScorer:
    """In a plain FM every field meets the same vector, so a row's vectors are summed. Members are scored at once."""

    def __init__(self, members: Sequence[Weights], rows: EncodedRows) -> None:
        self._members, first = members, members[0]
        _require_floats(len(members) * rows.size * (first.shape.factors + 2))
        features, columns = np.unique(rows.features, return_inverse=True)
        values = csr_array((rows.token_values(), columns, rows.starts), (rows.size, len(features)))
        self._own = np.array([member.score(rows) for member in members], np.float64)
        self._sums = np.array(
            [(values @ member.factors[features]).T for member in members], np.float32
        )
        self._scales = np.array([[member.cross_scale] for member in members])

    def __call__(self, context: EncodedRows) -> np.ndarray:
        first, values = self._members[0], context.token_values()
        terms = (
            np.array([member.rows_of(context.features) for member in self._members])
            * values[:, None]
        )
        vectors = terms[..., : self._sums.shape[1]]
        sums = vectors.sum(axis=1, dtype=np.float64)
        pairs = (
            np.square(sums).sum(axis=1) - np.square(vectors, dtype=np.float64).sum(axis=(1, 2))
        ) / 2
        crosses = np.einsum("mk,mkc->mc", sums.astype(np.float32), self._sums) + pairs[:, None]
        return (
            self._own
            + terms[..., first.tail + LINEAR].sum(axis=1, keepdims=True)
            + self._scales * crosses
        )


class _FeatureScorer:
    """Each distinct feature among the candidates meets a context once."""

    def __init__(self, weights: Weights, rows: EncodedRows, context_fields: np.ndarray) -> None:
        self._weights, self._context_fields = weights, context_fields
        self._own = weights.score(rows).astype(np.float64) - weights.bias[0]
        features, firsts, columns = np.unique(rows.features, return_index=True, return_inverse=True)
        _require_floats(len(features) * weights.factors[0].size)
        vectors = weights.architecture.candidate_vectors(weights, features, context_fields)
        self._vectors = np.ascontiguousarray(vectors).reshape(len(features), vectors[:1].size)
        self._fields, self._rows = (
            rows.token_fields()[firsts],
            rows._replace(features=columns.astype(np.uint32), values=rows.token_values()),
        )

    def __call__(self, context: EncodedRows) -> np.ndarray:
        weights = self._weights
        by_field = (self._context_fields[:, None] == context.fields) * context.token_values()
        scores = self._own + weights.score(context)[0]
        if self._vectors.size and by_field.size:
            sums = np.tensordot(by_field, weights.factors[context.features], 1)
            facing = weights.architecture.context_vectors(
                weights, sums, self._context_fields
            ) * np.float32(weights.cross_scale)
            facing = np.ascontiguousarray(facing).reshape(weights.shape.fields, -1)
            _add_crosses(
                self._vectors,
                self._fields,
                facing,
                self._rows,
                np.empty(len(self._fields), np.float32),
                scores,
            )
        return scores


def _require_floats(count: int) -> None:
    require_memory(4 * count, "preparing these candidates", "rank them in parts")


@bare_kernel
def _add_crosses(
    vectors: np.ndarray,
    fields: np.ndarray,
    facing: np.ndarray,
    rows: EncodedRows,
    products: np.ndarray,
    scores: np.ndarray,
) -> None:
    for feature in range(len(vectors)):
        own, other, product = vectors[feature], facing[fields[feature]], np.float32(0)
        for lane in range(len(own)):
            product += own[lane] * other[lane]
        products[feature] = product
    for row in range(len(scores)):
        for token in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            scores[row] += products[rows.features[token]] * rows.values[token]
