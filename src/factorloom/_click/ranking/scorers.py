"""Scores of encoded candidates beside a context.

With pairwise crosses, score = the context's own score + the candidate's own + a product of their vectors. The
candidate's parts are worked out once for all contexts.
"""

import numpy as np
from scipy.sparse import csr_array

from factorloom._click.data.rows import Rows
from factorloom._click.models.weights import Weights
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.memory import require_memory


class SplitScorer:
    """The candidates hold no field of the context's. Each distinct feature among them meets a context once."""

    def __init__(self, weights: Weights, rows: Rows, context_fields: np.ndarray) -> None:
        self._weights, self._context_fields = weights, context_fields
        self._own = weights.score(rows).astype(np.float64) - weights.bias[0]
        features, firsts, columns = np.unique(rows.features, return_index=True, return_inverse=True)
        require_memory(4 * len(features) * weights.factors[0].size, "preparing these candidates", "rank them in parts")
        vectors = weights.architecture.candidate_vectors(weights, features, context_fields)
        self._vectors = np.ascontiguousarray(vectors).reshape(len(features), vectors[:1].size)
        self._fields, self._rows = (
            rows.token_fields()[firsts],
            rows._replace(features=columns.astype(np.uint32), values=rows.token_values()),
        )
        if weights.architecture.is_plain_fm:  # Every field meets the same vector, so a candidate's own can be summed.
            sums = csr_array((self._rows.values, columns, rows.starts), (rows.size, len(features))) @ self._vectors
            each = Rows.regular(np.arange(rows.size)[:, None])
            self._vectors, self._fields, self._rows = (
                sums,
                each.token_fields(),
                each._replace(values=each.token_values()),
            )

    def scores(self, context: Rows, by_field: np.ndarray) -> np.ndarray:
        """`by_field` is context fields × the context's tokens, and holds their values."""
        weights = self._weights
        scores = self._own + weights.score(context)[0]
        if self._vectors.size and by_field.size:
            sums = np.tensordot(by_field, weights.factors[context.features], 1)
            facing = weights.architecture.context_vectors(weights, sums, self._context_fields) * np.float32(
                weights.cross_scale
            )
            facing = np.ascontiguousarray(facing).reshape(weights.shape.fields, -1)
            _add_crosses(
                self._vectors, self._fields, facing, self._rows, np.empty(len(self._fields), np.float32), scores
            )
        return scores


@bare_kernel
def _add_crosses(
    vectors: np.ndarray, fields: np.ndarray, facing: np.ndarray, rows: Rows, products: np.ndarray, scores: np.ndarray
) -> None:
    for feature in range(len(vectors)):
        own, other, product = vectors[feature], facing[fields[feature]], np.float32(0)
        for lane in range(len(own)):
            product += own[lane] * other[lane]
        products[feature] = product
    for row in range(len(scores)):
        for token in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            scores[row] += products[rows.features[token]] * rows.values[token]
