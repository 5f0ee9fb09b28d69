import numpy as np
import pytest
from sklearn import metrics

from factorloom import evaluation
from factorloom.errors import InputError


@pytest.mark.parametrize("seed", range(3))
def test_the_metrics_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels, chances, weights = (
        random.integers(2, size=50),
        random.uniform(0.1, 0.9, 50).round(1),
        random.random(50),
    )
    pairs = {"log_loss": "log_loss", "auc": "roc_auc_score", "rmse": "root_mean_squared_error"}
    for ours, theirs in pairs.items():
        expected = getattr(metrics, theirs)(labels, chances, sample_weight=weights)
        assert getattr(evaluation, ours)(labels.tolist(), chances, weights) == pytest.approx(
            expected
        )
    assert evaluation.normalised_entropy(labels, np.full(50, labels.mean())) == pytest.approx(1)
    expected = metrics.ndcg_score([labels], [weights], k=7)
    assert evaluation.ndcg(np.argsort(-weights), np.flatnonzero(labels), 7) == pytest.approx(
        expected
    )


def test_short_and_repeated_lists_gain_nothing():
    assert evaluation.precision(["a", "a"], {"a", "b"}, k=4) == 0.25
    assert evaluation.recall(["a", "a", "b"], {"a", "b"}, k=2) == 0.5
    assert evaluation.ndcg([], {"a"}) == 0


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (evaluation.log_loss, ([-1, 1], [0.5, 0.5]), "labels must lie"),
        (evaluation.log_loss, ([0, 1], [-2, 3]), "predictions must lie"),
        (evaluation.rmse, ([0, 1], [0.5]), "for each row"),
        (evaluation.rmse, ([0, 1], [[0.5], [0.5]]), "for each row"),
        (evaluation.auc, (["no", "yes"], [0, 1]), "must be numbers"),
        (evaluation.auc, ([0, 1], [0, 1], [0, 0]), "not all 0"),
        (evaluation.recall, (["a"], []), "at least one"),
        (evaluation.recall, (["a"], ["a"], 0), "`k` takes"),
    ],
)
def test_bad_input_is_refused(metric, arguments, message):
    with pytest.raises(InputError, match=message):
        metric(*arguments)
