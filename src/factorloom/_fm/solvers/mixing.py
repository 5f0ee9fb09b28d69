"""Distributed training in rounds: shards start from the same weights, and their changes are merged.

This is iterative parameter mixing with summed AdaGrad accumulators (Juan, Lefortier and Chapelle
2017). A feature's change is averaged over the shards by how often each saw it. So a feature that
only one shard saw keeps its whole step.
"""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import FACTOR_SQUARES, LINEAR_SQUARES
from factorloom._fm.models.heads import Heads, score_heads
from factorloom._fm.models.weights import Weights
from factorloom._fm.solvers.epochs import Plan, Trainer, loss_sums
from factorloom._runtime.threads import Workers

_MOMENTUM = 0.4
# The learning rate and the prior grow with these powers of the number of shards, up to a limit.
_RATE_POWER = 0.35
_PRIOR_POWER = 0.3
_MAX_SHARDS_TO_SCALE = 64


@dataclass(frozen=True, eq=False)
class Change:
    """How some shards changed the weights. Changes can be added up in any grouping.

    Changes to weights are stored times their number of examples, so that a sum can be averaged.
    Changes to accumulators are stored as they are, since those are summed.
    """

    features: np.ndarray  # those that the shards saw
    counts: np.ndarray  # how often they saw each
    rows: np.ndarray  # the change to each one's row of the table
    size: int  # the number of examples
    common: np.ndarray  # two rows: for the bias and the shared weights, and for their accumulators
    loss: float  # summed over the examples

    @classmethod
    def from_shard(cls, heads: Heads, examples: Examples, plan: Plan, shards: int) -> list[Self]:
        """Make one pass over a shard, and return each head's change.

        It uses one thread and a copy, so a retry gives the same.
        """
        copies, examples, features = _localise(heads, examples)
        data = Dataset.of(examples, len(features))
        mean_loss = 0.0
        if len(features):
            with Workers(1) as workers:
                trainer = Trainer(copies, data, _plan_for_shards(plan, shards), workers)
                mean_loss = trainer.run_epoch(lambda rows: None)
        counts = data.counts.astype(np.float32)
        changes = []
        for head, local in zip(heads, copies, strict=True):
            rows = local.table
            rows -= head.table[features]
            rows[:, : _weight_columns(head)] *= counts[:, None]
            common = _common(local) - _common(head)
            common[0] *= examples.size
            loss = mean_loss * examples.size
            changes.append(cls(features, counts, rows, examples.size, common, loss))
        return changes

    def __add__(self, other: "Change") -> "Change":
        features = np.union1d(self.features, other.features)
        counts = np.zeros(len(features), np.float32)
        rows = np.zeros((len(features), self.rows.shape[1]), np.float32)
        for change in (self, other):
            positions = np.searchsorted(features, change.features)
            counts[positions] += change.counts
            rows[positions] += change.rows
        return Change(
            features=features,
            counts=counts,
            rows=rows,
            size=self.size + other.size,
            common=self.common + other.common,
            loss=self.loss + other.loss,
        )

    def part(self, number: int, parts: int) -> "Change":
        """Return one of several parts, each of which can be summed on a machine of its own.

        The features are dealt out among the parts, and everything else goes to part 0.
        """
        if parts == 1:
            return self
        chosen = self.features % parts == number
        is_first = number == 0
        return Change(
            features=self.features[chosen],
            counts=self.counts[chosen],
            rows=self.rows[chosen],
            size=self.size if is_first else 0,
            common=self.common if is_first else np.zeros_like(self.common),
            loss=self.loss if is_first else 0.0,
        )

    @classmethod
    def of_parts(cls, parts: list["Change"]) -> Self:
        return cls(
            features=np.concatenate([part.features for part in parts]),
            counts=np.concatenate([part.counts for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            size=sum(part.size for part in parts),
            common=np.sum([part.common for part in parts], axis=0),
            loss=sum(part.loss for part in parts),
        )


class Mixer:
    """Applies each round's merged change to the weights in place, with momentum."""

    def __init__(self, weights: Weights, shards: int) -> None:
        self._weights = weights
        self._momentum = np.float32(_MOMENTUM * (1 - 1 / shards))
        self._velocity = np.zeros((weights.shape.features, _weight_columns(weights)), np.float32)

    def apply(self, change: Change) -> None:
        weights = self._weights
        features = change.features
        width = _weight_columns(weights)
        mean_change = change.rows[:, :width] / change.counts[:, None]
        velocity = self._momentum * self._velocity[features] + mean_change
        self._velocity[features] = velocity
        weights.table[features, :width] += velocity
        weights.squares[features] += change.rows[:, width : weights.tail + FACTOR_SQUARES + 1]

        common = _common(weights)
        common[0] += change.common[0] / max(change.size, 1)
        common[1] += change.common[1]
        weights.bias[:] = common[:, 0]
        weights.shared[:] = common[:, 1:]


def shard_loss(heads: Heads, examples: Examples, loss: str) -> tuple[float, float]:
    """Return the total loss of a shard, and its total weight."""
    copies, examples, _ = _localise(heads, examples)
    return loss_sums(score_heads(copies, examples.rows), examples, loss)


def _localise(heads: Heads, examples: Examples) -> tuple[Heads, Examples, np.ndarray]:
    """Copy the weights of the features that some examples use.

    Returns the copy, the examples renumbered for it, and the features' original numbers.
    """
    is_used = np.bincount(examples.rows.features, minlength=heads[0].shape.features) > 0
    features = np.flatnonzero(is_used)
    local_numbers = (np.cumsum(is_used) - 1).astype(np.uint32)
    rows = examples.rows._replace(features=local_numbers[examples.rows.features])
    return [head.subset(features) for head in heads], examples._replace(rows=rows), features


def _weight_columns(weights: Weights) -> int:
    """Return how many of the table's columns come before the accumulators."""
    return weights.tail + LINEAR_SQUARES


def _common(weights: Weights) -> np.ndarray:
    """Return the bias and the shared weights in one row, and their accumulators in another."""
    return np.column_stack([weights.bias, weights.shared]).astype(np.float64)


def _plan_for_shards(plan: Plan, shards: int) -> Plan:
    """Lengthen the steps, since a shard takes fewer of them and averaging reduces their noise.

    A rare feature's steps are not averaged with any others, so its penalty must grow too.
    """
    assert plan.linear
    shards = min(shards, _MAX_SHARDS_TO_SCALE)
    rate_factor = shards**_RATE_POWER
    return dataclasses.replace(
        plan,
        learning_rate=plan.learning_rate * rate_factor,
        prior=plan.prior * shards**_PRIOR_POWER,
        linear=plan.linear._replace(learning_rate=plan.linear.learning_rate * rate_factor),
    )
