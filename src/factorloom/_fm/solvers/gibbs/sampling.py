"""The Gibbs solver, which runs a Markov chain and keeps some of its samples as the model."""

import dataclasses
import math
import time

import numpy as np

from factorloom._fm.data.rows import Examples
from factorloom._fm.data.target import Target
from factorloom._fm.kernels.active import LINE, round_up
from factorloom._fm.losses import get_link, get_loss, logistic
from factorloom._fm.losses.links import PROBIT
from factorloom._fm.losses.multinomial import class_turns
from factorloom._fm.models.base import Architecture, Shape
from factorloom._fm.models.heads import score_heads
from factorloom._fm.models.weights import Weights, table_bytes
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers import defaults
from factorloom._fm.solvers.base import Solver, Trial
from factorloom._fm.solvers.epochs import loss_sums
from factorloom._fm.solvers.gibbs.chain import Chain, Layout
from factorloom._fm.solvers.gibbs.likelihoods import (
    Likelihood,
    NormalLikelihood,
    ProbitLikelihood,
    QuadraticLikelihood,
)
from factorloom._fm.solvers.shrinkage import constant_biases
from factorloom._fm.training_data import EncodedSplit
from factorloom._fm.training_record import Epoch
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

    def epoch_work(self, settings: TrainingSettings) -> float:
        factors = settings.n_factors or 0
        per_head = self.data.n_tokens * (64 + 3 * factors) + self.data.n_features * 8 * factors**2
        return self.data.target.n_heads * per_head

    def affordable(self, settings: TrainingSettings | None, work: float) -> TrainingSettings | None:
        """Cut the chain short if need be."""
        settings = settings or self.default_settings()
        sweeps = min(settings.epochs or _SWEEPS, int(work / self.epoch_work(settings)))
        return dataclasses.replace(settings, epochs=sweeps) if sweeps >= _MIN_SWEEPS else None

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
        target = self.data.target
        shape = defaults.shape_of(settings, rows.space.n_features, rows.space.n_fields)
        sweeps_to_keep = _sweeps_to_keep(shape, target.n_heads, rows, settings.epochs)
        cross_scale = defaults.cross_scale(rows.train.mean_square_norm, settings.strength)
        sampler = _Sampler(shape, cross_scale, rows, target, self.seed)
        history = []
        with progress("Sampling", settings.epochs) as advance:
            for sweep in range(1, settings.epochs + 1):
                seconds = _timed_sweep(sampler, sweep, workers)
                sampler.observe(keep=sweep in sweeps_to_keep)
                history.append(Epoch(sweep, sampler.train_loss(), sampler.valid_loss, seconds))
                advance()
        noise_variance = float(np.mean(sampler.noise_variances)) if target.is_standardised else 0.0
        return Trial(settings, rows, sampler.kept, sampler.link.name, history, noise_variance)


class _Sampler:
    """A chain for each head, the samples kept, and the validation loss of their mean prediction."""

    def __init__(
        self, shape: Shape, cross_scale: float, rows: EncodedSplit, target: Target, seed: int
    ) -> None:
        self.link = PROBIT if target.is_binary else get_link(target.link)
        self.kept: list[Weights] = []
        self.noise_variances: list[float] = []
        self.valid_loss: float | None = None
        self._loss = target.loss
        self._valid = rows.valid.whole() if rows.valid else None
        self._summed_predictions: np.ndarray | float = 0.0

        examples = rows.train.whole()
        likelihoods = _likelihoods(examples, target)
        self._examples = examples if target.is_multiclass else likelihoods[0].examples
        groups = rows.basis.prior_groups if rows.basis else rows.encoder.feature_fields()
        layout = Layout(self._examples.rows, groups)
        biases = constant_biases(target, rows.train, self.link.name)
        self.chains = [
            Chain(shape, cross_scale, layout, likelihood, float(biases[number]), seed + number)
            for number, likelihood in enumerate(likelihoods)
        ]
        self._scratch = [chain.empty_weights() for chain in self.chains]

    def sweep(self, workers: Workers) -> None:
        if len(self.chains) == 1:
            self.chains[0].sweep(self._examples.rows.row_offsets(), workers)
            return
        for number, offsets in class_turns(self._scores(), lambda head: self.chains[head].scores):
            self.chains[number].sweep(offsets, workers)

    def observe(self, keep: bool) -> None:
        """Look at the chains after a sweep. In the burn-in, their latest sample is validated."""
        if self.kept and not keep:
            return
        heads = [chain.empty_weights() for chain in self.chains] if keep else self._scratch
        for chain, head in zip(self.chains, heads, strict=True):
            chain.store(head)
        if keep:
            self.kept += heads
            self.noise_variances.append(1 / self.chains[0].noise_precision)
        if self._valid is None:
            return
        predictions = self.link.inverse(score_heads(heads, self._valid.rows).astype(np.float64))
        if keep:
            self._summed_predictions += predictions
            predictions = np.divide(self._summed_predictions, len(self.noise_variances))
        self.valid_loss = self._loss_of(predictions, self._valid)

    def train_loss(self) -> float:
        return self._loss_of(self.link.inverse(self._scores().astype(np.float64)), self._examples)

    def _scores(self) -> np.ndarray:
        if len(self.chains) == 1:
            return self.chains[0].scores + self._examples.rows.row_offsets()
        return np.column_stack([chain.scores for chain in self.chains])

    def _loss_of(self, predictions: np.ndarray, examples: Examples) -> float:
        """Return the loss as AdaGrad measures it."""
        scores = get_loss(self._loss).link.scores_of(predictions)
        total, weight = loss_sums(scores, examples, self._loss)
        return total / weight


def _likelihoods(examples: Examples, target: Target) -> list[Likelihood]:
    """Return each head's likelihood."""
    if target.is_binary:
        return [ProbitLikelihood(examples)]
    if target.is_standardised:
        return [NormalLikelihood(examples)]
    if not target.is_multiclass:
        return [QuadraticLikelihood(examples, get_loss(target.loss), has_dispersion=True)]
    by_class = [
        examples._replace(labels=(examples.labels == number).astype(np.float32))
        for number in range(target.n_heads)
    ]
    return [QuadraticLikelihood(own, logistic.LOSS, has_dispersion=False) for own in by_class]


def _timed_sweep(sampler: _Sampler, sweep: int, workers: Workers) -> float:
    """Make a sweep and return its seconds. Raise if a chain has diverged."""
    started = time.perf_counter()
    sampler.sweep(workers)
    seconds = time.perf_counter() - started
    if not all(np.isfinite(chain.scores).all() for chain in sampler.chains):
        raise TrainingError(
            Message(
                "sampling diverged in sweep {sweep}; try fewer `n_factors`, or `solver='adagrad'`",
                sweep=sweep,
            )
        )
    return seconds


def _sweeps_to_keep(shape: Shape, n_heads: int, data: EncodedSplit, sweeps: int) -> set[int]:
    """Choose the sweeps whose samples are kept, and check that there is memory for them."""
    sample_bytes = n_heads * table_bytes(shape)
    first = math.floor(_BURN_IN * sweeps) + 1
    count = max(_SAMPLE_BYTES // sample_bytes, _MIN_SAMPLES)
    count = min(count, _MAX_SAMPLES, sweeps - first + 1)

    weight_bytes = (count + 5) * sample_bytes
    row_bytes = n_heads * data.train.size * (4 * round_up(shape.factors + 1, LINE) + 80)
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
