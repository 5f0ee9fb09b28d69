"""AdaGrad epochs on all cores, with early stopping."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._fm.data.cache import Snapshot
from factorloom._fm.data.dataset import Dataset, Piece
from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import Rule
from factorloom._fm.kernels.hot_rows import HotRows, new_hot_rows
from factorloom._fm.models.passes import Step, train_queries, train_rows
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers
from factorloom._search import EarlyStopping
from factorloom.errors import TrainingError

_HOT_BYTES = 2**20  # of private rows for each thread: about a core's own cache
_ROWS_FOR_THREADS = 5000  # With fewer, sharing an epoch would only make its result vary.
_HOT_SHARE = 1 / 500  # of the rows, that a hot feature occurs in


@dataclass(frozen=True)
class Plan:
    """How to train. Every choice has been made."""

    loss: str  # logistic, squared or softmax
    learning_rate: float
    l2: float  # for each use of a feature
    epochs: int
    prior: float = (
        0.0  # a further penalty, shared among all the uses of a feature, which holds rare ones back
    )
    patience: int | None = (
        None  # epochs without gain before stopping; None to run them all and keep the last
    )
    negative_rate: float = 1.0
    seed: int = 0
    linear: tuple[float, float, float] | None = None  # the linear weights' own rate, l2 and prior
    deterministic: bool = False
    l1: float | None = None  # If it is set, the linear weights learn by FTRL.
    weight_unit: float | None = None  # the row weight that counts as 1; None for the mean


def train(
    weights: Weights,
    data: Dataset,
    valid: Dataset | None,
    plan: Plan,
    workers: Workers,
    on_improvement: Callable[[list[Epoch]], None] | None = None,
    after_epoch: Callable[[Weights], None] | None = None,
) -> list[Epoch]:
    """Train in place. With patience and validation data, the best epoch's weights are the ones left."""
    weights.add_counts(data.counts)
    trainer, history = Trainer(weights, data, plan, workers), list[Epoch]()
    stopping = (
        EarlyStopping(plan.patience) if valid is not None and plan.patience is not None else None
    )
    snapshot = (
        Snapshot([weights.table, weights.bias, weights.shared, *weights.feature_state.values()])
        if stopping
        else None
    )
    with progress("Training", None if stopping else plan.epochs * data.size) as advance:
        for epoch in range(1, plan.epochs + 1):
            started = time.perf_counter()
            if (
                plan.l1 and epoch > 1
            ):  # Each pass adds the rows' gradients again, so it pays the penalty again.
                weights.feature_state["duals"] -= weights.feature_state["duals"].clip(
                    -plan.l1, plan.l1
                )
            train_loss = trainer.run_epoch(advance)
            if after_epoch:
                after_epoch(weights)
            seconds = time.perf_counter() - started
            valid_loss = None if valid is None else mean_loss(weights, valid, plan.loss, workers)
            if not math.isfinite(train_loss + (valid_loss or 0)):
                raise TrainingError(
                    f"training diverged in epoch {epoch}; lower `learning_rate` or raise `l2`"
                )
            history.append(Epoch(epoch, train_loss, valid_loss, seconds))
            advance(
                0,
                f"epoch {epoch}, "
                + (
                    f"loss {train_loss:.4f}"
                    if valid_loss is None
                    else f"validation loss {valid_loss:.4f}"
                ),
            )
            if not stopping or stopping.improved(valid_loss or 0.0):
                if snapshot and epoch < plan.epochs:
                    snapshot.take()
                if on_improvement:
                    on_improvement(history)
            if stopping and stopping.done:
                break
    if snapshot and stopping and stopping.best_epoch < len(history):
        snapshot.restore()
    return history


def pass_constants(plan: Plan, weights: Weights) -> Step:
    linear = Rule(*np.array(plan.linear or (plan.learning_rate, plan.l2, plan.prior), np.float32))
    factors = Rule(*np.array([plan.learning_rate, plan.l2, plan.prior], np.float32))
    if plan.l1 is None:
        weights.feature_state.pop("duals", None)
    elif "duals" not in weights.feature_state:  # Those that lead to the weights as they are.
        stiffness = np.sqrt(weights.squares[:, 0]) / linear.rate
        weights.feature_state["duals"] = -weights.linear * stiffness - np.sign(
            weights.linear
        ) * np.float32(plan.l1)
    scale, offset, l1 = np.array(
        [weights.cross_scale, -math.log(plan.negative_rate), plan.l1 or 0], np.float32
    )
    duals = weights.feature_state.get("duals")
    return Step(linear, factors, scale, offset, plan.loss == "logistic", l1, duals)


