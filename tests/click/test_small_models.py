"""Fewer bits, fewer features, and FTRL's zeros."""

import pickle

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import EncodedRows, Examples
from factorloom._fm.models.base import Shape, architecture
from factorloom._fm.models.quantised_weights import QuantisedWeights
from factorloom._fm.models.weights import Weights
from factorloom._fm.registry import MODELS
from factorloom._fm.solvers.epochs import Plan, train
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError

QUICK = {"label": "clicked", "epochs": 2, "early_stop": False}


@pytest.mark.parametrize("name", [name for name in MODELS if architecture(name).can_be_quantised])
def test_a_rounded_model_scores_as_its_widened_weights_do_and_does_all_else(ads, model_file, name):
    (train_rows, test), row = ads, ads[1].row(0, named=True)
    model = fl.AutoClassifier(6, model=name, **QUICK).fit(train_rows)
    model.shrink(8).save(model_file)
    small = pickle.loads(pickle.dumps(fl.load(model_file)))
    scores, weights = small.predict_proba(test)[:, 1], small._model.members[0]
    rows = small._model.encoder.encode_rows(test.to_dicts())
    np.testing.assert_allclose(
        weights.score(rows),
        weights.subset(np.arange(weights.shape.features)).score(rows),
        atol=1e-5,
    )
    np.testing.assert_allclose(scores, model.predict_proba(test)[:, 1], atol=0.01)
    assert small.predict_row(row) == pytest.approx(scores[0], abs=1e-6)
    ranked = small.rank(test.drop("ad_type").row(0, named=True), test.select("ad_type").head(1))
    assert ranked["prediction"][0] == pytest.approx(scores[0], abs=1e-5)
    assert small.explain(test.head(1))["score"][0] == pytest.approx(
        small.decision_function(test)[0], abs=1e-4
    )
    assert small.embeddings().columns == model.embeddings().columns
    assert small.field_importance(test)["field"][0] == model.field_importance(test)["field"][0]


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("fields", "factors"), [(1, 4), (4, 3), (9, 4), (5, 8), (3, 20), (6, 32)])
def test_the_whole_number_kernel_equals_the_formula(bits, fields, factors):
    weights = Weights.random(Shape("ffm", 50, fields, factors), 0.7, 0.3, 0, Workers(1))
    coded, features = (
        QuantisedWeights.from_weights(weights, np.arange(50), bits),
        np.random.default_rng(0).integers(50, size=(30, fields)),
    )
    vectors = coded.factors[features].astype(float)
    pairs = np.triu(np.einsum("rfgk,rgfk->rfg", vectors, vectors), 1).sum(axis=(1, 2))
    np.testing.assert_allclose(
        coded.score(EncodedRows.from_matrix(features)), 0.7 * pairs, atol=1e-5
    )
    np.testing.assert_allclose(coded.factors[:], weights.factors, atol=0.3 / 2 ** (bits - 1))


def test_sixteen_bits_are_nearer_and_a_small_model_cannot_go_on_training(ads):
    model = fl.FFMClassifier(4, **QUICK).fit(ads[0])
    errors = [
        np.abs(model.shrink(bits).predict_proba(ads[1]) - model.predict_proba(ads[1])).max()
        for bits in (16, 8)
    ]
    assert errors[0] < min(errors[1], 3e-4)
    assert len(model.shrink().explain(top=3)) == 3
    with pytest.raises(InputError, match="optimiser"):
        model.shrink().partial_fit(ads[0])


