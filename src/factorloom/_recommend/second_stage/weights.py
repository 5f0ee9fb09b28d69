"""Creating and loading the weights of a second stage's factorization machine."""

import numpy as np

from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

MAX_MAGNITUDE = 1e4  # A stored number that is larger than this shows a damaged file.
_INITIAL_DEVIATION = 0.05


def initial_weights(shape: Shape, cross_scale: float, seed: int) -> Weights:
    """Return zero linear weights and small random factors."""
    with Workers(1) as workers:
        return Weights.random(shape, cross_scale, _INITIAL_DEVIATION, seed, workers)


def load_weights(contents: Contents, n_features: int, n_fields: int) -> Weights:
    """Read a machine's weights, and check that they are a plain FM of this size."""
    weights = Weights.from_contents(contents.part("weights"))
    numbers = np.concatenate([weights.table.ravel(), weights.bias, [weights.cross_scale]])
    expected = Shape("fm", n_features, n_fields, weights.shape.factors)
    if weights.shape != expected or not (abs(numbers) < MAX_MAGNITUDE).all():
        raise ValueError("the second stage's weights do not fit its signals")
    return weights
