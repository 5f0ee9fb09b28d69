import numpy as np
import pytest

from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import Examples
from factorloom._fm.models.weights import STARTING_SQUARES
from factorloom._fm.solvers.epochs import Plan, loss_sums, mean_loss, train
from factorloom._runtime.threads import Workers
from tests.fm.models.formulas import (
    RATE,
    factor_gradient,
    plain_scores,
    random_rows,
    random_weights,
    trained,
)


@pytest.mark.parametrize("loss", ["logistic", "squared", "softmax"])
def test_an_epoch_reports_the_loss_before_its_step(loss):
    weights = random_weights("fm", 3, 4)
    rows = random_rows(weights.shape, "valued", 3 if loss == "softmax" else 1)
    scores, labels = plain_scores(weights, rows), np.array([0, 1, 1], np.float32)[-rows.size :]
    expected = {
        "logistic": np.log1p(np.exp(-scores[0])),
        "squared": (scores[0] - 1) ** 2 / 2,
        "softmax": np.log(np.exp(scores).sum()) - scores[-2:].mean(),
    }
    data = Dataset.of(
        Examples(rows, labels, groups=np.zeros(3 * (loss == "softmax"), np.uint32)),
        weights.shape.features,
    )
    with Workers(1) as workers:
        history = train([weights], data, None, Plan(loss, RATE, 0, 1), workers)
    assert history[0].train_loss == pytest.approx(expected[loss], abs=1e-5)


def test_the_softmax_step_follows_the_finite_difference_gradient():
    weights = random_weights("fm", 3, 4)
    rows = random_rows(weights.shape, "valued", 3)._replace(features=np.arange(9, dtype=np.uint32))
    examples = Examples(rows, np.array([0, 1, 1], np.float32), groups=np.zeros(3, np.uint32))
    scores, after = (
        plain_scores(weights, rows),
        trained(weights, rows, examples.labels, "softmax", groups=examples.groups),
    )
    for row, nudge in enumerate(1e-5 * np.eye(3)):
        up, down = (loss_sums(scores + sign * nudge, examples, "softmax")[0] for sign in (1, -1))
        for token, feature in enumerate(range(3 * row, 3 * row + 3)):
            gradient = (up - down) / 2e-5 * factor_gradient(weights, rows, row, token)
            step = RATE / np.sqrt(STARTING_SQUARES[1] + np.mean(gradient**2))
            np.testing.assert_allclose(
                after.factors[feature], weights.factors[feature] - step * gradient, atol=1e-5
            )


@pytest.mark.parametrize("threads", [2, 16])
@pytest.mark.parametrize("model", ["fm", "ffm"])
def test_threads_with_private_hot_rows_learn_what_one_thread_does(model, threads):
    planted, start = random_weights(model, 5, 4, seed=1), random_weights(model, 5, 4, seed=2)
    planted.factors[:] *= 4
    rows = random_rows(planted.shape, "regular", 2000).take(np.arange(60_000) % 2000)
    labels = planted.score(rows)
    with Workers(1) as workers:
        data = Dataset.of(Examples(rows, labels), start.shape.features)
        before, alone, together = (
            mean_loss([weights], data, "squared", workers)
            for weights in (
                start,
                *(trained(start, rows, labels, threads=count, epochs=3) for count in (1, threads)),
            )
        )
    assert together < alone + 0.05 * before < 0.3 * before
