"""The Gibbs solver, which runs a Markov chain and keeps some of its samples as the model."""

import dataclasses
import math
import time

import numpy as np

from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import LINE, round_up
from factorloom._fm.losses.links import IDENTITY, PROBIT, Link
from factorloom._fm.models.base import Architecture, Shape
from factorloom._fm.models.weights import Weights, table_bytes
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers import defaults
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.solvers.gibbs.chain import Chain
from factorloom._fm.training_data import EncodedSplit
from factorloom._fm.training_record import Epoch
from factorloom._metrics.clicks import log_loss, rmse
from factorloom._runtime.memory import require_memory
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom.errors import InputError, TrainingError

_SWEEPS = 300
_MIN_SWEEPS = 40
_BURN_IN = 0.2  # the share of the sweeps from which no sample is kept
_MIN_SAMPLES = 10
_MAX_SAMPLES = 80
_SAMPLE_BYTES = 2**28  # for all samples together, unless that would leave too few
# The conditionals are normal only if the noise is, so the sampler has just these two likelihoods.
_LINK_FOR_LOSS = {"logistic": PROBIT, "squared": IDENTITY}


class Gibbs(Solver):
    @staticmethod
    def supports(model: Architecture) -> bool:
        return model.is_plain_fm

    def default_settings(self) -> TrainingSettings:
        """Averaging over samples takes the place of early stopping, so no rows are held out."""
        self._check_settings()
        return dataclasses.replace(
            self.asked,
            n_factors=defaults.n_factors(self.asked, self.data),
            epochs=self.asked.epochs or _SWEEPS,
            strength=self.asked.strength or 1.0,
            early_stop=False,
        )

    def _check_settings(self) -> None:
        asked = self.asked
        target = self.data.target
        if asked.learning_rate is not None or asked.l2 is not None:
            raise InputError(
                Message(
                    "`solver='gibbs'` has no `learning_rate`, and learns its own penalties in "
                    "place of `l2`"
                )
            )
        if asked.negative_rate < 1 or target.group:
            raise InputError(Message("`solver='gibbs'` takes neither `negative_rate` nor `group`"))
        if self.data.roles.offset or (asked.sampled_rate or 1) < 1:
            raise InputError(Message("`solver='gibbs'` takes neither `offset` nor `sampled_rate`"))
        if target.loss not in _LINK_FOR_LOSS:
            raise InputError(Message("`solver='gibbs'` has no {loss} loss", loss=target.loss))

    def epoch_work(self, settings: TrainingSettings) -> float:
        factors = settings.n_factors or 0
        return self.data.n_tokens * (64 + 3 * factors) + self.data.n_features * 8 * factors**2

    def affordable(self, settings: TrainingSettings | None, work: float) -> TrainingSettings | None:
        """Use at most half of the work. A second chain is worth running only at full length."""
        min_sweeps = _SWEEPS if settings else _MIN_SWEEPS
        settings = settings or self.default_settings()
        sweeps = min(settings.epochs or _SWEEPS, int(work / 2 / self.epoch_work(settings)))
        return dataclasses.replace(settings, epochs=sweeps) if sweeps >= min_sweeps else None

    def train(
        self,
        settings: TrainingSettings,
        rows: EncodedSplit,
        workers: Workers,
        checkpoints: bool = False,
    ) -> Trial:
        """Run the chain, and keep evenly spaced samples from after the burn-in."""
        assert settings.epochs
        self.work_done += settings.epochs * self.epoch_work(settings)
        link = _LINK_FOR_LOSS[self.data.target.loss]
        shape = defaults.shape_of(settings, rows.encoder.n_features, rows.encoder.n_fields)
        sweeps_to_keep = _sweeps_to_keep(shape, rows, settings.epochs)
        chain = Chain(
            shape,
            cross_scale=defaults.cross_scale(rows.train.mean_square_norm, settings.strength),
            examples=rows.train.whole(),
            groups=rows.encoder.feature_fields(),
            probit=link is PROBIT,
            seed=self.seed,
        )
        samples = _Samples(chain, link, rows.valid.whole() if rows.valid else None)
        history = []
        with progress("Sampling", settings.epochs) as advance:
            for sweep in range(1, settings.epochs + 1):
                seconds = _timed_sweep(chain, sweep, workers)
                samples.observe(keep=sweep in sweeps_to_keep)
                train_loss = _loss(_predict(chain.scores, link), chain.examples, link)
                history.append(Epoch(sweep, train_loss, samples.valid_loss, seconds))
                advance()
        noise_variance = 0.0 if link is PROBIT else float(np.mean(samples.noise_variances))
        return Trial(settings, rows, samples.kept, link.name, history, noise_variance)


