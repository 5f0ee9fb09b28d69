"""The constant model is the floor: a fit that does worse is shrunk towards it."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from factorloom._fm.data.dataset import Dataset, ExampleTotals, Piece
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.base import Trial
from factorloom._fm.solvers.epochs import loss_sums
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers

_ROUNDING = 1e-6
_HALVINGS = 10
_NEARLY_NOTHING = 1e-8  # Factors of exactly 0 could never learn again.
_OWN_ROWS = 20_000  # of the training rows, on which a model is checked


def constant_score(mean_label: float, link: str) -> float:
    if link == "identity":
        return mean_label
    share = min(max(mean_label, 1e-6), 1 - 1e-6)
    if link == "logit":
        return math.log(share / (1 - share))
    from scipy.special import ndtri

    return float(ndtri(share))


def constant_bias(rows: ExampleTotals, link: str) -> float:
    """The bias of the model that knows only the mean label, and any offsets."""
    return constant_score(rows.mean_label, link) - rows.offset_sum / rows.weight_sum


def shrink(members: Sequence[Weights], share: float, constant: float) -> None:
    """Keep this share of each score's distance from the constant."""
    for weights in members if share < 1 else ():
        weights.bias[0] = constant + share * (weights.bias[0] - constant)
        weights.linear[:] *= share
        weights.architecture.shrink(weights, share)


def shrink_until_no_worse(
    members: Sequence[Weights],
    constant: float,
    floor: float,
    measure: Callable[[], float],
    loss: float,
) -> tuple[float, float]:
    """If `loss` is above `floor`, shrink until what `measure` gives is not. Gives the share kept, and the loss."""
    share = 1.0
    if loss <= floor + _ROUNDING:
        return share, loss
    for _ in range(_HALVINGS):
        shrink(members, 0.5, constant)
        share, loss = share / 2, measure()
        if loss <= floor:
            return share, loss
    shrink(members, _NEARLY_NOTHING / share, constant)
    return _NEARLY_NOTHING, measure()


def warn_of_shrinkage(name: str, share: float) -> None:
    left = (
        "the constant"
        if share <= _NEARLY_NOTHING
        else f"{share:.2g} of its scores' distance from the constant"
    )
    warn(f"{name}: the model did worse than always predicting the mean, so it was shrunk to {left}")


class ConstantBaseline:
    """The loss of the constant model on some rows, or on a sample of about `rows` of them, for others to be held to."""

    def __init__(
        self,
        data: Dataset,
        constant: float,
        loss: str,
        link: str,
        workers: Workers,
        rows: float = math.inf,
    ) -> None:
        self._constant, self._loss, self._link, self._workers = constant, loss, link, workers
        self._blocks = data.sample(rows)
        self.loss = self.loss_of([])

    @classmethod
    def on_own_rows(
        cls, data: Dataset, loss: str, link: str, workers: Workers
    ) -> "ConstantBaseline":
        return cls(data, constant_bias(data, link), loss, link, workers, _OWN_ROWS)

    @classmethod
    def on_validation(cls, trial: Trial, loss: str, workers: Workers) -> "ConstantBaseline":
        assert trial.data.valid
        return cls(
            trial.data.valid, constant_bias(trial.data.train, trial.link), loss, trial.link, workers
        )

    def loss_of(self, members: Sequence[Weights]) -> float:
        def sums(block: list[Piece]) -> tuple[float, float]:
            examples = Dataset.load(block)
            scores = [weights.score(examples.rows) for weights in members] or [
                examples.rows.row_offsets() + np.float64(self._constant)
            ]
            if self._link != "probit":
                return loss_sums(np.mean(scores, axis=0), examples, self._loss)
            from scipy.special import logit, ndtr

            chances = np.mean(ndtr(scores), axis=0, dtype=np.float64)
            return loss_sums(logit(chances.clip(1e-15, 1 - 1e-15)), examples, self._loss)

        total, weight = np.sum(self._workers.map(sums, self._blocks), axis=0)
        return float(total / weight) if weight else 0.0

    def is_met_by(self, members: Sequence[Weights]) -> bool:
        return self.loss_of(members) <= self.loss + _ROUNDING

    def enforce(self, members: Sequence[Weights]) -> tuple[float, float]:
        return shrink_until_no_worse(
            members, self._constant, self.loss, lambda: self.loss_of(members), self.loss_of(members)
        )


def shrink_on_validation(trial: Trial, loss: str, workers: Workers) -> Trial:
    kept, final_loss = ConstantBaseline.on_validation(trial, loss, workers).enforce(trial.members)
    return (
        trial
        if kept * trial.shrink_factor == 1
        else dataclasses.replace(
            trial, shrink_factor=kept * trial.shrink_factor, final_loss=final_loss
        )
    )


def shrink_if_worse_than_constant(trial: Trial, loss: str, workers: Workers) -> Trial:
    """A finished trial, no worse than the constant on its own rows, nor on validation rows that it has not learned."""
    kept = ConstantBaseline.on_own_rows(trial.data.learned_rows, loss, trial.link, workers).enforce(
        trial.members
    )[0]
    trial = dataclasses.replace(trial, shrink_factor=kept * trial.shrink_factor)
    return (
        shrink_on_validation(trial, loss, workers)
        if trial.data.valid and not trial.data.held_out
        else trial
    )
