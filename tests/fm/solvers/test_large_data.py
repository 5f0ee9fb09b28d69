"""The short cuts that a fit takes on large data: fixed point, easy rows and pooling."""

import copy
import dataclasses

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom._fm import training_data
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import EncodedRows, Examples
from factorloom._fm.solvers import adagrad
from factorloom._fm.solvers.epochs import Plan, loss_sums, mean_loss, train
from factorloom._runtime.threads import Workers
from factorloom._simulate.clicks import simulate_clicks
from tests.fm.models.formulas import RATE, plain_scores, random_rows, random_weights


def large_training(weights, rows, labels, threads=1, **changes):
    """Return a trained copy of the weights, and its history."""
    after = copy.deepcopy(weights)
    data = Dataset.of(Examples(rows, np.asarray(labels, np.float32)), weights.shape.features)
    plan = dataclasses.replace(Plan("squared", RATE, 0.01, 1, is_large=True), **changes)
    with Workers(threads) as workers:
        return after, train([after], data, None, plan, workers)


def on_the_grid(weights):
    """Round the factors to fixed point, and return its unit."""
    table = weights.architecture.in_fixed_point(weights.table, weights.shape, weights.cross_scale)
    before = weights.factors.copy()
    table.pack(0, len(weights.table))
    table.unpack(0, len(weights.table))
    assert abs(weights.factors - before).max() <= table.unit / 2
    return table.unit


@pytest.mark.parametrize(("n_fields", "n_factors"), [(12, 4), (16, 3), (23, 4), (39, 4)])
@pytest.mark.parametrize("with_gaps", [False, True])
def test_a_step_in_fixed_point_is_the_step_in_floats_to_within_rounding(
    n_fields, n_factors, with_gaps
):
    weights = random_weights("ffm", n_fields, n_factors)
    unit = on_the_grid(weights)
    rows = random_rows(weights.shape, "regular", 1)
    if with_gaps:
        rows = rows.keep_tokens(np.arange(n_fields) % 5 != 1)
    exact, _ = large_training(weights, rows, [3], is_large=False)
    rounded, history = large_training(weights, rows, [3])
    assert history[0].train_loss == pytest.approx(
        (plain_scores(weights, rows)[0] - 3) ** 2 / 2, 1e-4
    )
    assert abs(exact.factors - weights.factors).max() > 20 * unit
    np.testing.assert_allclose(rounded.factors, exact.factors, atol=2.01 * unit)
    np.testing.assert_array_equal(rounded.factors / unit % 1, 0)
    np.testing.assert_allclose(rounded.squares, exact.squares, rtol=1e-4)
    np.testing.assert_allclose(rounded.linear, exact.linear, atol=1e-6)


def test_steps_far_below_one_unit_add_up_without_bias():
    weights = random_weights("ffm", 16, 4)
    unit = on_the_grid(weights)
    weights.squares[:] = 1e4
    rows = random_rows(weights.shape, "regular", 1).take(np.zeros(40_000, int))
    labels = np.full(rows.size, 3)
    exact, _ = large_training(weights, rows, labels, is_large=False)
    rounded, _ = large_training(weights, rows, labels)
    moves = exact.factors - weights.factors
    assert 50 * unit < abs(moves).max() < 0.5 * unit * rows.size
    rounded_moves = rounded.factors - weights.factors
    assert (rounded_moves * moves).sum() / (moves**2).sum() == pytest.approx(1, abs=0.02)
    # All factors share each step's noise, so their mean error is as large as one random walk's.
    walk = unit * np.sqrt(abs(moves).max() / unit)
    assert abs((rounded_moves - moves)[moves != 0].mean()) < 2 * walk