class _Samples:
    """The samples kept from a chain, and the validation loss of their mean prediction."""

    def __init__(self, chain: Chain, link: Link, valid: Examples | None) -> None:
        self.kept: list[Weights] = []
        self.noise_variances: list[float] = []
        self.valid_loss: float | None = None
        self._chain = chain
        self._link = link
        self._valid = valid
        self._summed_predictions: np.ndarray | float = 0.0
        self._scratch = chain.empty_weights()

    def observe(self, keep: bool) -> None:
        """Look at the chain after a sweep. During the burn-in, its latest sample is validated."""
        chain = self._chain
        if keep:
            self.kept.append(chain.store(chain.empty_weights()))
            self.noise_variances.append(1 / chain.noise_precision)
        if self._valid is None:
            return
        if keep:
            self._summed_predictions += _predict(self.kept[-1].score(self._valid.rows), self._link)
            predictions = np.divide(self._summed_predictions, len(self.kept))
        elif not self.kept:
            predictions = _predict(chain.store(self._scratch).score(self._valid.rows), self._link)
        else:
            return
        self.valid_loss = _loss(predictions, self._valid, self._link)


def _timed_sweep(chain: Chain, sweep: int, workers: Workers) -> float:
    """Make a sweep and return its seconds. Raise if the chain has diverged."""
    started = time.perf_counter()
    chain.sweep(workers)
    seconds = time.perf_counter() - started
    if not np.isfinite(chain.scores).all():
        raise TrainingError(
            Message(
                "sampling diverged in sweep {sweep}; try fewer `n_factors`, or `solver='adagrad'`",
                sweep=sweep,
            )
        )
    return seconds


def _sweeps_to_keep(shape: Shape, data: EncodedSplit, sweeps: int) -> set[int]:
    """Choose the sweeps whose samples are kept, and check that there is memory for them."""
    sample_bytes = table_bytes(shape)
    first = math.floor(_BURN_IN * sweeps) + 1
    count = max(_SAMPLE_BYTES // sample_bytes, _MIN_SAMPLES)
    count = min(count, _MAX_SAMPLES, sweeps - first + 1)

    weight_bytes = (count + 5) * sample_bytes
    row_bytes = data.train.size * (4 * round_up(shape.factors + 1, LINE) + 80)
    token_bytes = 40 * float(data.train.counts.sum())
    require_memory(
        weight_bytes + row_bytes + token_bytes,
        f"Gibbs sampling on {data.train.size:,} rows and {shape.features:,} features",
        Message(
            "it holds all rows and its samples in memory; lower `n_factors`, raise `min_count`, "
            "or use `solver='adagrad'`"
        ),
    )
    return set(np.linspace(sweeps, first, count).round().astype(int).tolist())


def _predict(scores: np.ndarray, link: Link) -> np.ndarray:
    return link.inverse(scores.astype(np.float64))


def _loss(predictions: np.ndarray, examples: Examples, link: Link) -> float:
    """Return the log loss or half the mean squared error, which is what AdaGrad reports."""
    weights = examples.weights if examples.weights.size else None
    if link is PROBIT:
        return log_loss(examples.labels, predictions, weights)
    return rmse(examples.labels, predictions, weights) ** 2 / 2