class Trainer:
    """Lock-free passes over shuffled blocks. One thread gives the same weights every time."""

    def __init__(self, weights: Weights, data: Dataset, plan: Plan, workers: Workers) -> None:
        self._weights, self._data, self._plan, self._workers = weights, data, plan, workers
        self._random, self._buffers = np.random.default_rng([plan.seed, 1]), threading.local()
        self._step = pass_constants(plan, weights)
        most = min(_HOT_BYTES // weights.table[0].nbytes, 2**16 - 2)
        hot = np.flatnonzero(data.counts >= max(16, _HOT_SHARE * data.size))
        hot = hot[np.argsort(-data.counts[hot], kind="stable")[:most]]
        self._slots = np.zeros(len(weights.table), np.uint16)
        self._slots[hot] = np.arange(1, len(hot) + 1)
        self._hot_features = np.append(0, hot)

    def run_epoch(self, advance: Callable[..., None]) -> float:
        """One pass. Gives the mean loss of the rows, each just before it was learned."""
        blocks = self._data.blocks(self._random)
        threads = min(self._workers.count, len(blocks))
        jobs = zip(blocks, self._random.spawn(len(blocks)), strict=True)
        loss, weight = 0.0, 0.0
        results: Iterator[tuple[int, float, float]]
        if (
            self._plan.deterministic
            or self._plan.l1 is not None
            or self._data.size < _ROWS_FOR_THREADS
        ):
            # One thread learns, in order, while the others load its next blocks.
            results = (
                self._learn(*loaded, 1)
                for loaded in self._workers.stream(lambda job: self._load(*job), jobs)
            )
        else:
            results = self._workers.stream(
                lambda job: self._learn(*self._load(*job), threads), jobs
            )
        for rows, block_loss, block_weight in results:
            loss, weight = loss + block_loss, weight + block_weight
            advance(rows)
        return loss / weight if weight else 0.0

    def _load(self, block: list[Piece], random: np.random.Generator) -> tuple[Examples, np.ndarray]:
        """A block, and the order in which to learn its rows or queries."""
        examples, unit = (
            self._data.load(block),
            self._plan.weight_unit or self._data.weight_sum / self._data.size,
        )
        examples = examples._replace(weights=examples.weights * np.float32(1 / unit))
        if self._plan.loss == "softmax":
            return examples, random.permutation(len(examples.group_starts()) - 1)
        order = random.permutation(examples.size)
        if self._plan.negative_rate < 1:
            order = order[
                (examples.labels[order] > 0)
                | (random.random(len(order)) < self._plan.negative_rate)
            ]
        return examples, order

    def _learn(
        self, examples: Examples, order: np.ndarray, threads: int
    ) -> tuple[int, float, float]:
        weights = self._weights
        if not hasattr(self._buffers, "own"):
            self._buffers.own = (*weights.buffers(self._data.longest_row), self._hot_rows(threads))
        work, active, hot = self._buffers.own
        if self._plan.loss == "softmax":
            starts, scores = examples.group_starts(), np.empty(examples.size, np.float32)
            loss = train_queries(
                work, active, weights.table, examples, starts, order, self._step, scores
            )
            return examples.size, loss, float((examples.row_weights() * examples.labels).sum())
        loss = train_rows(
            work, active, hot, weights.table, weights.bias, examples, order, self._step
        )
        return (
            examples.size,
            loss,
            float(examples.weights[order].sum()) if examples.weights.size else len(order),
        )

    def _hot_rows(self, threads: int) -> HotRows:
        # Between merges, the steps of all threads together should not overshoot the minimum.
        curvature = self._data.mean_square_norm * (0.25 if self._step.logistic else 1)
        patience = 1 / (self._plan.learning_rate * threads * max(curvature, 1))
        features = self._hot_features if threads > 1 else self._hot_features[:0]
        return new_hot_rows(self._slots, features, self._weights.table.shape[1], patience)


def mean_loss(weights: Weights, data: Dataset, loss: str, workers: Workers) -> float:
    """The mean logistic, half squared or softmax loss."""

    def block_loss(block: list[Piece]) -> Any:
        examples = data.load(block)
        return loss_sums(weights.score(examples.rows), examples, loss)

    total, weight = np.sum(workers.map(block_loss, data.blocks()), axis=0)
    return float(total / weight) if weight else 0.0


def loss_sums(scores: np.ndarray, examples: Examples, loss: str) -> tuple[float, float]:
    """The summed loss, and the weight that it should be divided by."""
    scores, labels, weights = (
        scores.astype(np.float64),
        examples.labels,
        examples.row_weights().astype(np.float64),
    )
    with np.errstate(invalid="ignore", over="ignore"):
        if loss == "softmax":
            starts, weights = examples.group_starts(), weights * labels
            losses = np.repeat(np.logaddexp.reduceat(scores, starts[:-1]), np.diff(starts)) - scores
        else:
            losses = (
                np.logaddexp(0, scores) - labels * scores
                if loss == "logistic"
                else (scores - labels) ** 2 / 2
            )
        return float((weights * losses).sum()), float(weights.sum())
