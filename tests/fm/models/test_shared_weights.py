"""The exact steps of the weights that belong to no one feature."""

import numpy as np
import pytest

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import STARTING_SQUARES, Weights
from factorloom._runtime.threads import Workers
from tests.fm.models.formulas import (
    LAYOUTS,
    RATE,
    cross,
    difference,
    plain_scores,
    random_rows,
    random_weights,
    tokens,
    trained,
)

SIZES = [(1, 3), (2, 1), (2, 33), (7, 16), (41, 1), (41, 5), (41, 33)]
L2 = 0.02


def one_step(weights, layout):
    """The weights after one row, that row's tokens, and the gradient of the loss."""
    rows = random_rows(weights.shape, layout, 1, seed=4)
    return trained(weights, rows, [1], l2=L2), tokens(rows, 0), plain_scores(weights, rows)[0] - 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_fields", "n_factors"), SIZES)
def test_field_strengths_step_along_the_finite_difference_gradient(n_fields, n_factors, layout):
    weights = random_weights("fwfm", n_fields, n_factors)
    after, (features, fields, values), loss_gradient = one_step(weights, layout)

    def score(shared):
        return cross(weights, weights.factors[features].astype(float), shared, fields, values)

    for field, other in np.random.default_rng(0).choice(fields, (12, 2)):
        places = list({field * n_fields + other, other * n_fields + field})
        gradient = loss_gradient * difference(score, weights.shared[0], places)
        expected = weights.shared[0, places] - RATE * gradient / np.sqrt(
            STARTING_SQUARES[1] + gradient**2
        )
        np.testing.assert_allclose(after.shared[0, places], expected, atol=2e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_fields", [1, 2, 41, 90])
def test_pair_weights_step_along_the_finite_difference_gradient(n_fields, layout):
    weights = random_weights("poly2", n_fields, 0)
    after, (features, fields, values), loss_gradient = one_step(weights, layout)
    moved, pairs = (
        np.flatnonzero(after.shared[0] != weights.shared[0]),
        len(features) * (len(features) - 1) // 2,
    )
    assert 0.99 * pairs <= len(moved) <= pairs
    np.testing.assert_array_equal(after.factors, weights.factors)

    def score(shared):
        return cross(weights, weights.factors[features], shared, fields, values)

    for slot in moved[:: max(1, pairs // 4)]:
        gradient = loss_gradient * difference(score, weights.shared[0], slot)
        step = 4 * RATE / np.sqrt(STARTING_SQUARES[1] + gradient**2)
        assert after.shared[0, slot] == pytest.approx(
            weights.shared[0, slot] * (1 - step * L2) - step * gradient, abs=2e-5
        )


def test_poly2_spreads_pairs_evenly_over_its_table():
    with Workers(1) as workers:
        weights = Weights.random(Shape("poly2", 600, 2, 0), 1.0, 0.05, 0, workers)
    slots = weights.shared.shape[1]
    weights.shared[0] = np.arange(slots)
    grid = np.stack(np.meshgrid(np.arange(300), np.arange(300, 600)), axis=-1).reshape(-1, 2)
    used = len(np.unique(weights.score(EncodedRows.from_matrix(grid))))
    assert used == pytest.approx(slots * (1 - np.exp(-len(grid) / slots)), rel=0.01)


@pytest.mark.parametrize("name", ["fwfm", "fmfm"])
def test_crosses_agree_with_the_score_when_threads_left_the_shared_matrix_asymmetric(name):
    weights = random_weights(name, 2, 3)
    weights.shared[0] *= np.random.default_rng(0).uniform(0.5, 1.5, weights.shared.shape[1])
    model, (left, right) = weights.architecture, weights.factors[:2]
    linear = weights.bias[0] + weights.linear[:2].sum()
    score = weights.score(EncodedRows.from_matrix(np.array([[0, 1]])))[0]
    expected = pytest.approx((score - linear) / weights.cross_scale, abs=1e-5)
    assert model.projected(weights, left[None], 0, 1)[0] @ right == expected
    assert model.context_vectors(weights, left[None], np.array([0]))[1] @ right == expected
