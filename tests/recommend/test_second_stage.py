"""The formulas of the second stage's machines, and their training."""

import numpy as np
import pytest
from scipy.special import log_softmax

from factorloom._recommend.second_stage import (
    CandidateLists,
    KnotMachine,
    LearningRates,
    SoftmaxTrainer,
    StandardizedMachine,
    softmax_loss,
)

NAMES = ["a", "b", "c", "d"]


def normal_signals(n_rows, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, len(NAMES))).astype(np.float32)


def planted_lists(n_right):
    """Lists of ten, whose right answers have the largest products of the first two signals."""
    signals = normal_signals(20_000)
    product = (signals[:, 0] * signals[:, 1]).reshape(-1, 10)
    is_right = product >= np.sort(product, axis=1)[:, [-n_right]]
    offsets = np.random.default_rng(1).normal(size=20_000)
    labels = is_right.ravel().astype(np.float32)
    return CandidateLists(np.arange(0, 20_001, 10), signals, labels, offsets)


@pytest.mark.parametrize("n_knots", [6, 9])
def test_a_knot_machine_is_piecewise_linear_in_each_signal(n_knots):
    random = np.random.default_rng(0)
    sample = normal_signals(300, seed=1)
    machine = KnotMachine.untrained(NAMES, sample, n_knots=n_knots, n_factors=0, seed=0)
    machine.weights.linear[:-1] = random.normal(size=len(machine.weights.linear) - 1)
    signals = normal_signals(300, seed=2)
    signals[random.random(signals.shape) < 0.1] = np.nan
    offsets = random.normal(size=300)

    expected = offsets.copy()
    curves = machine.weights.linear[:-1].reshape(len(NAMES), -1)
    for values, knots, curve in zip(signals.T, machine.knots, curves, strict=True):
        expected += np.where(np.isnan(values), curve[-1], np.interp(values, knots, curve[:-1]))
    np.testing.assert_allclose(machine.score(signals, offsets), expected, atol=1e-4)

    loaded = KnotMachine.from_contents(machine.to_contents(), ["new", *NAMES])
    widened = np.column_stack([np.zeros(300), signals])
    np.testing.assert_allclose(loaded.score(widened, offsets), expected, atol=1e-4)


@pytest.mark.parametrize(("n_right", "most_left"), [(1, 0.5), (2, 0.7)])
def test_training_lowers_the_loss_and_leaves_the_offset_alone(n_right, most_left):
    lists = planted_lists(n_right)
    machine = KnotMachine.untrained(
        NAMES, lists.signals, n_knots=6, n_factors=4, seed=0, use=NAMES[:3]
    )
    before = softmax_loss(machine, lists)
    trainer = SoftmaxTrainer(machine, LearningRates(0.05, 0.3), np.random.default_rng(0))
    trainer.train_epoch([(lists, np.arange(len(lists)))])
    assert softmax_loss(machine, lists) < most_left * before

    added = machine.score(lists.signals, lists.offsets) - machine.score(lists.signals)
    np.testing.assert_allclose(added, lists.offsets, atol=1e-4)
    log_chances = log_softmax(machine.score(lists.signals, lists.offsets).reshape(-1, 10), axis=1)
    expected = -log_chances.ravel() @ lists.labels
    assert softmax_loss(machine, lists) == pytest.approx(expected, rel=1e-4)


def test_a_group_contributes_what_the_score_loses_without_it():
    signals = normal_signals(300)
    machine = KnotMachine.untrained(NAMES, signals, n_knots=6, n_factors=0, seed=0)
    machine.weights.linear[:6] = machine.knots[0]  # The score is the first signal, clipped.
    first = signals[:, 0].clip(machine.knots[0, 0], machine.knots[0, -1])
    gains = machine.contributions(signals[0], signals[1:9], np.eye(4, dtype=bool))
    np.testing.assert_allclose(gains, [first[0] - first[1:9].mean(), 0, 0, 0], atol=1e-5)


def test_the_contributions_of_standardized_signals_add_up_to_the_score():
    signals = 1 + 2 * normal_signals(50)
    machine = StandardizedMachine.untrained(dict.fromkeys(NAMES, 0.3), signals, n_factors=8, seed=0)
    machine.weights.factors[:] *= 10
    contributions = machine.contributions(signals, np.array([False, False, True, True]))
    np.testing.assert_allclose(contributions.sum(axis=1), machine.score(signals), atol=1e-3)
