"""The models' formulas in plain NumPy, and random rows to try them on."""

from itertools import combinations

import numpy as np

from factorloom._click.data.rows import Rows, starts_of
from factorloom._click.models.base import Shape
from factorloom._click.models.weights import Weights
from factorloom._runtime.threads import Workers

LAYOUTS = ["regular", "valued", "ragged"]


def fm_cross(factors, features, fields, values):
    return sum(
        factors[features[i]] @ factors[features[j]] * values[i] * values[j]
        for i, j in combinations(range(len(features)), 2)
    )


def ffm_cross(factors, features, fields, values):
    facing = factors[features[:, None], fields[None, :]]
    return np.triu(np.einsum("ijk,jik,i,j->ij", facing, facing, values, values), 1).sum()


CROSSES = {"linear": fm_cross, "fm": fm_cross, "ffm": ffm_cross}


def tokens(rows, row):
    span = slice(rows.starts[row], rows.starts[row + 1])
    return (
        rows.features[span].astype(int),
        rows.token_fields()[span].astype(int),
        rows.token_values()[span].astype(float),
    )


def plain_scores(weights, rows, cross=None):
    cross, factors = cross or CROSSES[weights.shape.model], weights.factors.astype(float)

    def score(features, fields, values):
        crosses = weights.cross_scale * cross(factors, features, fields, values)
        return weights.bias[0] + weights.linear[features] @ values + crosses

    return np.array([score(*tokens(rows, row)) for row in range(rows.size)])


def random_weights(model, n_fields, n_factors, order=2, seed=0):
    shape = Shape(model, 3 * n_fields + 8, n_fields, n_factors, order)
    with Workers(1) as workers:
        weights = Weights.random(shape, 0.7 / n_fields, 0.4, seed, workers)
    weights.linear[:] = np.random.default_rng(seed).normal(0, 0.2, shape.features)
    weights.bias[0] = -0.3
    return weights


def random_rows(shape, layout, size, seed=0):
    """Ragged rows have empty and multi-valued fields, in any order."""
    random = np.random.default_rng(seed)
    lengths = random.integers(0, shape.fields + 6, size) if layout == "ragged" else np.full(size, shape.fields)
    features = np.concatenate([random.choice(shape.features, length, replace=False) for length in lengths])
    rows = Rows(starts_of(lengths), features.astype(np.uint32))
    if layout != "regular":
        rows = rows._replace(values=random.uniform(-1.5, 1.5, len(features)).astype(np.float32))
    if layout == "ragged":
        rows = rows._replace(fields=random.integers(0, shape.fields, len(features)).astype(np.uint16))
    return rows
