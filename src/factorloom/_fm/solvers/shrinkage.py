"""Making sure that a model is no worse than predicting a constant, by shrinking it if need be."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from factorloom._fm.data.dataset import Dataset, ExampleTotals, Piece
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.target import Target
from factorloom._fm.losses import get_link, get_loss
from factorloom._fm.losses.links import LOG
from factorloom._fm.models.heads import samples_of, score_heads
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.base import Trial
from factorloom._fm.solvers.epochs import loss_sums
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers

LOSS_TOLERANCE = 1e-6  # for rounding errors in a loss
_MAX_HALVINGS = 10
_MIN_FACTOR = 1e-8  # It is not 0, because factors of exactly 0 could never be trained again.
SAMPLED_TRAINING_ROWS = 20_000


class Shrinkage(NamedTuple):
    factor: float  # by which the scores' distance from the constant was multiplied
    loss: float  # afterwards


def constant_biases(target: Target, rows: ExampleTotals, link: str) -> np.ndarray:
    """Return each head's bias in the model that knows only the mean label and the rows' offsets."""
    if target.is_multiclass:
        return np.log(target.shares)
    if get_link(link) is LOG:
        return LOG.scores_of(np.array([rows.label_sum / rows.exposure_sum]))
    return np.array([get_link(link).score_of(rows.mean_label) - rows.offset_sum / rows.weight_sum])


def constant_scores(biases: np.ndarray, rows: EncodedRows) -> np.ndarray:
    """Return that model's scores, as `score_heads` would."""
    if len(biases) > 1:
        return np.tile(biases, (rows.size, 1))
    return rows.row_offsets() + biases


def shrink(members: Sequence[Weights], factor: float, biases: np.ndarray) -> None:
    """Multiply each score's distance from the constant by a factor of at most 1, in place."""
    if factor >= 1:
        return
    for weights, constant in zip(members, itertools.cycle(biases)):
        weights.bias[0] = constant + factor * (weights.bias[0] - constant)
        weights.linear[:] *= factor
        weights.architecture.shrink(weights, factor)


def shrink_until_no_worse(
    members: Sequence[Weights],
    constant: np.ndarray,
    baseline_loss: float,
    measure_loss: Callable[[], float],
    loss: float,
) -> Shrinkage:
    """Halve the scores until their loss, which starts as `loss`, is at most `baseline_loss`."""
    if loss <= baseline_loss + LOSS_TOLERANCE:
        return Shrinkage(1.0, loss)
    factor = 1.0
    for _ in range(_MAX_HALVINGS):
        shrink(members, 0.5, constant)
        factor /= 2
        loss = measure_loss()
        if loss <= baseline_loss:
            return Shrinkage(factor, loss)
    shrink(members, _MIN_FACTOR / factor, constant)
    return Shrinkage(_MIN_FACTOR, measure_loss())


def warn_of_shrinkage(name: str, factor: float) -> None:
    result = "the constant"
    if factor > _MIN_FACTOR:
        result = f"{factor:.2g} of its scores' distance from the constant"
    warn(
        f"{name}: the model did worse than always predicting the mean, so it was shrunk to {result}"
    )


class ConstantBaseline:
    """The loss of the constant model on some rows, for comparing other models with."""

    def __init__(
        self,
        blocks: list[list[Piece]],
        train: Dataset,
        target: Target,
        link: str,
        workers: Workers,
    ) -> None:
        self._blocks = blocks
        self._constant = constant_biases(target, train, link)
        self._loss_name = target.loss
        self._link = get_link(link)
        self._workers = workers
        self.loss = self._mean_loss(lambda rows: [constant_scores(self._constant, rows)])

    @classmethod
    def on_training_rows(cls, data: Dataset, target: Target, link: str, workers: Workers) -> Self:
        return cls(data.sample(SAMPLED_TRAINING_ROWS), data, target, link, workers)

    @classmethod
    def on_validation(cls, trial: Trial, target: Target, workers: Workers) -> Self:
        assert trial.data.valid
        return cls(trial.data.valid.sample(math.inf), trial.data.train, target, trial.link, workers)

    def is_matched_by(self, members: Sequence[Weights]) -> bool:
        return self._loss_of(members) <= self.loss + LOSS_TOLERANCE

    def enforce(self, members: Sequence[Weights]) -> Shrinkage:
        """Shrink a model in place until it is no worse than the constant on these rows."""
        return shrink_until_no_worse(
            members,
            self._constant,
            baseline_loss=self.loss,
            measure_loss=lambda: self._loss_of(members),
            loss=self._loss_of(members),
        )

    def _loss_of(self, members: Sequence[Weights]) -> float:
        samples = samples_of(members, len(self._constant))
        return self._mean_loss(lambda rows: [score_heads(heads, rows) for heads in samples])

    def _mean_loss(self, scores_of: Callable[[EncodedRows], list[np.ndarray]]) -> float:
        """`scores_of` gives the scores of rows, in one array for each sample."""

        def block_sums(block: list[Piece]) -> tuple[float, float]:
            examples = Dataset.load(block)
            return loss_sums(self._combine(scores_of(examples.rows)), examples, self._loss_name)

        total, weight = np.sum(self._workers.map(block_sums, self._blocks), axis=0)
        return float(total / weight) if weight else 0.0

    def _combine(self, scores: list[np.ndarray]) -> np.ndarray:
        """Return the scores of the samples' mean prediction, on the scale that the loss expects."""
        loss_link = get_loss(self._loss_name).link
        if len(scores) == 1 and self._link is loss_link:
            return scores[0]
        return loss_link.scores_of(self._link.inverse(np.array(scores, np.float64)).mean(axis=0))


def shrink_on_validation(trial: Trial, target: Target, workers: Workers) -> Trial:
    """Shrink a trial's model until it is no worse than the constant on the validation rows."""
    shrinkage = ConstantBaseline.on_validation(trial, target, workers).enforce(trial.members)
    factor = shrinkage.factor * trial.shrink_factor
    if factor == 1:
        return trial
    return dataclasses.replace(trial, shrink_factor=factor, final_loss=shrinkage.loss)


def shrink_if_worse_than_constant(trial: Trial, target: Target, workers: Workers) -> Trial:
    """Check a finished trial on its training rows, and on validation rows that it has not seen."""
    rows = trial.data
    baseline = ConstantBaseline.on_training_rows(rows.learned_rows, target, trial.link, workers)
    factor = baseline.enforce(trial.members).factor
    trial = dataclasses.replace(trial, shrink_factor=factor * trial.shrink_factor)
    if rows.valid and not rows.held_out:
        return shrink_on_validation(trial, target, workers)
    return trial
