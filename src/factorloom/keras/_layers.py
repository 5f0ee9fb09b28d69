"""The layers. They use only `keras.ops`, so they run on any back end and device."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from factorloom._fm.solvers.defaults import INIT_STD
from factorloom.errors import InputError

_SHARED_DOCSTRING = """

    The input is a dict of rows × tokens arrays, as `encode` returns. `features` holds indices.
    `values` is optional: its default is 1, and 0 pads a row. `fields` is optional: its default is
    each token's position. The output is rows × 1 scores.

    Args:
        n_features: The size of the vocabulary.
        n_fields: The number of fields.
        n_factors: The length of each factor vector.
        cross_scale: A constant that multiplies the cross term.
        l2: The penalty on a feature's factors for each use of it.
        return_vectors: Also return each row's factors, summed by field and flattened, as input
            for a deep tower.
        bounds: The lowest and the highest score, as for ratings. They do not affect gradients.
    """


class _FactorizationLayer(keras.layers.Layer):
    def __init__(
        self,
        n_features: int,
        n_fields: int,
        n_factors: int,
        *,
        cross_scale: float = 1.0,
        l2: float = 0.0,
        return_vectors: bool = False,
        bounds: Sequence[float] = (),
        **layer_arguments: Any,
    ) -> None:
        if min(n_features, n_fields, n_factors) < 1:
            raise InputError("n_features, n_fields and n_factors must each be 1 or more")
        super().__init__(**layer_arguments)
        self.n_features = int(n_features)
        self.n_fields = int(n_fields)
        self.n_factors = int(n_factors)
        self.cross_scale = float(cross_scale)
        self.l2 = float(l2)
        self.return_vectors = return_vectors
        self.bounds = tuple(map(float, bounds))
        self.bias = self.add_weight(name="bias", shape=(1,), initializer="zeros")
        self.linear = self.add_weight(name="linear", shape=(self.n_features,), initializer="zeros")
        self.factors = self.add_weight(
            name="factors",
            shape=(self.n_features, self._width),
            initializer=keras.initializers.RandomNormal(stddev=INIT_STD),
        )
        self.built = True

    @property
    def _width(self) -> int:
        """The number of factors that one feature has in all."""
        raise NotImplementedError

    def _sum_over_ordered_pairs(self, vectors: Any, field_mask: Any) -> Any:
        """Return each row's sum of crosses, in which every pair of tokens counts twice.

        `vectors` is rows × tokens × width. `field_mask` is rows × tokens × fields, and one-hot. It
        is None if there is one token for each field, in order.
        """
        raise NotImplementedError

    def call(self, inputs: dict[str, Any]) -> Any:
        features = ops.cast(inputs["features"], "int32")
        linear = ops.take(self.linear, features, axis=0)
        vectors = ops.take(self.factors, features, axis=0)
        if "values" in inputs:
            linear = linear * inputs["values"]
            vectors = vectors * inputs["values"][:, :, None]
        field_mask = None
        if "fields" in inputs:
            field_mask = ops.one_hot(inputs["fields"], self.n_fields, dtype=vectors.dtype)

        cross = self._sum_over_ordered_pairs(vectors, field_mask)[:, None] * (self.cross_scale / 2)
        if "scales" in inputs:  # Imported models scale a row's pairs by its norm.
            cross *= inputs["scales"]
        if self.l2:
            squared_norms = ops.sum(ops.square(vectors), axis=(1, 2))
            self.add_loss(self.l2 / 2 * ops.mean(squared_norms))
        score = self.bias + ops.sum(linear, axis=1, keepdims=True) + cross
        if self.bounds:
            score = score + ops.stop_gradient(ops.clip(score, *self.bounds) - score)
        if self.return_vectors:
            field_vectors = _sum_by_field(vectors, field_mask)
            return score, ops.reshape(field_vectors, (-1, self.n_fields * self._width))
        return score

    def compute_output_shape(self, input_shape: dict[str, Any]) -> Any:
        rows = input_shape["features"][0]
        if self.return_vectors:
            return (rows, 1), (rows, self.n_fields * self._width)
        return (rows, 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "n_features": self.n_features,
            "n_fields": self.n_fields,
            "n_factors": self.n_factors,
            "cross_scale": self.cross_scale,
            "l2": self.l2,
            "return_vectors": self.return_vectors,
            "bounds": self.bounds,
        }


@keras.saving.register_keras_serializable("factorloom")
class FMLayer(_FactorizationLayer):
    __module__ = "factorloom.keras"  # A saved Keras model records this name.
    __doc__ = (
        "A factorization machine: a bias, a weight for each feature, and the crosses of all pairs."
        + _SHARED_DOCSTRING
    )

    @property
    def _width(self) -> int:
        return self.n_factors

    def _sum_over_ordered_pairs(self, vectors: Any, field_mask: Any) -> Any:
        square_of_sum = ops.square(ops.sum(vectors, axis=1))
        sum_of_squares = ops.sum(ops.square(vectors), axis=1)
        return ops.sum(square_of_sum - sum_of_squares, axis=1)


@keras.saving.register_keras_serializable("factorloom")
class FFMLayer(_FactorizationLayer):
    __module__ = "factorloom.keras"
    __doc__ = (
        "A field-aware factorization machine: each feature has a vector for every field."
        + _SHARED_DOCSTRING
    )

    @property
    def _width(self) -> int:
        return self.n_fields * self.n_factors

    def _sum_over_ordered_pairs(self, vectors: Any, field_mask: Any) -> Any:
        # by_fields[row, f, g] is the sum of the vectors that field f's tokens have for field g.
        shape = (-1, self.n_fields, self.n_fields, self.n_factors)
        by_fields = ops.reshape(_sum_by_field(vectors, field_mask), shape)
        field_pairs = ops.sum(by_fields * ops.transpose(by_fields, (0, 2, 1, 3)), axis=3)
        # That has paired each token with itself too, which must be taken out.
        if field_mask is None:
            off_diagonal = 1 - ops.eye(self.n_fields, dtype=field_pairs.dtype)
            return ops.sum(field_pairs * off_diagonal, axis=(1, 2))
        self_pairs = ops.square(vectors) * ops.repeat(field_mask, self.n_factors, axis=2)
        return ops.sum(field_pairs, axis=(1, 2)) - ops.sum(self_pairs, axis=(1, 2))


def _sum_by_field(vectors: Any, field_mask: Any) -> Any:
    """Return rows × fields × width: the sum of the vectors of each field's tokens."""
    if field_mask is None:
        return vectors
    return ops.einsum("rtf,rtw->rfw", field_mask, vectors)
