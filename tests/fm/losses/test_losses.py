"""What every loss must do, and that a new one needs only a file and a line in the registry."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import factorloom
from factorloom._fm.data.rows import Examples
from factorloom._fm.losses import get_link, get_loss, multinomial, softmax
from factorloom._fm.registry import LOSSES
from tests.fm.losses import huber

EVERY_LOSS = {name: get_loss(name) for name in LOSSES if name != "multinomial"}
EVERY_LOSS["huber"] = huber.LOSS
POINTWISE = [name for name, loss in EVERY_LOSS.items() if not loss.is_grouped]
SCORES = np.array([-6.0, -0.7, 0.0, 0.4, 1.5, 3.0])
EXAMPLES = Examples(
    rows=None,
    labels=np.array([0, 1, 0.5, 0, 0.25, 1], np.float32),
    weights=np.array([1, 2, 0.5, 3, 1, 4], np.float32),
    groups=np.array([0, 0, 0, 0, 1, 1], np.uint32),
)


def total_loss(loss, scores):
    return (loss.weights(EXAMPLES) * loss.values(scores, EXAMPLES)).sum()


def finite_differences(loss):
    steps = 1e-5 * np.eye(len(SCORES))
    changes = [total_loss(loss, SCORES + step) - total_loss(loss, SCORES - step) for step in steps]
    return np.array(changes) / 2e-5


@pytest.mark.parametrize("name", EVERY_LOSS)
def test_the_gradient_matches_finite_differences(name):
    loss = EVERY_LOSS[name]
    gradients = loss.gradients(SCORES, EXAMPLES)
    np.testing.assert_allclose(gradients, finite_differences(loss), atol=1e-7)


@pytest.mark.parametrize("name", POINTWISE)
def test_the_compiled_loss_matches_numpy_and_finite_differences(name):
    loss = EVERY_LOSS[name]
    inlined = loss.value_and_gradient
    compiled = numba.njit(lambda score, label: inlined(score, label))
    results = map(compiled, SCORES.astype(np.float32), EXAMPLES.labels)
    values, gradients = np.array(list(results)).T
    np.testing.assert_allclose(values, loss.values(SCORES, EXAMPLES), atol=1e-5)
    np.testing.assert_allclose(gradients, finite_differences(loss) / EXAMPLES.weights, atol=1e-5)


def test_the_compiled_softmax_matches_numpy_and_finite_differences():
    @numba.njit
    def compiled(scores, relevance, row, start, stop):
        log_partition = softmax.log_partition(scores, start, stop, scores[start:stop].max())
        total = relevance[start:stop].sum()
        return softmax.row_value_and_gradient(scores[row], log_partition, relevance[row], total)

    relevance = EXAMPLES.labels * EXAMPLES.weights
    spans = [(0, 4)] * 4 + [(4, 6)] * 2
    results = [compiled(SCORES, relevance, row, *span) for row, span in enumerate(spans)]
    values, gradients = np.array(results).T
    assert values.sum() == pytest.approx(total_loss(softmax.LOSS, SCORES))
    np.testing.assert_allclose(gradients, finite_differences(softmax.LOSS), atol=1e-6)


@pytest.mark.parametrize("name", POINTWISE)
def test_the_curvature_is_the_derivative_of_the_gradient(name):
    loss = EVERY_LOSS[name]
    exact = EXAMPLES._replace(labels=loss.link.inverse(SCORES))
    change = loss.gradients(SCORES + 1e-5, exact) - loss.gradients(SCORES - 1e-5, exact)
    np.testing.assert_allclose(loss.curvature(SCORES), change / 2e-5 / EXAMPLES.weights, atol=1e-7)


@pytest.mark.parametrize("link", list(map(get_link, ["logit", "probit", "identity", "log"])))
def test_a_link_and_its_inverses_agree(link):
    scores = np.linspace(-3, 3, 7)
    means = link.inverse(scores)
    np.testing.assert_allclose([link.inverse_of_one(score) for score in scores], means)
    np.testing.assert_allclose([link.score_of(mean) for mean in means], scores, atol=1e-9)


CLASS_SCORES = np.random.default_rng(0).normal(size=(6, 4)) * 2
CLASS_EXAMPLES = EXAMPLES._replace(labels=np.array([0, 3, 1, 2, 2, 0], np.float32))


def test_the_gradient_of_many_classes_matches_finite_differences():
    loss = multinomial.LOSS

    def total(scores):
        return loss.weights(CLASS_EXAMPLES) @ loss.values(scores, CLASS_EXAMPLES)

    steps = 1e-5 * np.eye(CLASS_SCORES.size).reshape(-1, *CLASS_SCORES.shape)
    changes = [total(CLASS_SCORES + step) - total(CLASS_SCORES - step) for step in steps]
    gradients = loss.gradients(CLASS_SCORES, CLASS_EXAMPLES)
    np.testing.assert_allclose(gradients.ravel(), np.array(changes) / 2e-5, atol=1e-7)


def test_each_class_takes_its_turn_with_the_gradient_of_the_whole_loss():
    scores = CLASS_SCORES.copy()
    for number, offsets in multinomial.class_turns(CLASS_SCORES, lambda own: scores[:, own]):
        against_others = CLASS_EXAMPLES._replace(labels=CLASS_EXAMPLES.labels == number)
        np.testing.assert_allclose(
            get_loss("logistic").gradients(scores[:, number] + offsets, against_others),
            multinomial.LOSS.gradients(scores, CLASS_EXAMPLES)[:, number],
            atol=1e-5,
        )
        scores[:, number] += np.linspace(-1, 2, 6)  # as if the class had been trained


# No public option chooses the new loss, so the script makes every target ask for it.
FIT_WITH_OUTLIERS = """
import json, sys
import numpy as np
import factorloom as fl
from factorloom._fm.data.target import Target

Target.loss = property(lambda target: "huber")
random = np.random.default_rng(0)
shop, day = random.integers(0, 4, (2, 6000))
usual = shop - 0.5 * day
table = {"shop": [f"s{n}" for n in shop], "day": [f"d{n}" for n in day]}
labels = usual + 20 * (random.random(6000) < 0.05)
fl.FMRegressor(model="linear", threads=1).fit(table, labels).save(sys.argv[1])
model = fl.load(sys.argv[1])
predictions = model.predict(table)
print(json.dumps({
    "mean_excess": float(np.mean(predictions - usual)),
    "one_row_gap": model.predict_row({name: table[name][0] for name in table}) - predictions[0],
    "described": list(model.describe()),
}))
"""


@pytest.mark.slow
def test_a_new_loss_needs_one_file_and_one_line_in_the_registry(tmp_path):
    library = shutil.copytree(Path(factorloom.__file__).parent, tmp_path / "factorloom")
    shutil.copy(huber.__file__, library / "_fm/losses")
    registry = library / "_fm/registry.py"
    registry.write_text(registry.read_text().replace("LOSSES = (", 'LOSSES = (\n    "huber",'))

    command = [sys.executable, "-c", FIT_WITH_OUTLIERS, tmp_path / "model.safetensors"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    result = json.loads(output)
    # The outliers raise the mean by 1, which is where the squared error would put the predictions.
    assert 0 < result["mean_excess"] < 0.5
    assert result["one_row_gap"] == pytest.approx(0, abs=1e-5)
    assert "valid_huber_loss" in result["described"]
