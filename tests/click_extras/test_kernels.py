import copy

import numpy as np
import pytest

from factorloom._click.data.dataset import Dataset
from factorloom._click.data.rows import Examples, Rows, join_rows
from factorloom._click.models.base import Shape
from factorloom._click.models.weights import STARTING_SQUARES, Weights
from factorloom._click.solvers.epochs import Plan, train
from factorloom._runtime.threads import Workers
from tests.click.formulas import LAYOUTS, random_rows, tokens
from tests.click_extras.formulas import cross, plain_scores, random_weights

SIZES = [(1, 3), (2, 1), (2, 33), (7, 16), (41, 1), (41, 5), (41, 33)]
FACTORISED = [("fwfm", 2), ("hofm", 2), ("hofm", 3), ("hofm", 5), ("hofm", 8)]
RATE, L2 = 0.05, 0.02


def trained(weights, examples, l2=0.0):
    after = copy.deepcopy(weights)
    with Workers(1) as workers:
        train(after, Dataset.of(examples, weights.shape.features), None, Plan("squared", RATE, l2, 1), workers)
    return after


def one_step(weights, layout):
    """The weights after one row, that row's tokens, and the slope of the loss."""
    rows = random_rows(weights.shape, layout, 1, seed=4)
    after = trained(weights, Examples(rows, np.ones(1, np.float32)), L2)
    return after, tokens(rows, 0), plain_scores(weights, rows)[0] - 1


def difference(function, point, place):
    """The score is linear in each single weight, so a difference is exact."""
    nudged = point.astype(float)
    nudged[place] += 1
    return function(nudged) - function(point.astype(float))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_fields", "n_factors"), SIZES)
@pytest.mark.parametrize(("model", "order"), [*FACTORISED, ("poly2", 2)])
def test_scores_equal_the_formula(model, order, n_fields, n_factors, layout):
    weights = random_weights(model, n_fields, n_factors, order)
    rows = random_rows(weights.shape, layout, 5)
    np.testing.assert_allclose(weights.score(rows), plain_scores(weights, rows), atol=5e-5, rtol=2e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_fields", "n_factors"), SIZES[:-1])
@pytest.mark.parametrize(("model", "order"), [*FACTORISED[:3], FACTORISED[-1]])
def test_factors_step_along_the_finite_difference_gradient(model, order, n_fields, n_factors, layout):
    weights = random_weights(model, n_fields, n_factors, order)
    after, (features, fields, values), slope = one_step(weights, layout)
    own = weights.factors[features]

    def score(factors):
        return cross(weights, factors, weights.shared[0], fields, values)

    last = len(features) - 1
    gradient = slope * np.array([difference(score, own, (last, *place)) for place in np.ndindex(own.shape[1:])])
    step = RATE / np.sqrt(STARTING_SQUARES[1] + np.mean(gradient**2))
    expected = own[last].ravel() * (1 - step * L2) - step * gradient
    np.testing.assert_allclose(after.factors[features[last]].ravel(), expected, atol=5e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_fields", "n_factors"), SIZES)
def test_field_strengths_step_along_the_finite_difference_gradient(n_fields, n_factors, layout):
    weights = random_weights("fwfm", n_fields, n_factors)
    after, (features, fields, values), slope = one_step(weights, layout)

    def score(shared):
        return cross(weights, weights.factors[features].astype(float), shared, fields, values)

    for field, other in np.random.default_rng(0).choice(fields, (12, 2)):
        places = list({field * n_fields + other, other * n_fields + field})
        gradient = slope * difference(score, weights.shared[0], places)
        expected = weights.shared[0, places] - RATE * gradient / np.sqrt(STARTING_SQUARES[1] + gradient**2)
        np.testing.assert_allclose(after.shared[0, places], expected, atol=2e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_fields", [1, 2, 41, 90])
def test_pair_weights_step_along_the_finite_difference_gradient(n_fields, layout):
    weights = random_weights("poly2", n_fields, 0)
    after, (features, fields, values), slope = one_step(weights, layout)
    moved, pairs = np.flatnonzero(after.shared[0] != weights.shared[0]), len(features) * (len(features) - 1) // 2
    assert 0.99 * pairs <= len(moved) <= pairs
    np.testing.assert_array_equal(after.factors, weights.factors)

    def score(shared):
        return cross(weights, weights.factors[features], shared, fields, values)

    for slot in moved[:: max(1, pairs // 4)]:
        gradient = slope * difference(score, weights.shared[0], slot)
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
    used = len(np.unique(weights.score(Rows.regular(grid))))
    assert used == pytest.approx(slots * (1 - np.exp(-len(grid) / slots)), rel=0.01)


@pytest.mark.parametrize(("model", "order"), [("poly2", 2), ("fwfm", 2), ("hofm", 4)])
def test_nothing_is_left_in_the_buffers_from_one_row_to_the_next(model, order):
    weights = random_weights(model, 6, 20, order)
    rows = join_rows([random_rows(weights.shape, layout, 2) for layout in LAYOUTS])
    examples = Examples(rows, (np.arange(rows.size) % 2).astype(np.float32))
    together, random = trained(weights, examples), np.random.default_rng([0, 1])
    data = Dataset.of(examples, weights.shape.features)
    examples = data.load(data.blocks(random)[0])
    for row in random.spawn(1)[0].permutation(rows.size):
        weights = trained(weights, examples.span(row, row + 1))
    np.testing.assert_allclose(together.factors, weights.factors, atol=1e-5)
    np.testing.assert_allclose(together.shared, weights.shared, atol=1e-5, rtol=1e-4)
