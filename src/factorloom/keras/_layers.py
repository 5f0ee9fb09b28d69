"""The layers. They use `keras.ops` alone, and so run on any back end and device."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from factorloom._fm.solvers.defaults import INIT_STD
from factorloom.errors import InputError

_ARGUMENTS = """

    The input is a dict of rows × tokens arrays, as `encode` gives it: `features` (indices) and, optionally, `values`
    (1 if absent; 0 pads a row) and `fields` (a token's position if absent). The output is rows × 1 scores.

    Args:
        n_features: The size of the vocabulary.
        n_fields: The number of fields.
        n_factors: The length of each factor vector.
        cross_scale: A constant that multiplies the cross term.
        l2: The penalty on a feature's factors for each use of it.
        return_vectors: Also give each row's factors, summed by field and flattened, as input for a deep tower.
        bounds: The least and the greatest score, as for ratings. Gradients pass as if there were none.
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
        self.n_features, self.n_fields, self.n_factors = (
            int(n_features),
            int(n_fields),
            int(n_factors),
        )
        self.cross_scale, self.l2, self.return_vectors = (
            float(cross_scale),
            float(l2),
            return_vectors,
        )
        self.bounds = tuple(map(float, bounds))
        self.bias = self.add_weight(name="bias", shape=(1,), initializer="zeros")
        self.linear = self.add_weight(name="linear", shape=(self.n_features,), initializer="zeros")
        start = keras.initializers.RandomNormal(stddev=INIT_STD)
        self.factors = self.add_weight(
            name="factors", shape=(self.n_features, self._width), initializer=start
        )
        self.built = True

    @property
    def _width(self) -> int:
        raise NotImplementedError

    def _twice_the_cross(self, tokens: Any, members: Any) -> Any:
        raise NotImplementedError

    def call(self, inputs: dict[str, Any]) -> Any:
        features = ops.cast(inputs["features"], "int32")
        linear, tokens = (
            ops.take(self.linear, features, axis=0),
            ops.take(self.factors, features, axis=0),
        )
        if "values" in inputs:
            linear, tokens = linear * inputs["values"], tokens * inputs["values"][:, :, None]
        members = (
            ops.one_hot(inputs["fields"], self.n_fields, dtype=tokens.dtype)
            if "fields" in inputs
            else None
        )
        cross = self._twice_the_cross(tokens, members)[:, None] * (self.cross_scale / 2)
        if "scales" in inputs:  # Imported models scale a row's pairs by its norm.
            cross *= inputs["scales"]
        if self.l2:
            self.add_loss(self.l2 / 2 * ops.mean(ops.sum(ops.square(tokens), axis=(1, 2))))
        score = self.bias + ops.sum(linear, axis=1, keepdims=True) + cross
        if self.bounds:
            score = score + ops.stop_gradient(ops.clip(score, *self.bounds) - score)
        if self.return_vectors:
            return score, ops.reshape(_by_field(tokens, members), (-1, self.n_fields * self._width))
        return score

    def compute_output_shape(self, input_shape: dict[str, Any]) -> Any:
        rows = input_shape["features"][0]
        return (
            ((rows, 1), (rows, self.n_fields * self._width)) if self.return_vectors else (rows, 1)
        )

    def get_config(self) -> dict[str, Any]:
        own = (
            "n_features",
            "n_fields",
            "n_factors",
            "cross_scale",
            "l2",
            "return_vectors",
            "bounds",
        )
        return super().get_config() | {name: getattr(self, name) for name in own}


@keras.saving.register_keras_serializable("factorloom")
class FMLayer(_FactorizationLayer):
    __doc__ = (
        "A factorization machine: a bias, a weight for each feature, and the crosses of all pairs."
        + _ARGUMENTS
    )

    @property
    def _width(self) -> int:
        return self.n_factors

    def _twice_the_cross(self, tokens: Any, members: Any) -> Any:
        return ops.sum(
            ops.square(ops.sum(tokens, axis=1)) - ops.sum(ops.square(tokens), axis=1), axis=1
        )


@keras.saving.register_keras_serializable("factorloom")
class FFMLayer(_FactorizationLayer):
    __doc__ = (
        "A field-aware factorization machine: each feature has a vector for every field."
        + _ARGUMENTS
    )

    @property
    def _width(self) -> int:
        return self.n_fields * self.n_factors

    def _twice_the_cross(self, tokens: Any, members: Any) -> Any:
        """All ordered pairs of tokens, a pair of fields at a time, less each token with itself."""
        facing = ops.reshape(
            _by_field(tokens, members), (-1, self.n_fields, self.n_fields, self.n_factors)
        )
        pairs = ops.sum(facing * ops.transpose(facing, (0, 2, 1, 3)), axis=3)
        if members is None:
            return ops.sum(pairs * (1 - ops.eye(self.n_fields, dtype=pairs.dtype)), axis=(1, 2))
        own = ops.square(tokens) * ops.repeat(members, self.n_factors, axis=2)
        return ops.sum(pairs, axis=(1, 2)) - ops.sum(own, axis=(1, 2))


def _by_field(tokens: Any, members: Any) -> Any:
    return tokens if members is None else ops.einsum("rtf,rtw->rfw", members, tokens)


for _class in (FMLayer, FFMLayer):
    _class.__module__ = "factorloom.keras"  # A saved Keras model names its classes, so they go by their public names.
