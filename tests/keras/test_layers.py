import os
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from scipy.sparse import random_array
from scipy.special import expit
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import InputError, TrainingError

BACK_END = os.environ.setdefault("KERAS_BACKEND", "tensorflow")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not find_spec(BACK_END), reason=f"Keras's back end {BACK_END} is not installed"
    ),
]

QUICK = {"n_factors": 5, "l2": 0.001, "learning_rate": 0.1, "epochs": 3, "threads": 1}


@pytest.fixture(scope="module")
def keras():
    """Imported late, as it takes seconds."""
    return pytest.importorskip("keras")


@pytest.fixture(scope="module")
def ads():
    return simulate_ads(20_000), simulate_ads(5000, seed=1)


def with_tags(table):
    return table.with_columns(
        tags=pl.Series(np.random.default_rng(0).choice(["a|b", "b", "", "c|a|d"], len(table)))
    )


def network(keras, inputs, head):
    sockets = {
        name: keras.Input((None,), dtype=array.dtype.name, name=name)
        for name, array in inputs.items()
    }
    return keras.Model(sockets, head(sockets))


def scores(layer, inputs):
    import keras

    return keras.ops.convert_to_numpy(layer(inputs))[:, 0]


@pytest.mark.parametrize("tags", [False, True])
@pytest.mark.parametrize(
    "kind", [fl.FMClassifier, fl.FFMClassifier, fl.FMRegressor, fl.FFMRegressor]
)
def test_a_converted_layer_scores_alike_and_converts_back(ads, tmp_path, kind, tags):
    train, test = (with_tags(part[:2000]) if tags else part[:2000] for part in ads)
    classes = "Classifier" in kind.__name__
    labels = train["clicked"] if classes else 3 + 2 * train["clicked"]
    model = kind(**QUICK, multi={"tags": "|"} if tags else None).fit(train.drop("clicked"), labels)
    predict = (
        (lambda each: each.predict_proba(test)[:, 1])
        if classes
        else (lambda each: each.predict(test))
    )
    layer = fl.keras.from_model(model)
    found = scores(layer, fl.keras.encode(model, test))
    np.testing.assert_allclose(expit(found) if classes else found, predict(model), atol=1e-5)
    fl.keras.to_model(layer, model).save(tmp_path / "m")
    np.testing.assert_allclose(predict(fl.load(tmp_path / "m")), predict(model), atol=1e-5)


def test_vectors_lists_and_other_spellings_score_alike(ads):
    random = np.random.default_rng(0)
    train = ads[0][:1000].with_columns(
        vector=pl.Series(random.normal(size=(1000, 3)).tolist()),
        tags=pl.Series(random.choice(["['a', 'b']", "['b']", "[]"], 1000)),
        member=random.random(1000) < 0.5,
    )
    model = fl.FFMClassifier(**QUICK, label="clicked").fit(train)
    respelled = train.with_columns(
        pl.col("member").cast(pl.Int8), pl.col("site").str.to_uppercase()
    )
    found = scores(fl.keras.from_model(model), fl.keras.encode(model, respelled))
    np.testing.assert_allclose(expit(found), model.predict_proba(train)[:, 1], atol=1e-5)


@pytest.mark.parametrize(("fields", "unit"), [(None, 0.001), (np.arange(30) % 4, 1)])
def test_sparse_rows_with_real_values(fields, unit):
    rows = random_array((400, 30), density=0.15, rng=0, format="csr")
    labels = rows[:, :10].sum(axis=1) > 0.7
    rows = rows * unit
    model = (fl.FMClassifier if fields is None else fl.FFMClassifier)(**QUICK, fields=fields).fit(
        rows, labels
    )
    found = scores(fl.keras.from_model(model), fl.keras.encode(model, rows))
    np.testing.assert_allclose(expit(found), model.predict_proba(rows)[:, 1], atol=1e-5)


@pytest.mark.parametrize("kind", [fl.FMClassifier, fl.FFMClassifier])
def test_a_new_layer_trains_to_a_like_loss(keras, ads, kind):
    train, test = ads
    keras.utils.set_random_seed(0)
    ours = kind(8, label="clicked").fit(train)
    inputs, layer = fl.keras.encode(ours, train), fl.keras.from_model(ours, weights=False, l2=0.002)
    untrained = log_loss(test["clicked"], fl.keras.to_model(layer, ours).predict_proba(test))
    net = network(keras, inputs, layer)
    net.compile(keras.optimizers.Adam(0.01), keras.losses.BinaryCrossentropy(from_logits=True))
    stop = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    net.fit(
        inputs,
        train["clicked"].to_numpy(),
        256,
        20,
        verbose=0,
        validation_split=0.1,
        callbacks=[stop],
    )
    losses = [
        log_loss(test["clicked"], each.predict_proba(test))
        for each in (fl.keras.to_model(layer, ours), ours)
    ]
    assert untrained > 1.2 * losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


def test_a_deep_tower_is_saved_and_loaded(keras, ads, tmp_path):
    train = with_tags(ads[0][:1000])
    ours = fl.FFMClassifier(**QUICK, label="clicked", multi={"tags": "|"}).fit(train)
    inputs = fl.keras.encode(ours, train)

    def head(sockets):
        score, vectors = fl.keras.from_model(ours, return_vectors=True)(sockets)
        return score + keras.layers.Dense(1)(keras.layers.Dense(8, activation="relu")(vectors))

    net = network(keras, inputs, head)
    net.save(tmp_path / "net.keras")
    found = scores(keras.saving.load_model(tmp_path / "net.keras"), inputs)
    np.testing.assert_allclose(found, scores(net, inputs), atol=1e-6)
    assert np.abs(expit(found) - ours.predict_proba(train)[:, 1]).max() > 1e-4


def test_what_cannot_be_converted_is_named(ads):
    train = ads[0][:300]
    for settings in ({"model": "hofm"}, {"solver": "gibbs"}, {"n_factors": 0}):
        with pytest.raises(InputError, match="only an fm or ffm"):
            fl.keras.from_model(fl.FMClassifier(label="clicked", epochs=4, **settings).fit(train))
    model = fl.FMClassifier(**QUICK, label="clicked").fit(train)
    with pytest.raises(InputError, match="needs an FMLayer of"):
        fl.keras.to_model(fl.keras.FMLayer(3, 2, 2), model)
    layer = fl.keras.from_model(model)
    layer.bias.assign([np.nan])
    with pytest.raises(TrainingError, match="not finite"):
        fl.keras.to_model(layer, model)
