"""Scoring many candidates for one context, without repeating the context in each row.

When all crosses are pairs, a score is the context's own score, plus the candidate's own score, plus
a dot product of their vectors. The candidates' parts are computed once, for all contexts.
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


def make_scorer(
    members: Sequence[Weights], candidates: EncodedRows, context_fields: np.ndarray
) -> Scorer:
    """Return a function from a context's row to scores, as members × candidates.

    The candidates must have none of `context_fields`.
    """
    if members[0].architecture.is_plain_fm:
        return _FMScorer(members, candidates)
    scorers = [_FieldAwareScorer(member, candidates, context_fields) for member in members]
    return functools.partial(_score_with_each, scorers)


def _score_with_each(scorers: Sequence[Scorer], context: EncodedRows) -> np.ndarray:
    return np.array([scorer(context) for scorer in scorers])


class _FMScorer:
    """In a plain FM a feature has one vector, so a candidate is just the sum of its vectors."""

    def __init__(self, members: Sequence[Weights], candidates: EncodedRows) -> None:
        self._members = members
        self._n_factors = members[0].shape.factors
        self._linear_column = members[0].tail + LINEAR
        _require_floats(len(members) * candidates.size * (self._n_factors + 2))
        features, columns = np.unique(candidates.features, return_inverse=True)
        values = csr_array(
            (candidates.token_values(), columns, candidates.starts),
            shape=(candidates.size, len(features)),
        )
        scores = [member.score(candidates) for member in members]
        sums = [(values @ member.factors[features]).T for member in members]
        self._candidate_scores = np.array(scores, np.float64)  # These include the bias.
        self._candidate_sums = np.array(sums, np.float32)  # members × factors × candidates
        self._cross_scales = np.array([[member.cross_scale] for member in members])

    def __call__(self, context: EncodedRows) -> np.ndarray:
        weights = np.array([member.rows_of(context.features) for member in self._members])
        weighted = weights * context.token_values()[:, None]  # members × tokens × weights
        linear = weighted[..., self._linear_column].sum(axis=1, keepdims=True)

        vectors = weighted[..., : self._n_factors]
        sums = vectors.sum(axis=1, dtype=np.float64)
        squares = np.square(vectors, dtype=np.float64).sum(axis=(1, 2))
        within_context = (np.square(sums).sum(axis=1) - squares) / 2
        with_candidates = np.einsum("mk,mkc->mc", sums.astype(np.float32), self._candidate_sums)
        crosses = with_candidates + within_context[:, None]
        return self._candidate_scores + linear + self._cross_scales * crosses


class _FieldAwareScorer:
    """Crosses each distinct feature of the candidates with the context once."""

    def __init__(
        self, weights: Weights, candidates: EncodedRows, context_fields: np.ndarray
    ) -> None:
        self._weights = weights
        self._context_fields = context_fields
        self._candidate_scores = weights.score(candidates).astype(np.float64) - weights.bias[0]
        features, first_tokens, renumbered = np.unique(
            candidates.features, return_index=True, return_inverse=True
        )
        _require_floats(len(features) * weights.factors[0].size)
        vectors = weights.architecture.candidate_vectors(weights, features, context_fields)
        self._vectors = np.ascontiguousarray(vectors).reshape(len(features), vectors[:1].size)
        self._fields = candidates.token_fields()[first_tokens]
        self._candidates = candidates._replace(
            features=renumbered.astype(np.uint32), values=candidates.token_values()
        )

    def __call__(self, context: EncodedRows) -> np.ndarray:
        weights = self._weights
        scores = self._candidate_scores + weights.score(context)[0]
        values_by_field = (self._context_fields[:, None] == context.fields) * context.token_values()
        if not self._vectors.size or not values_by_field.size:
            return scores
        sums = np.tensordot(values_by_field, weights.factors[context.features], 1)
        context_vectors = weights.architecture.context_vectors(weights, sums, self._context_fields)
        context_vectors = np.ascontiguousarray(context_vectors * np.float32(weights.cross_scale))
        context_vectors = context_vectors.reshape(weights.shape.fields, -1)
        products = np.empty(len(self._fields), np.float32)
        _add_crosses(
            self._vectors, self._fields, context_vectors, self._candidates, products, scores
        )
        return scores


def _require_floats(count: int) -> None:
    require_memory(4 * count, "preparing these candidates", "rank them in parts")


@bare_kernel
def _add_crosses(
    vectors: np.ndarray,
    fields: np.ndarray,
    context_vectors: np.ndarray,
    candidates: EncodedRows,
    products: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add each candidate's crosses with the context to `scores`. `products` is scratch space."""
    for feature in range(len(vectors)):
        vector = vectors[feature]
        context_vector = context_vectors[fields[feature]]
        product = np.float32(0)
        for factor in range(len(vector)):
            product += vector[factor] * context_vector[factor]
        products[feature] = product
    for row in range(len(scores)):
        start = np.uint64(candidates.starts[row])
        stop = np.uint64(candidates.starts[row + 1])
        for token in range(start, stop):
            scores[row] += products[candidates.features[token]] * candidates.values[token]
