"""What a click model is: score = bias + Σ linear_i x_i + cross_scale × its cross term."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import round_up
from factorloom._fm.kernels.widening import Codes
from factorloom._fm.models.graph import GraphTokens, Node
from factorloom._fm.models.tokens import Tokens
from factorloom._fm.registry import MODELS

Crosses = tuple[np.ndarray, np.ndarray, np.ndarray]
_CANDIDATES = 512  # of each field, for each field that it faces


class Shape(NamedTuple):
    """What decides the size of a model."""

    model: str
    features: int
    fields: int
    factors: int
    order: int = 2


class Learnt(Protocol):
    """What a model reads of its `Weights`."""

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
    """A model's file holds a subclass, an instance of it called `MODEL`, and two inlined kernels:

        cross(work, active, count, training)        the cross term; when training it also fills `active.squares`
        descend(work, active, count, slope, rule)   the step that `active.keeps` and `active.steps` describe

    `work` is what `buffers` gives, and its class says whose kernels to compile. The defaults here suit one vector for
    each feature.
    """

    estimator: ClassVar[str] = "FM"  # which of the public estimators takes it
    keras_layer: ClassVar[str | None] = None
    needs_fields: ClassVar[bool] = False
    has_factors: ClassVar[bool] = True  # It takes `n_factors`, and is linear if that is 0.
    has_order: ClassVar[bool] = False
    is_pairwise: ClassVar[bool] = True  # Every cross is a dot product of two vectors.
    is_plain_fm: ClassVar[bool] = False  # Its cross term is FM's own, or nothing.
    on_spark: ClassVar[bool] = True
    can_be_rounded: ClassVar[bool] = True  # to 8 or 16 bits
    other_shared_sizes: ClassVar[
        Container[int]
    ] = ()  # that its shared weights may have, whatever its shape
    lanes: ClassVar[int] = 8  # A vector is padded to a multiple of this.

    def default_factors(self, many_fields: bool) -> int:
        return 16 * self.has_factors

    def has_crosses(self, factors: int | None) -> bool:
        return bool(factors)

    def work(self, shape: Shape) -> int:
        """About how many weights are visited for each feature of a row."""
        return shape.factors

    def factor_floats(self, shape: Shape) -> int:
        """The floats in a feature's row before its tail."""
        return round_up(shape.factors, self.lanes)

    def factor_view(self, table: np.ndarray, shape: Shape) -> np.ndarray:
        """The factors in the table, without their padding."""
        return table[:, : shape.factors]

    def shared_weights(self, shape: Shape) -> np.ndarray:
        """Starting weights that belong to no one feature, as a flat array."""
        return np.zeros(0, np.float32)

    @abstractmethod
    def buffers(self, shape: Shape, shared: np.ndarray, longest_row: int) -> Any:
        """One thread's `work`, a named tuple. `shared` is the shared weights over their accumulators."""

    def score_codes(
        self, weights: Learnt, source: Codes, rows: EncodedRows, scores: np.ndarray
    ) -> bool:
        """Score rounded weights without widening them, if it has a kernel for that and for such rows."""
        return False

    def inherit(self, weights: Learnt, earlier: Learnt) -> None:
        """Take over the shared weights, with their accumulators, of a model whose fields are the first of these."""
        weights.shared[:] = earlier.shared

    def shrink(self, weights: Learnt, share: float) -> None:
        """Scale the cross term by about this share."""
        weights.factors[:] *= math.sqrt(share)

    def pairs(self, weights: Learnt, tokens: Tokens) -> np.ndarray:
        """Rows × slots × slots: what each pair of slots adds to the cross term. The diagonal has those within one."""
        vectors = self.vectors(weights, tokens.rows.features, 0) * tokens.values[:, None]
        sums = tokens.by_slot(vectors)
        return tokens.with_own_pairs(sums @ sums.transpose(0, 2, 1), (vectors**2).sum(axis=1))

    def cross_graph(self, weights: Learnt, tokens: GraphTokens) -> Node:
        """The cross term as a graph: half of all ordered pairs, less each feature with itself."""
        selves = np.zeros(weights.shape.features, np.float32)
        for field in range(weights.shape.fields):
            vectors = self.vectors(
                weights, own := np.flatnonzero(tokens.feature_fields == field), field
            )
            selves[own] = (self.projected(weights, vectors, field, field) * vectors).sum(axis=1)
        pairs = self.ordered_pairs_graph(weights, tokens.by_field(tokens.vectors(weights.factors)))
        return (
            pairs - tokens.row_sums(tokens.features.look_up(selves) * tokens.values * tokens.values)
        ) * 0.5

    def ordered_pairs_graph(self, weights: Learnt, sums: Node) -> Node:
        """`sums` is rows × fields × Σ v x."""
        total = sums.sum(1)
        return (total * total).sum(1)

    def higher_orders(self, weights: Learnt, tokens: Tokens) -> np.ndarray:
        """For each token, its even share of the crosses of three or more features."""
        return np.zeros(len(tokens.owners))

    def vectors(self, weights: Learnt, features: np.ndarray, facing: int) -> np.ndarray:
        """The vectors with which these features meet those of a field."""
        return weights.factors[features]

    def projected(self, weights: Learnt, vectors: np.ndarray, field: int, other: int) -> np.ndarray:
        """One field's vectors, such that their dot products with the other's are their crosses."""
        return vectors

    def crosses(
        self,
        members: Sequence[Learnt],
        first: np.ndarray,
        second: np.ndarray,
        field: int,
        other: int,
    ) -> Crosses:
        """Of these features of two fields, those whose crosses are strongest, and the matrix of what those add."""

        def strongest(own: np.ndarray, facing: np.ndarray) -> np.ndarray:
            if len(own) <= _CANDIDATES:
                return np.arange(len(own))
            return np.argpartition(
                -np.einsum("ik,ik->i", own @ (facing.T @ facing), own), _CANDIDATES
            )[:_CANDIDATES]

        def scaled(member: Learnt) -> np.ndarray:
            return (
                self.projected(member, self.vectors(member, first, other), field, other)
                * member.cross_scale
            )

        left = np.hstack([scaled(member) / len(members) for member in members])
        right = np.hstack([self.vectors(member, second, field) for member in members])
        rows, columns = strongest(left, right), strongest(right, left)
        return first[rows], second[columns], left[rows] @ right[columns].T

    def context_vectors(self, weights: Learnt, sums: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """For each field, the vector whose product with its `candidate_vectors` gives their crosses with a context.

        `sums` holds Σ v x for each of the context's `fields`.
        """
        return np.tile(sums.sum(axis=0), (weights.shape.fields, 1))

    def candidate_vectors(
        self, weights: Learnt, features: np.ndarray, context_fields: np.ndarray
    ) -> np.ndarray:
        return weights.factors[features]

    def vector_names(self, shape: Shape, fields: dict[int, str]) -> dict[int, str]:
        """A prefix for the columns of each of a feature's vectors, by its position among them."""
        return {0: ""}

    def trained_vectors(self, fields: np.ndarray, multi_valued: np.ndarray) -> np.ndarray:
        """Features × vectors: which of them can have left their random start."""
        return np.ones((len(fields), 1), bool)


def architecture(name: str | None) -> Architecture:
    if name not in MODELS:
        raise ValueError(f"there is no click model {name!r}")
    return import_module(f"{__package__}.{name}").MODEL


def family(estimator: str) -> list[str]:
    """The models that a public estimator takes. The first is its default."""
    return [name for name in MODELS if architecture(name).estimator == estimator]
