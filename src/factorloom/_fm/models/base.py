"""What a model must provide.

Every model scores a row as: bias + Σ linear_i x_i + cross_scale × cross term. Models differ only in
their cross term, which is the sum of the interactions, or *crosses*, between a row's features.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import round_up
from factorloom._fm.kernels.dequantise import QuantisedTable
from factorloom._fm.models.ffm_fixed_point import FixedPointTable
from factorloom._fm.models.graph import GraphTokens, Node
from factorloom._fm.models.tokens import Tokens
from factorloom._fm.registry import MODELS

# Features of one field, features of another, and the matrix of their crosses.
Crosses = tuple[np.ndarray, np.ndarray, np.ndarray]
_MAX_CANDIDATES = 512  # features of each field that are searched for the strongest crosses


class Shape(NamedTuple):
    """What decides the size of a model."""

    model: str
    features: int
    fields: int
    factors: int
    order: int = 2


class ReadableWeights(Protocol):
    """The parts of `Weights` that a model uses."""

    shape: Shape
    cross_scale: float
    bias: np.ndarray
    shared: np.ndarray

    @property
    def factors(self) -> np.ndarray: ...
    @property
    def linear(self) -> np.ndarray: ...
    @property
    def squares(self) -> np.ndarray: ...


class Architecture(ABC):
    """One kind of model. The defaults suit FM, which has one vector for each feature.

    A model's file holds a subclass, an instance of it called `MODEL`, and two `inline` kernels:

        cross(buffers, active, count, training)
            returns the cross term. In training it also fills `active.squares`.
        update_factors(buffers, active, count, cross_gradient, rule)
            takes the step that `active.decays` and `active.steps` describe.

    The class of `buffers` tells the passes whose kernels to compile.
    """

    estimator: ClassVar[str] = "FM"  # the family of public estimators that takes it
    keras_layer: ClassVar[str | None] = None
    needs_fields: ClassVar[bool] = False
    has_factors: ClassVar[bool] = True  # It takes `n_factors`, and is linear if that is 0.
    has_order: ClassVar[bool] = False  # It takes `order`.
    is_pairwise: ClassVar[bool] = True  # Every cross is a dot product of two vectors.
    is_plain_fm: ClassVar[bool] = False  # Its cross term is FM's, or it has none.
    on_spark: ClassVar[bool] = True
    can_be_quantised: ClassVar[bool] = True
    # Sizes that its saved shared weights may have, besides the one that its shape gives.
    other_shared_sizes: ClassVar[Container[int]] = ()
    lanes: ClassVar[int] = 8  # A vector is padded to a multiple of this.

    # Size and layout

    def default_factors(self, many_fields: bool) -> int:
        return 16 if self.has_factors else 0

    def has_crosses(self, factors: int | None) -> bool:
        return bool(factors)

    def work(self, shape: Shape) -> int:
        """Return about how many weights a pass visits for each token."""
        return shape.factors

    def factor_floats(self, shape: Shape) -> int:
        """Return the number of floats in a feature's row before its tail."""
        return round_up(shape.factors, self.lanes)

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        """Return a view of the factors in the table, without their padding."""
        return table[:, : shape.factors]

    def shared_weights(self, shape: Shape) -> np.ndarray:
        """Return the initial weights that belong to no single feature, as a flat array."""
        return np.zeros(0, np.float32)

    # Training and scoring

    @abstractmethod
    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> Any:
        """Return one thread's buffers for the kernels, as a named tuple.

        `shared` has two rows: the shared weights and their accumulators.
        """

    def in_fixed_point(
        self, table: np.ndarray, shape: Shape, cross_scale: float
    ) -> FixedPointTable | None:
        """Return the means to train this table in fixed point, if there is a kernel for that."""
        return None

    def score_quantised(
        self,
        weights: ReadableWeights,
        source: QuantisedTable,
        rows: EncodedRows,
        scores: np.ndarray,
    ) -> bool:
        """Fill `scores` in integer arithmetic if there is a kernel for that, and say whether."""
        return False

    def copy_shared(self, weights: ReadableWeights, earlier: ReadableWeights) -> None:
        """Copy the shared weights and accumulators of an earlier model, which may lack fields."""
        weights.shared[:] = earlier.shared

    def shrink(self, weights: ReadableWeights, factor: float) -> None:
        """Multiply the cross term by about this factor, in place."""
        weights.factors[:] *= math.sqrt(factor)

    # Explaining

    def pairs(self, weights: ReadableWeights, tokens: Tokens) -> np.ndarray:
        """Return what each pair of slots adds to the cross term, as rows × slots × slots.

        The diagonal holds the crosses between tokens of one slot.
        """
        vectors = self.vectors(weights, tokens.rows.features, 0) * tokens.values[:, None]
        sums = tokens.by_slot(vectors)
        products = sums @ sums.transpose(0, 2, 1)
        return tokens.correct_diagonal(products, (vectors**2).sum(axis=1))

    def higher_orders(self, weights: ReadableWeights, tokens: Tokens) -> np.ndarray:
        """Return each token's equal share of the crosses of three or more features."""
        return np.zeros(len(tokens.values))

    def vectors(
        self, weights: ReadableWeights, features: np.ndarray, other_field: int
    ) -> np.ndarray:
        """Return the vectors that these features use when crossed with those of a field."""
        return weights.factors[features]

    def projected(
        self, weights: ReadableWeights, vectors: np.ndarray, field: int, other: int
    ) -> np.ndarray:
        """Transform one field's vectors so that dot products with the other's are their crosses."""
        return vectors

    def crosses(
        self,
        members: Sequence[ReadableWeights],
        first: np.ndarray,
        second: np.ndarray,
        field: int,
        other: int,
    ) -> Crosses:
        """Find the strongest crosses between the features `first` and `second` of two fields.

        The members' vectors are laid side by side, so that one product averages over them.
        """

        def scaled_vectors(member: ReadableWeights) -> np.ndarray:
            vectors = self.projected(member, self.vectors(member, first, other), field, other)
            return vectors * member.cross_scale / len(members)

        left = np.hstack([scaled_vectors(member) for member in members])
        right = np.hstack([self.vectors(member, second, field) for member in members])
        rows = _strongest(left, right)
        columns = _strongest(right, left)
        return first[rows], second[columns], left[rows] @ right[columns].T

    def vector_names(self, shape: Shape, fields: dict[int, str]) -> dict[int, str]:
        """Return a column prefix for each of a feature's vectors, by the vector's position."""
        return {0: ""}

    def trained_vectors(self, fields: np.ndarray, multi_valued: np.ndarray) -> np.ndarray:
        """Return a mask, features × vectors, of the vectors that training can have changed."""
        return np.ones((len(fields), 1), bool)

    # Ranking candidates for one context

    def context_vectors(
        self, weights: ReadableWeights, sums: np.ndarray, fields: np.ndarray
    ) -> np.ndarray:
        """Return a vector for each field that sums up a context.

        Its product with a feature's `candidate_vectors` is that feature's crosses with the context.
        `sums` holds Σ v x for each of the context's `fields`.
        """
        return np.tile(sums.sum(axis=0), (weights.shape.fields, 1))

    def candidate_vectors(
        self, weights: ReadableWeights, features: np.ndarray, context_fields: np.ndarray
    ) -> np.ndarray:
        return weights.factors[features]

    # Exporting to ONNX

    def cross_graph(self, weights: ReadableWeights, tokens: GraphTokens) -> Node:
        """Build the cross term: half of all ordered pairs, less each feature with itself."""
        self_crosses = np.zeros(weights.shape.features, np.float32)
        for field in range(weights.shape.fields):
            features = np.flatnonzero(tokens.feature_fields == field)
            vectors = self.vectors(weights, features, field)
            projected = self.projected(weights, vectors, field, field)
            self_crosses[features] = (projected * vectors).sum(axis=1)
        field_sums = tokens.by_field(tokens.vectors(weights.factors))
        all_pairs = self.ordered_pairs_graph(weights, field_sums)
        self_pairs = tokens.features.look_up(self_crosses) * tokens.values * tokens.values
        return (all_pairs - tokens.row_sums(self_pairs)) * 0.5

    def ordered_pairs_graph(self, weights: ReadableWeights, sums: Node) -> Node:
        """Build the sum over all ordered pairs of tokens. `sums` is rows × fields × Σ v x."""
        total = sums.sum(1)
        return (total * total).sum(1)


def _strongest(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the positions of the vectors whose products with `others` have the largest norm."""
    if len(vectors) <= _MAX_CANDIDATES:
        return np.arange(len(vectors))
    squared_norms = np.einsum("ik,ik->i", vectors @ (others.T @ others), vectors)
    return np.argpartition(-squared_norms, _MAX_CANDIDATES)[:_MAX_CANDIDATES]


def architecture(name: str | None) -> Architecture:
    """Return the model of this name, importing its file if need be."""
    if name not in MODELS:
        raise ValueError(f"there is no click model {name!r}")
    return import_module(f"{__package__}.{name}").MODEL


def family(estimator: str) -> list[str]:
    """Return the models that a family of public estimators takes. The first is its default."""
    return [name for name in MODELS if architecture(name).estimator == estimator]
