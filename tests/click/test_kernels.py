import copy

import numpy as np
import pytest

from factorloom._click.data.dataset import Dataset
from factorloom._click.data.rows import Examples, join_rows
from factorloom._click.models.weights import STARTING_SQUARES
from factorloom._click.solvers.epochs import Plan, loss_sums, mean_loss, train
from factorloom._runtime.threads import Workers
from tests.click.formulas import CROSSES, LAYOUTS, plain_scores, random_rows, random_weights, tokens

SIZES = [(1, 3), (2, 1), (2, 33), (4, 4), (7, 8), (41, 3), (41, 5), (5, 16)]
RATE = 0.05


def trained(weights, examples, loss, threads=1, epochs=1, **plan):
    after = copy.deepcopy(weights)
    with Workers(threads) as workers:
        data = Dataset.of(examples, weights.shape.features)
        history = train(after, data, None, Plan(loss, RATE, **{"l2": 0, **plan}, epochs=epochs), workers)
    return after, history


def factor_gradient(weights, rows, row):
    """The score is linear in each single factor, so a central difference is exact."""
    features, fields, values = tokens(rows, row)
    own = weights.factors[features].astype(float)
    gradient, cross = np.zeros_like(own), CROSSES[weights.shape.model]
    for feature in range(min(3, len(features))):
        for place in np.ndindex(own.shape[1:]):
            nudge = np.zeros_like(own)
            nudge[feature][place] = 0.01
            up, down = (cross(own + sign * nudge, np.arange(len(own)), fields, values) for sign in (1, -1))
            gradient[feature][place] = weights.cross_scale * (up - down) / 0.02
    return features[:3], gradient[:3]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_fields", "n_factors"), [*SIZES, (41, 1), (41, 33), (1, 1), (3, 0)])
@pytest.mark.parametrize("model", ["fm", "ffm"])
def test_scores_equal_the_formula(model, n_fields, n_factors, layout):
    weights = random_weights(model, n_fields, n_factors)
    rows = random_rows(weights.shape, layout, 12)
    np.testing.assert_allclose(
        weights.score(rows), plain_scores(weights, rows, CROSSES[model if n_factors else "linear"]), atol=2e-5
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_fields", "n_factors"), SIZES)
@pytest.mark.parametrize(("model", "loss"), [("fm", "logistic"), ("ffm", "logistic"), ("ffm", "squared")])
def test_a_step_is_adagrad_on_the_finite_difference_gradient(model, loss, n_fields, n_factors, layout):
    weights = random_weights(model, n_fields, n_factors)
    rows = random_rows(weights.shape, layout, 1, seed=4)
    examples = Examples(rows, np.ones(1, np.float32))
    score, l2, prior = plain_scores(weights, rows), 0.02, 0.03
    slope = (loss_sums(score + 1e-5, examples, loss)[0] - loss_sums(score - 1e-5, examples, loss)[0]) / 2e-5
    after, history = trained(weights, examples, loss, l2=l2, prior=prior)
    assert history[0].train_loss == pytest.approx(loss_sums(score, examples, loss)[0], abs=1e-4)

    def adagrad(before, gradient, squares):
        step = RATE / np.sqrt(squares)
        return before * (1 - step * (l2 + prior)) - step * gradient

    features, _, values = tokens(rows, 0)
    expected = adagrad(weights.linear[features], slope * values, STARTING_SQUARES[0] + (slope * values) ** 2)
    np.testing.assert_allclose(after.linear[features], expected, atol=1e-5)
    for feature, gradient in zip(*factor_gradient(weights, rows, 0), strict=True):
        expected = adagrad(
            weights.factors[feature], slope * gradient, STARTING_SQUARES[1] + np.mean((slope * gradient) ** 2)
        )
        np.testing.assert_allclose(after.factors[feature], expected, atol=1e-5)
    untouched = np.setdiff1d(np.arange(weights.shape.features), features)
    np.testing.assert_array_equal(after.factors[untouched], weights.factors[untouched])


@pytest.mark.parametrize(("model", "n_factors"), [("fm", 20), ("ffm", 3), ("ffm", 9)])
def test_nothing_is_left_in_the_buffers_from_one_row_to_the_next(model, n_factors):
    weights = random_weights(model, 6, n_factors)
    rows = join_rows([random_rows(weights.shape, layout, 10, seed) for seed in (0, 1) for layout in LAYOUTS])
    examples = Examples(rows, (np.arange(rows.size) % 2).astype(np.float32))
    together, _ = trained(weights, examples, "logistic")
    random = np.random.default_rng([0, 1])
    data = Dataset.of(examples, weights.shape.features)
    examples = data.load(data.blocks(random)[0])
    for row in random.spawn(1)[0].permutation(rows.size):
        weights, _ = trained(weights, examples.span(row, row + 1), "logistic")
    np.testing.assert_allclose(together.factors, weights.factors, atol=1e-5)


def test_the_softmax_step_follows_the_finite_difference_gradient():
    weights = random_weights("fm", 3, 4)
    rows = random_rows(weights.shape, "valued", 3)._replace(features=np.arange(9, dtype=np.uint32))
    examples = Examples(rows, np.array([0, 1, 1], np.float32), groups=np.zeros(3, np.uint32))
    scores, (after, history) = plain_scores(weights, rows), trained(weights, examples, "softmax")
    assert history[0].train_loss == pytest.approx(np.log(np.exp(scores).sum()) - scores[1:].mean(), abs=1e-5)
    for row, nudge in enumerate(1e-5 * np.eye(3)):
        slope = (
            loss_sums(scores + nudge, examples, "softmax")[0] - loss_sums(scores - nudge, examples, "softmax")[0]
        ) / 2e-5
        for feature, gradient in zip(*factor_gradient(weights, rows, row), strict=True):
            step = RATE / np.sqrt(STARTING_SQUARES[1] + np.mean((slope * gradient) ** 2))
            np.testing.assert_allclose(
                after.factors[feature], weights.factors[feature] - step * slope * gradient, atol=1e-5
            )


@pytest.mark.parametrize("threads", [2, 16])
@pytest.mark.parametrize("model", ["fm", "ffm"])
def test_threads_with_private_hot_rows_learn_what_one_thread_does(model, threads):
    planted, start = random_weights(model, 5, 4, seed=1), random_weights(model, 5, 4, seed=2)
    planted.factors[:] *= 4
    rows = random_rows(planted.shape, "regular", 2000).take(np.arange(60_000) % 2000)
    examples = Examples(rows, planted.score(rows))
    with Workers(1) as workers:
        data = Dataset.of(examples, start.shape.features)
        before, alone, together = (
            mean_loss(weights, data, "squared", workers)
            for weights in (start, *(trained(start, examples, "squared", count, epochs=3)[0] for count in (1, threads)))
        )
    assert together < alone + 0.05 * before < 0.3 * before
