"""The formulas of poly2, fwfm and hofm in plain NumPy."""

from itertools import combinations

import numpy as np

from factorloom._click.models import poly2
from tests.click import formulas
from tests.click.formulas import tokens


def random_weights(model, n_fields, n_factors, order=2, seed=0):
    weights = formulas.random_weights(model, n_fields, 0 if model == "poly2" else n_factors, order, seed)
    random = np.random.default_rng(seed)
    if model == "poly2":
        weights.shared[0] = random.normal(0, 0.5, weights.shared.shape[1])
    if model == "fwfm":
        strengths = random.normal(0, 0.7, (n_fields, n_fields))
        weights.shared[0, : n_fields**2] = (strengths + strengths.T).ravel()
    return weights


def pair_matrix(weights, factors, shared, fields, values):
    """What each two tokens add to the cross term, above the diagonal. `factors` has a row for each token."""
    model, n_fields = weights.shape.model, weights.shape.fields
    if model == "poly2":
        keys = poly2.keys_of(factors, fields).astype(np.uint64)
        crosses = shared[np.outer(keys, keys) % 2**32 * len(shared) // 2**32]
    elif model == "ffm":
        crosses = np.einsum("ijk,jik->ij", factors[:, fields], factors[:, fields])
    else:
        vectors = factors[:, 0] if model == "hofm" else factors
        crosses = vectors @ vectors.T
    if model == "fwfm":
        strengths = shared[: n_fields**2].reshape(n_fields, n_fields)
        crosses = crosses * strengths[np.ix_(fields, fields)]
    return np.triu(crosses * np.outer(values, values), 1)


def higher_terms(weights, factors, values):
    """For each order above 2, the z whose products of that many make its crosses."""
    scaled = 4 * values / max(1, np.linalg.norm(values))
    orders = range(3, weights.shape.order + 1) if weights.shape.model == "hofm" else ()
    return [(order, factors[:, order - 2] * scaled[:, None]) for order in orders]


def sum_over_sets(z, order):
    """Set by set, or where they are too many, as a coefficient of Π (t + z_i)."""
    if len(z) <= 10:
        return sum(z[list(chosen)].prod(axis=0).sum() for chosen in combinations(range(len(z)), order))
    return sum(np.poly(-lane)[order] for lane in z.T)


def cross(weights, factors, shared, fields, values):
    higher = sum(sum_over_sets(z, order) for order, z in higher_terms(weights, factors, values))
    return weights.cross_scale * (pair_matrix(weights, factors, shared, fields, values).sum() + higher)


def plain_scores(weights, rows):
    def score(features, fields, values):
        crosses = cross(weights, weights.factors[features].astype(float), weights.shared[0], fields, values)
        return weights.bias[0] + weights.linear[features] @ values + crosses

    return np.array([score(*tokens(rows, row)) for row in range(rows.size)])
