"""Running the chain, and keeping some of its samples."""

import dataclasses
import math
import time
from typing import Any

import numpy as np
from scipy.special import ndtr

from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import LINE, round_up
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
from factorloom.errors import InputError, TrainingError

_SWEEPS, _FEWEST_SWEEPS = 300, 40
_BURN_IN = 0.2  # of the sweeps
_FEWEST_SAMPLES, _MOST_SAMPLES = 10, 80
_SAMPLE_BYTES = 2**28  # in all, unless that would leave too few


class Gibbs(Solver):
    @staticmethod
    def supports(model: Architecture) -> bool:
        return model.is_plain_fm

    def default_settings(self) -> TrainingSettings:
        """Averaging takes the place of early stopping, so no rows are held out."""
        asked = self.asked
        if asked.learning_rate is not None or asked.l2 is not None:
            raise InputError(
                "`solver='gibbs'` has no `learning_rate`, and learns its own penalties in place of `l2`"
            )
        if asked.negative_rate < 1 or self.data.target.group:
            raise InputError("`solver='gibbs'` takes neither `negative_rate` nor `group`")
        if self.data.roles.offset or (asked.sampled_rate or 1) < 1:
            raise InputError("`solver='gibbs'` takes neither `offset` nor `sampled_rate`")
        chosen: dict[str, Any] = {
            "n_factors": defaults.n_factors(asked, self.data),
            "epochs": asked.epochs or _SWEEPS,
        }
        return dataclasses.replace(
            asked, **chosen, strength=asked.strength or 1.0, early_stop=False
        )

    def epoch_work(self, settings: TrainingSettings) -> float:
        factors = settings.n_factors or 0
        return self.data.n_tokens * (64 + 3 * factors) + self.data.n_features * 8 * factors**2

    def affordable(self, settings: TrainingSettings | None, work: float) -> TrainingSettings | None:
        """It leaves half of the work to others. A second chain is worth running only at full length."""
        fewest, settings = (
            _SWEEPS if settings else _FEWEST_SWEEPS,
            settings or self.default_settings(),
        )
        sweeps = min(settings.epochs or _SWEEPS, int(work / 2 / self.epoch_work(settings)))
        return dataclasses.replace(settings, epochs=sweeps) if sweeps >= fewest else None

    def train(
        self,
        settings: TrainingSettings,
        rows: EncodedSplit,
        workers: Workers,
        checkpoints: bool = False,
    ) -> Trial:
        self.work_done += (settings.epochs or 0) * self.epoch_work(settings)
        return _sample(settings, rows, self.data.target.is_classification, self.seed, workers)


def _sample(
    settings: TrainingSettings, data: EncodedSplit, probit: bool, seed: int, workers: Workers
) -> Trial:
    """Keep evenly spaced samples from after the burn-in. A validation loss is that of those kept so far, together."""
    assert settings.epochs
    shape = defaults.shape_of(settings, data.encoder.n_features, data.encoder.n_fields)
    kept = _sweeps_to_keep(shape, data, settings.epochs)
    scale = defaults.cross_scale(data.train.mean_square_norm, settings.strength)
    chain = Chain(shape, scale, data.train.whole(), data.encoder.feature_fields(), probit, seed)
    valid, present = data.valid and data.valid.whole(), Weights.zeros(shape, scale)
    members, history, variances, summed, valid_loss = [], [], [], 0.0, None
    with progress("Sampling", settings.epochs) as advance:
        for sweep in range(1, settings.epochs + 1):
            started = time.perf_counter()
            chain.sweep(workers)
            seconds = time.perf_counter() - started
            if not np.isfinite(chain.scores).all():
                raise TrainingError(
                    f"sampling diverged in sweep {sweep}; try fewer `n_factors`, or `solver='adagrad'`"
                )
            if sweep in kept:
                members.append(chain.store(Weights.zeros(shape, scale)))
                variances.append(1 / chain.noise_precision)
            if valid and sweep in kept:
                summed = summed + _outputs(members[-1].score(valid.rows), probit)
                valid_loss = _loss(summed / len(members), valid, probit)
            elif valid and not members:
                valid_loss = _loss(
                    _outputs(chain.store(present).score(valid.rows), probit), valid, probit
                )
            history.append(
                Epoch(
                    sweep,
                    _loss(_outputs(chain.scores, probit), chain.examples, probit),
                    valid_loss,
                    seconds,
                )
            )
            advance()
    link, noise_variance = ("probit", 0.0) if probit else ("identity", float(np.mean(variances)))
    return Trial(settings, data, members, link, history, noise_variance)


def _sweeps_to_keep(shape: Shape, data: EncodedSplit, sweeps: int) -> set[int]:
    each, width = table_bytes(shape), round_up(shape.factors + 1, LINE)
    first = math.floor(_BURN_IN * sweeps) + 1
    count = min(max(_SAMPLE_BYTES // each, _FEWEST_SAMPLES), _MOST_SAMPLES, sweeps - first + 1)
    require_memory(
        (count + 5) * each
        + data.train.size * (4 * width + 80)
        + 40 * float(data.train.counts.sum()),
        f"Gibbs sampling on {data.train.size:,} rows and {shape.features:,} features",
        "it holds all rows and its samples in memory; lower `n_factors`, raise `min_count`, or use `solver='adagrad'`",
    )
    return set(np.linspace(sweeps, first, count).round().astype(int).tolist())


def _outputs(scores: np.ndarray, probit: bool) -> np.ndarray:
    return ndtr(scores.astype(np.float64)) if probit else scores.astype(np.float64)


def _loss(outputs: np.ndarray, examples: Examples, probit: bool) -> float:
    """The logistic or half squared loss, as AdaGrad's history has it."""
    scored = examples.labels, outputs, examples.weights if examples.weights.size else None
    return log_loss(*scored) if probit else rmse(*scored) ** 2 / 2
