"""How fast the Keras layers train, on whatever device Keras finds, beside the CPU kernels."""

import time
from statistics import median
from typing import Any

import polars as pl
from scipy.special import expit
from sklearn.metrics import log_loss

import factorloom as fl
from benchmarks.processes import CORES
from benchmarks.results import Options, Report, Table
from factorloom._click.estimators import estimator_for
from factorloom._click.fit import fit_model
from factorloom._click.fit_request import FitRequest
from factorloom._fm.data.sources import Source
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._runtime.run import Run
from factorloom._simulate.clicks import simulate_clicks

_FACTORS = {"fm": 16, "ffm": 4}
_EPOCHS = 3
_BATCH = 16_384
_ADAM_STEP = 0.003


def run(options: Options) -> Report:
    import keras

    train = simulate_clicks(50_000 if options.quick else 2_000_000)
    test = simulate_clicks(100_000, seed=1)
    rows = []
    for name, factors in _FACTORS.items():
        settings = TrainingSettings(factors, name, epochs=_EPOCHS, early_stop=False)
        fitted = fit_model(
            FitRequest(Source.open(train), ClickColumns(label="clicked"), settings, Run())
        )
        model = estimator_for(fitted.model)
        contenders = {
            f"Kernels, {CORES} cores": (
                [epoch.seconds for epoch in fitted.epochs],
                model.predict_proba(test)[:, 1],
            ),
            f"Keras on {keras.backend.backend()}": _train_layer(model, train, test),
        }
        for contender, (seconds, probabilities) in contenders.items():
            rows.append(
                {
                    "Model": f"{name}, k = {factors}",
                    "Trained by": contender,
                    "Rows a second": f"{train.height / median(seconds[1:]):,.0f}",
                    "Held-out loss": log_loss(test["clicked"], probabilities),
                }
            )
    device = keras.distribution.list_devices()[0]
    note = (
        f"Simulated: {train.height:,} rows of 39 fields, {_EPOCHS} epochs, of which the first is "
        f"not timed. Keras takes batches of {_BATCH:,} by Adam, untuned, on {device}."
    )
    return Report(tables=[Table("Training", rows)], notes=[note])


def _train_layer(model: Any, train: pl.DataFrame, test: pl.DataFrame) -> tuple[list[float], Any]:
    """Return the seconds of each epoch, and the probabilities of the test rows."""
    import keras

    rows = fl.keras.encode(model, train)
    ends = [time.perf_counter()]
    inputs = {
        name: keras.Input(array.shape[1:], dtype=str(array.dtype)) for name, array in rows.items()
    }
    network = keras.Model(inputs, fl.keras.from_model(model, weights=False)(inputs))
    network.compile(
        keras.optimizers.Adam(_ADAM_STEP), keras.losses.BinaryCrossentropy(from_logits=True)
    )
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    network.fit(rows, train["clicked"].to_numpy(), _BATCH, _EPOCHS, verbose=0, callbacks=[clock])
    scores = network.predict(fl.keras.encode(model, test), _BATCH, verbose=0)[:, 0]
    return pl.Series(ends).diff()[1:].to_list(), expit(scores)
