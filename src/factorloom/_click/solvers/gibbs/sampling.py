"""Running the chain, and keeping some of its samples."""

import dataclasses
import math
import time
from typing import NamedTuple

import numpy as np

from factorloom._click import defaults
from factorloom._click.data.rows import Examples
from factorloom._click.kernels.active import LINE, Shape, round_up
from factorloom._click.models.weights import Weights, row_width
from factorloom._click.params import Settings
from factorloom._click.solvers.epochs import Epoch
from factorloom._click.training_data import Encoded, TrainingData
from factorloom._metrics.clicks import log_loss, rmse
from factorloom._runtime.memory import require_memory
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError, TrainingError

_SWEEPS = 300
_BURN_IN = 0.2  # of the sweeps
_FEWEST_SAMPLES, _MOST_SAMPLES = 10, 80
_SAMPLE_BYTES = 2**28  # in all, unless that would leave too few


class Samples(NamedTuple):
    members: list[Weights]
    link: str
    history: list[Epoch]  # A validation loss is that of the samples kept so far, together.
    noise_variance: float  # of standardised labels


def check_settings(asked: Settings, corpus: TrainingData) -> None:
    if asked.model not in ("fm", "linear"):
        raise InputError(f"`solver='gibbs'` is for `model='fm'`, not {asked.model}")
    if asked.learning_rate is not None or asked.l2 is not None:
        raise InputError("`solver='gibbs'` has no `learning_rate`, and learns its own penalties in place of `l2`")
    if asked.negative_rate < 1 or corpus.target.group:
        raise InputError("`solver='gibbs'` takes neither `negative_rate` nor `group`")


def first_choice(asked: Settings, corpus: TrainingData) -> Settings:
    """Averaging takes the place of early stopping, so no rows are held out."""
    check_settings(asked, corpus)
    usual = defaults.first_choice(asked, corpus)
    return dataclasses.replace(
        usual, learning_rate=None, l2=None, prior=None, epochs=asked.epochs or _SWEEPS, early_stop=False
    )


def sample(settings: Settings, data: Encoded, probit: bool, workers: Workers) -> Samples:
    """Sweep `epochs` times, and keep evenly spaced samples from after the burn-in."""
    from factorloom._click.solvers.gibbs.chain import Chain

    assert settings.model and settings.n_factors is not None and settings.epochs
    shape = Shape(settings.model, data.encoder.n_features, data.encoder.n_fields, settings.n_factors)
    kept = _sweeps_to_keep(shape, data, settings.epochs)
    scale = defaults.cross_scale(data.train.mean_square_norm, settings.strength or 1)
    chain = Chain(shape, scale, data.train.whole(), data.encoder.feature_fields(), probit, settings.seed)
    valid, present = data.valid and data.valid.whole(), Weights.zeros(shape, scale)
    members, history, variances, summed, valid_loss = [], [], [], 0.0, None
    with progress("Sampling", settings.epochs) as advance:
        for sweep in range(1, settings.epochs + 1):
            started = time.perf_counter()
            chain.sweep(workers)
            seconds = time.perf_counter() - started
            if not np.isfinite(chain.scores).all():
                raise TrainingError(f"sampling diverged in sweep {sweep}; try fewer `n_factors`, or `solver='adagrad'`")
            if sweep in kept:
                members.append(chain.store(Weights.zeros(shape, scale)))
                variances.append(1 / chain.noise_precision)
            if valid and sweep in kept:
                summed = summed + _outputs(members[-1].score(valid.rows), probit)
                valid_loss = _loss(summed / len(members), valid, probit)
            elif valid and not members:
                valid_loss = _loss(_outputs(chain.store(present).score(valid.rows), probit), valid, probit)
            history.append(
                Epoch(sweep, _loss(_outputs(chain.scores, probit), chain.examples, probit), valid_loss, seconds)
            )
            advance()
    return Samples(members, "probit" if probit else "identity", history, 0.0 if probit else float(np.mean(variances)))


def _sweeps_to_keep(shape: Shape, data: Encoded, sweeps: int) -> set[int]:
    each, width = 4 * shape.features * row_width(shape), round_up(shape.factors + 1, LINE)
    first = math.floor(_BURN_IN * sweeps) + 1
    count = min(max(_SAMPLE_BYTES // each, _FEWEST_SAMPLES), _MOST_SAMPLES, sweeps - first + 1)
    require_memory(
        (count + 5) * each + data.train.size * (4 * width + 80) + 40 * float(data.train.counts.sum()),
        f"Gibbs sampling on {data.train.size:,} rows and {shape.features:,} features",
        "it holds all rows and its samples in memory; lower `n_factors`, raise `min_count`, or use `solver='adagrad'`",
    )
    return set(np.linspace(sweeps, first, count).round().astype(int).tolist())


def _outputs(scores: np.ndarray, probit: bool) -> np.ndarray:
    from scipy.special import ndtr

    return ndtr(scores.astype(np.float64)) if probit else scores.astype(np.float64)


def _loss(outputs: np.ndarray, examples: Examples, probit: bool) -> float:
    """The logistic or half squared loss, as AdaGrad's history has it."""
    scored = examples.labels, outputs, examples.weights if examples.weights.size else None
    return log_loss(*scored) if probit else rmse(*scored) ** 2 / 2
