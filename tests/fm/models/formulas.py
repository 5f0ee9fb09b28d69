"""Each model's cross term in plain NumPy, and random weights and rows to try it on.

A formula takes the model's shape, each token's factors, the shared weights, and the tokens' fields
and values.
"""

import copy
from itertools import combinations

import numpy as np

from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import EncodedRows, Examples
from factorloom._fm.models.base import Shape, architecture
from factorloom._fm.models.poly2 import keys_of
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.epochs import Plan, train
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.threads import Workers

LAYOUTS = ["regular", "valued", "ragged"]
RATE = 0.05


def over_pairs(crosses, values):
    return np.triu(crosses * np.outer(values, values), 1).sum()


def fm(shape, factors, shared, fields, values):
    return over_pairs(factors @ factors.T, values)


def ffm(shape, factors, shared, fields, values):
    return over_pairs(np.einsum("ijk,jik->ij", factors[:, fields], factors[:, fields]), values)


def fwfm(shape, factors, shared, fields, values):
    strengths = shared[: shape.fields**2].reshape(shape.fields, -1)
    return over_pairs(
        factors @ factors.T * (strengths + strengths.T)[np.ix_(fields, fields)] / 2, values
    )


def fmfm(shape, factors, shared, fields, values):
    matrix = shared.reshape(round(len(shared) ** 0.5), -1)
    places = fields[:, None] * -(-shape.factors // 8) * 8 + np.arange(shape.factors)
    blocks = (matrix + matrix.T)[places[:, :, None, None], places] / 2
    return over_pairs(np.einsum("ia,iajb,jb->ij", factors, blocks, factors), values)


def poly2(shape, factors, shared, fields, values):
    keys = keys_of(factors, fields).astype(np.uint64)
    return over_pairs(shared[np.outer(keys, keys) % 2**32 * len(shared) // 2**32], values)


def hofm(shape, factors, shared, fields, values):
    scaled = 4 * values[:, None] / max(1, np.linalg.norm(values))
    higher = sum(
        sum_over_sets(factors[:, order - 2] * scaled, order) for order in range(3, shape.order + 1)
    )
    return fm(shape, factors[:, 0], shared, fields, values) + higher


def sum_over_sets(z, order):
    """Set by set, or where they are too many, as a coefficient of Π (t + z_i)."""
    if len(z) <= 10:
        return sum(
            z[list(chosen)].prod(axis=0).sum() for chosen in combinations(range(len(z)), order)
        )
    return sum(np.poly(-lane)[order] for lane in z.T)


linear = fm


def cross(weights, factors, shared, fields, values):
    return weights.cross_scale * globals()[weights.shape.model](
        weights.shape, factors, shared, fields, values
    )


def tokens(rows, row):
    span = slice(rows.starts[row], rows.starts[row + 1])
    return (
        rows.features[span].astype(int),
        rows.token_fields()[span].astype(int),
        rows.token_values()[span].astype(float),
    )


def plain_scores(weights, rows):
    def score(features, fields, values):
        crosses = cross(
            weights, weights.factors[features].astype(float), weights.shared[0], fields, values
        )
        return weights.bias[0] + weights.linear[features] @ values + crosses

    return np.array([score(*tokens(rows, row)) for row in range(rows.size)])


def random_weights(model, n_fields, n_factors, order=3, seed=0):
    """Shared weights may be tied to each other, so training moves them, rather than noise."""
    named = architecture(model)
    shape = Shape(
        model,
        3 * n_fields + 8,
        n_fields,
        n_factors * named.has_factors,
        order if named.has_order else 2,
    )
    with Workers(1) as workers:
        weights = Weights.random(shape, 0.7 / n_fields, 0.4, seed, workers)
    random = np.random.default_rng(seed)
    if weights.shared.size:
        weights.shared[0] = trained(
            weights, random_rows(shape, "valued", 60, seed), random.normal(0, 9, 60)
        ).shared[0]
    weights.linear[:], weights.bias[0] = random.normal(0, 0.2, shape.features), -0.3
    return weights


def random_rows(shape, layout, size, seed=0):
    """Ragged rows have empty and multi-valued fields, in any order."""
    random = np.random.default_rng(seed)
    lengths = (
        random.integers(0, shape.fields + 6, size)
        if layout == "ragged"
        else np.full(size, shape.fields)
    )
    features = np.concatenate(
        [random.choice(shape.features, length, replace=False) for length in lengths]
    )
    rows = EncodedRows(starts_of(lengths), features.astype(np.uint32))
    if layout != "regular":
        rows = rows._replace(values=random.uniform(-1.5, 1.5, len(features)).astype(np.float32))
    if layout == "ragged":
        rows = rows._replace(
            fields=random.integers(0, shape.fields, len(features)).astype(np.uint16)
        )
    return rows


def trained(
    weights, rows, labels, loss="squared", threads=1, epochs=1, l2=0.0, prior=0.0, **columns
):
    """A copy of the weights after training."""
    after, examples = (
        copy.deepcopy(weights),
        Examples(rows, np.asarray(labels, np.float32), **columns),
    )
    with Workers(threads) as workers:
        train(
            [after],
            Dataset.of(examples, weights.shape.features),
            None,
            Plan(loss, RATE, l2, epochs, prior),
            workers,
        )
    return after


def difference(function, point, place):
    """The score is linear in each single weight, so a difference is exact."""
    nudged = point.astype(float)
    nudged[place] += 1
    return function(nudged) - function(point.astype(float))


def factor_gradient(weights, rows, row, token):
    features, fields, values = tokens(rows, row)
    own = weights.factors[features]

    def score(factors):
        return cross(weights, factors, weights.shared[0], fields, values)

    return np.reshape(
        [difference(score, own, (token, *place)) for place in np.ndindex(own.shape[1:])],
        own.shape[1:],
    )