@pytest.mark.parametrize("layout", ["valued", "ragged"])
def test_rows_with_values_or_lists_are_trained_in_floats(layout):
    weights = random_weights("ffm", 16, 4)
    rows = random_rows(weights.shape, layout, 1, seed=3)
    rows = rows._replace(values=rows.values[:0]) if layout == "ragged" else rows
    assert not rows.is_one_hot()
    exact, _ = large_training(weights, rows, [3], is_large=False)
    np.testing.assert_array_equal(large_training(weights, rows, [3])[0].table, exact.table)


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("model", ["fm", "ffm"])
def test_the_short_cuts_learn_a_rare_click_as_well_as_plain_training(model, threads):
    planted, start = random_weights(model, 12, 4, seed=1), random_weights(model, 12, 4, seed=2)
    planted.factors[:] *= 2.5
    planted.bias[0] = start.bias[0] = -3.5
    random = np.random.default_rng(0)
    rows = EncodedRows.from_matrix(random.integers(0, 3, (150_000, 12)) + 3 * np.arange(12))
    chances = 1 / (1 + np.exp(-planted.score(rows)))
    labels = random.random(rows.size) < chances
    truth = Examples(rows, chances.astype(np.float32))

    def excess_loss(weights):
        with Workers(1) as workers:
            loss = mean_loss([weights], Dataset.of(truth, len(start.table)), "logistic", workers)
        return loss - loss_sums(planted.score(rows), truth, "logistic")[0] / rows.size

    plain, _ = large_training(start, rows, labels, loss="logistic", l2=0, is_large=False)
    quick, _ = large_training(start, rows, labels, threads, loss="logistic", l2=0)
    assert excess_loss(quick) < excess_loss(plain) + 0.05 * excess_loss(start)
    assert excess_loss(plain) < 0.4 * excess_loss(start)
    predicted = 1 / (1 + np.exp(-quick.score(rows)))
    assert predicted.mean() == pytest.approx(labels.mean(), rel=0.15)


def test_easy_rows_take_few_steps():
    weights = random_weights("fm", 1, 4)
    weights = weights.subset(np.zeros(4000, int))
    weights.linear[:], weights.bias[0] = 0, -4
    rows = EncodedRows.from_matrix(np.arange(4000)[:, None])
    labels = np.arange(4000) % 50 == 0
    after, _ = large_training(weights, rows, labels, loss="logistic")
    has_moved = after.linear != 0
    assert has_moved[labels].all()
    assert 0.1 < has_moved[~labels].mean() < 0.4


@pytest.fixture
def all_data_is_large(monkeypatch):
    monkeypatch.setattr(adagrad, "MANY_ROWS", 0)
    monkeypatch.setattr(training_data, "MANY_ROWS", 0)
    monkeypatch.setattr(adagrad.defaults, "CHEAP_WORK", 0)


def test_a_deterministic_fit_in_fixed_point_is_one_model_at_any_thread_count(all_data_is_large):
    rows = simulate_clicks(12_000)
    factors = [
        fl.FFMClassifier(label="clicked", deterministic=True, epochs=2, threads=threads)
        .fit(rows)
        ._model.members[0]
        .factors
        for threads in (1, 3)
    ]
    np.testing.assert_array_equal(*factors)
    np.testing.assert_array_equal(factors[0] * 2**12 % 1 == 0, True, "it was not in fixed point")


@pytest.mark.parametrize(("row_length", "n_kept"), [(4, 5004), (20, 20)])
@pytest.mark.filterwarnings("ignore:.*worse than always")
def test_wide_sparse_rows_drop_their_rare_ids(all_data_is_large, row_length, n_kept):
    common = np.ones((5000, row_length))
    matrix = csr_array(np.hstack([common, np.eye(5000, dtype=bool)]))
    model = fl.FMClassifier(epochs=1, early_stop=False).fit(matrix, np.arange(5000) % 2)
    assert model.describe()["features"] == n_kept


@pytest.mark.slow
@pytest.mark.parametrize("name", ["criteo_10k", "avazu_30k"])
def test_the_short_cuts_cost_no_accuracy_on_real_logs(real_data, monkeypatch, name):
    folder = real_data / "click" / name
    valid = pl.read_csv(folder / "valid.csv.gz", infer_schema=False)
    monkeypatch.setattr(adagrad.defaults, "CHEAP_WORK", 0)
    losses = []
    for many_rows in (10**9, 0):
        monkeypatch.setattr(adagrad, "MANY_ROWS", many_rows)
        model = fl.FFMClassifier(threads=1).fit(folder / "train.csv.gz")
        losses.append(log_loss(valid[model.describe()["label"]] == "1", model.predict_proba(valid)))
    assert losses[1] < 1.003 * losses[0]