def test_pruned_values_are_unseen_ones_and_the_command_compares(cli, ads, model_file, tmp_path):
    table = ads[0].with_columns(
        shop=pl.when(pl.int_range(pl.len()) < 3).then(pl.lit("rare")).otherwise(pl.lit("usual"))
    )
    table.write_csv(tmp_path / "rows.csv")
    fl.FFMClassifier(4, **QUICK).fit(table).save(model_file)
    flags = "-o", tmp_path / "small", "--min-count", 4
    before, after = cli(
        "click", "shrink", model_file, *flags, "--valid", tmp_path / "rows.csv", "--json"
    ).json["models"]
    assert after["features"] < before["features"] and after["bytes"] < before["bytes"]
    assert after["log_loss"] == pytest.approx(before["log_loss"], rel=0.005)
    small, row = fl.load(tmp_path / "small"), table.row(0, named=True)
    assert (
        small.predict_row(row)
        == small.predict_row(row | {"shop": "never seen"})
        != small.predict_row(row | {"shop": "usual"})
    )
    assert (
        "--min-count needs"
        in cli(
            "click", "shrink", tmp_path / "small", "-o", tmp_path / "x", "--min-count", 2, status=2
        ).err
    )
    assert "8 or 16" in cli("click", "shrink", model_file, *flags, "--bits", 4, status=2).err


def test_ftrl_follows_the_papers_algorithm():
    rate, l1, l2, size = 0.3, 0.6, 0.02, 6
    weights, z, n = Weights.zeros(Shape("linear", size, 2, 0), 1.0), np.zeros(size), np.ones(size)
    random = np.random.default_rng(0)

    def proximal():
        return -np.sign(z) * np.maximum(np.abs(z) - l1, 0) / np.sqrt(n) * rate

    for _ in range(40):
        features, values = (
            random.choice(size, 2, replace=False),
            random.random(2).astype(np.float32),
        )
        label, w = float(0 in features), proximal()[features]
        gradient = (1 / (1 + np.exp(-weights.bias[0] - w @ values)) - label) * values
        z[features] += (
            gradient
            + l2 * w
            - (np.sqrt(n[features] + gradient**2) - np.sqrt(n[features])) / rate * w
        )
        n[features] += gradient**2
        row = Examples(
            EncodedRows.from_matrix(features[None])._replace(values=values),
            np.array([label], np.float32),
        )
        train(
            [weights], Dataset.of(row, size), None, Plan("logistic", rate, l2, 1, l1=l1), Workers(1)
        )
    np.testing.assert_allclose(weights.linear, proximal(), atol=1e-5)
    assert 0 < np.count_nonzero(weights.linear) < size


def test_l1_needs_ftrl_and_survives_a_save(ads, model_file):
    with pytest.raises(InputError, match="goes with"):
        fl.FMClassifier(l1=1, **QUICK).fit(ads[0])
    model = fl.AutoClassifier(solver="ftrl", l1=8, label="clicked").partial_fit(ads[0])
    model.save(model_file)
    about = model.describe()
    assert about["model"] == "linear" and 0 < about["nonzero_weights"] < 0.7 * about["features"]
    later = [
        each.partial_fit(ads[1]).predict_proba(ads[1]) for each in (model, fl.load(model_file))
    ]
    np.testing.assert_array_equal(*later)


@pytest.mark.slow
def test_on_real_ads_ftrl_is_sparse_and_eight_bits_are_small(cli, real_data, tmp_path):
    folder = real_data / "click" / "avazu_30k"

    def fitted(name, *flags):
        about = cli(
            "click",
            "fit",
            folder / "train.csv.gz",
            "-o",
            tmp_path / name,
            *flags,
            "--json",
        )
        return about.json, loss(name)

    def loss(name):
        return cli("click", "evaluate", tmp_path / name, folder / "test.csv.gz", "--json").json[
            "log_loss"
        ]

    (sparse, sparse_loss), (dense, dense_loss) = (
        fitted("ftrl", "--solver", "ftrl", "--l1", 4),
        fitted("dense", "--model", "linear"),
    )
    assert sparse["nonzero_weights"] <= dense["features"] / 5 and sparse_loss <= 1.005 * dense_loss
    full_loss = fitted("ffm", "--model", "ffm", "--slim")[1]
    before, after = cli(
        "click", "shrink", tmp_path / "ffm", "-o", tmp_path / "small", "--json"
    ).json["models"]
    assert after["bytes"] <= 0.3 * before["bytes"] and loss("small") <= 1.001 * full_loss
