"""Training in rounds: shards learn apart from the same weights, and their changes are then merged.

This is iterative parameter mixing with summed AdaGrad accumulators (Juan, Lefortier and Chapelle 2017). A feature's
change is averaged over the shards by how often each saw it, so one that a single shard saw keeps its whole step.
"""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import FACTOR_SQUARES, LINEAR_SQUARES
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.epochs import Plan, Trainer, loss_sums
from factorloom._runtime.threads import Workers

_MOMENTUM = 0.4
_STEP_POWER, _PRIOR_POWER = 0.35, 0.3  # of the number of shards
_MOST_SHARDS_TO_SCALE = 64


@dataclass(frozen=True, eq=False)
class Change:
    """What some shards learnt, in the rows that they touched. Changes add up, in any grouping."""

    features: np.ndarray
    uses: np.ndarray
    rows: np.ndarray  # Weights' changes times `uses`; accumulators' changes as they are.
    size: int
    common: np.ndarray  # The bias and the shared weights, changed and times `size`; then their accumulators' changes.
    loss: float  # Times `size`.

    def __add__(self, other: "Change") -> "Change":
        features = np.union1d(self.features, other.features)
        uses, rows = (
            np.zeros(len(features), np.float32),
            np.zeros((len(features), self.rows.shape[1]), np.float32),
        )
        for part in (self, other):
            at = np.searchsorted(features, part.features)
            uses[at] += part.uses
            rows[at] += part.rows
        return Change(
            features,
            uses,
            rows,
            self.size + other.size,
            self.common + other.common,
            self.loss + other.loss,
        )

    def part(self, number: int, parts: int) -> "Change":
        """Some of the rows, so that each part can be summed on a machine of its own."""
        if parts == 1:
            return self
        chosen, share = self.features % parts == number, int(number == 0)
        rest = self.size * share, self.common * share, self.loss * share
        return Change(self.features[chosen], self.uses[chosen], self.rows[chosen], *rest)

    @classmethod
    def of_parts(cls, parts: list["Change"]) -> Self:
        arrays = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("features", "uses", "rows")
        )
        return cls(
            *arrays,
            *(sum(getattr(part, name) for part in parts) for name in ("size", "common", "loss")),
        )  # type: ignore[arg-type]

    @classmethod
    def from_shard(cls, weights: Weights, examples: Examples, plan: Plan, shards: int) -> Self:
        """One pass over a shard, on one thread and a copy of the rows that it needs, so a retry gives the same."""
        own, examples, features = _excerpt(weights, examples)
        data, loss = Dataset.of(examples, len(features)), 0.0
        if len(features):
            with Workers(1) as workers:
                loss = Trainer(own, data, _for_shards(plan, shards), workers).run_epoch(
                    lambda rows: None
                )
        uses = data.counts.astype(np.float32)
        own.table -= weights.table[features]
        own.table[:, : weights.tail + LINEAR_SQUARES] *= uses[:, None]
        common = (_common(own) - _common(weights)) * [[examples.size], [1]]
        return cls(features, uses, own.table, examples.size, common, loss * examples.size)


def shard_loss(weights: Weights, examples: Examples, loss: str) -> tuple[float, float]:
    """The summed loss of a shard, and the weight that it should be divided by."""
    own, examples, _ = _excerpt(weights, examples)
    return loss_sums(own.score(examples.rows), examples, loss)


def _excerpt(weights: Weights, examples: Examples) -> tuple[Weights, Examples, np.ndarray]:
    """An aligned copy of the rows that some examples use, the examples renumbered for it, and those rows' features."""
    used = np.bincount(examples.rows.features, minlength=weights.shape.features) > 0
    features, own_number = np.flatnonzero(used), (np.cumsum(used) - 1).astype(np.uint32)
    own = weights.subset(features)
    return (
        own,
        examples._replace(rows=examples.rows._replace(features=own_number[examples.rows.features])),
        features,
    )


class Mixer:
    """Applies each round's merged change to the weights, in place."""

    def __init__(self, weights: Weights, shards: int) -> None:
        self._weights, self._momentum = weights, np.float32(_MOMENTUM * (1 - 1 / shards))
        self._velocity = np.zeros(
            (weights.shape.features, weights.tail + LINEAR_SQUARES), np.float32
        )

    def apply(self, change: Change) -> None:
        weights, moving = self._weights, self._velocity.shape[1]
        step = change.rows[:, :moving] / change.uses[:, None]
        self._velocity[change.features] = step = (
            self._momentum * self._velocity[change.features] + step
        )
        weights.table[change.features, :moving] += step
        weights.squares[change.features] += change.rows[
            :, moving : weights.tail + FACTOR_SQUARES + 1
        ]
        common = _common(weights) + change.common / [[max(change.size, 1)], [1]]
        weights.bias[:], weights.shared[:] = common[:, 0], common[:, 1:]


def _common(weights: Weights) -> np.ndarray:
    return np.column_stack([weights.bias, weights.shared]).astype(np.float64)


def _for_shards(plan: Plan, shards: int) -> Plan:
    """A shard makes fewer steps than one machine would, and averaging calms their noise, so they may be longer.

    A rare feature's step is not averaged away, so its penalty must grow with it.
    """
    assert plan.linear
    longer, firmer = (
        min(shards, _MOST_SHARDS_TO_SCALE) ** power for power in (_STEP_POWER, _PRIOR_POWER)
    )
    linear = (plan.linear[0] * longer, *plan.linear[1:])
    return dataclasses.replace(
        plan, learning_rate=plan.learning_rate * longer, prior=plan.prior * firmer, linear=linear
    )
