"""AdaGrad epochs on all cores, with early stopping."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.data.cache import Snapshot
from factorloom._fm.data.dataset import Dataset, Piece
from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import ActiveRow, UpdateRule
from factorloom._fm.kernels.hot_rows import HotRows, new_hot_rows
from factorloom._fm.losses import get_loss
from factorloom._fm.models.heads import Heads, head_turns, score_heads
from factorloom._fm.models.passes import PassConstants, train_queries, train_rows
from factorloom._fm.models.weights import Weights
from factorloom._fm.registry import LOSSES
from factorloom._fm.solvers.averaging import RunningMean
from factorloom._fm.training_record import Epoch
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._search import EarlyStopping
from factorloom._search.early_stopping import MIN_GAIN, StoppingByTrend
from factorloom.errors import TrainingError

_MIN_ROWS_FOR_THREADS = 5000  # With fewer, sharing an epoch would only make its result vary.
_AVERAGED_MIN_GAIN = 5e-4  # A running mean goes on improving a little for a long time.
_EASY_SHARE = 0.2  # Skipping rows below this share of a typical gradient adds little variance.
_MIN_VALID_ROWS_FOR_TREND = 10_000
_ROWS_TO_CONVERT = 8192  # at a time, to or from fixed point
# A feature is hot if it occurs in this share of the rows, and at least this often.
_HOT_SHARE = 1 / 50
_MIN_HOT_COUNT = 16
_HOT_BYTES = 2**20  # of hot rows for each thread, which is about one core's own cache
_MAX_HOT_ROWS = 2**16 - 2  # Their slots are uint16.


class LinearPlan(NamedTuple):
    """The settings of a `Plan` that may differ for the linear weights."""

    learning_rate: float
    l2: float
    prior: float


@dataclass(frozen=True)
class Plan:
    """How to train, with every choice made."""

    loss: str  # a name in `registry.LOSSES`
    learning_rate: float
    l2: float  # the penalty each time that a feature occurs
    epochs: int
    prior: float = 0.0  # a penalty that is divided among a feature's occurrences
    patience: int | None = None  # for early stopping; None runs all epochs and keeps the last
    negative_rate: float = 1.0
    seed: int = 0
    linear: LinearPlan | None = None  # None trains the linear weights like the factors.
    deterministic: bool = False
    l1: float | None = None  # If it is set, the linear weights are trained by FTRL.
    weight_unit: float | None = None  # the row weight that counts as 1; None for the mean
    averaged: bool = False  # The result is a running mean of the weights. It needs `deterministic`.
    # Take the short cuts that pay on large data: fixed point, skipping easy rows, stopping sooner.
    is_large: bool = False


def train(
    heads: Heads,
    data: Dataset,
    valid: Dataset | None,
    plan: Plan,
    workers: Workers,
    on_improvement: Callable[[list[Epoch]], None] | None = None,
    after_epoch: Callable[[Weights], None] | None = None,
) -> list[Epoch]:
    """Train a model's heads in place, and return the history.

    With early stopping, the weights are left as they were after the best epoch.
    """
    for head in heads:
        head.add_counts(data.counts)
    trainer = Trainer(heads, data, plan, workers)
    history: list[Epoch] = []
    stopping = None
    best_weights = None
    if valid is not None and plan.patience is not None:
        stopping = _stopping_rule(plan, plan.patience, valid)
        best_weights = Snapshot([array for head in trainer.result for array in head.arrays()])

    with progress("Training", None if stopping else plan.epochs * data.size) as advance:
        for number in range(1, plan.epochs + 1):
            epoch = trainer.run_and_validate(number, valid, advance, after_epoch)
            history.append(epoch)
            advance(0, _progress_note(epoch))
            if not stopping or stopping.improved(epoch.valid_loss or 0.0):
                if best_weights and number < plan.epochs:
                    best_weights.take()
                if on_improvement:
                    on_improvement(history)
            if stopping and stopping.done:
                break
    if best_weights and stopping and stopping.best_epoch < len(history):
        best_weights.restore()
    if trainer.mean:
        trainer.mean.replace_trained()
    return history


def _stopping_rule(plan: Plan, patience: int, valid: Dataset) -> EarlyStopping:
    if plan.is_large and valid.size >= _MIN_VALID_ROWS_FOR_TREND:
        return StoppingByTrend()
    return EarlyStopping(patience, _AVERAGED_MIN_GAIN if plan.averaged else MIN_GAIN)


def _progress_note(epoch: Epoch) -> str:
    if epoch.valid_loss is None:
        return f"epoch {epoch.epoch}, loss {epoch.train_loss:.4f}"
    return f"epoch {epoch.epoch}, validation loss {epoch.valid_loss:.4f}"


def pass_constants(plan: Plan, weights: Weights) -> PassConstants:
    """Convert a plan to what the kernels take. This also adds or removes FTRL's state."""
    factors = _update_rule(plan)
    linear = _update_rule(plan.linear) if plan.linear else factors
    state = weights.feature_state
    if plan.l1 is None:
        state.pop("duals", None)
    elif "duals" not in state:
        # Start from the duals that give the present weights.
        inverse_step = np.sqrt(weights.squares[:, 0]) / linear.rate
        threshold = np.sign(weights.linear) * np.float32(plan.l1)
        state["duals"] = -weights.linear * inverse_step - threshold
    return PassConstants(
        linear=linear,
        factors=factors,
        cross_scale=np.float32(weights.cross_scale),
        offset=np.float32(-math.log(plan.negative_rate)),
        loss=LOSSES.index(plan.loss),
        l1=np.float32(plan.l1 or 0),
        duals=state.get("duals"),
        easy_share=np.float32(_EASY_SHARE if plan.is_large and plan.l1 is None else 0),
    )


def _update_rule(plan: Plan | LinearPlan) -> UpdateRule:
    return UpdateRule(np.float32(plan.learning_rate), np.float32(plan.l2), np.float32(plan.prior))


class _LoadedBlock(NamedTuple):
    examples: Examples
    order: np.ndarray  # in which to learn its rows, or its queries


class _BlockResult(NamedTuple):
    rows: int
    total_loss: float
    total_weight: float


class Trainer:
    """Makes passes over shuffled blocks of rows. Threads share the weights without locks.

    With one thread, the same seed always gives the same weights.
    """

    def __init__(self, heads: Heads, data: Dataset, plan: Plan, workers: Workers) -> None:
        self._heads = heads
        self._data = data
        self._plan = plan
        self._workers = workers
        self._loss = get_loss(plan.loss)
        self._constants = [pass_constants(plan, head) for head in heads]
        self._random = np.random.default_rng([plan.seed, 1])
        self._per_thread = threading.local()
        self.mean = RunningMean(heads, data.size) if plan.averaged else None
        self.result = self.mean.heads if self.mean else heads
        self._fixed_point = None
        if plan.is_large and data.is_one_hot and len(heads) == 1 and not plan.averaged:
            head = heads[0]
            self._fixed_point = head.architecture.in_fixed_point(
                head.table, head.shape, head.cross_scale
            )

        hot = _hot_features(data, row_bytes=heads[0].table[0].nbytes)
        self._hot_slots = np.zeros(len(heads[0].table), np.uint16)
        self._hot_slots[hot] = np.arange(1, len(hot) + 1)
        self._hot_features = np.append(0, hot)  # Slot 0 stands for the features that are not hot.

    def run_and_validate(
        self,
        number: int,
        valid: Dataset | None,
        advance: Callable[..., None],
        after_epoch: Callable[[Weights], None] | None,
    ) -> Epoch:
        """Run the epoch of this number, and return its losses. Raise if training has diverged."""
        plan = self._plan
        started = time.perf_counter()
        if plan.l1 and number > 1:
            # Each pass adds the rows' gradients to the duals again, so it pays the penalty again.
            for head in self._heads:
                duals = head.feature_state["duals"]
                duals -= duals.clip(-plan.l1, plan.l1)
        train_loss = self.run_epoch(advance)
        if after_epoch:
            for head in self._heads:
                after_epoch(head)
        seconds = time.perf_counter() - started
        valid_loss = None
        if valid is not None:
            valid_loss = mean_loss(self.result, valid, plan.loss, self._workers)
        if not math.isfinite(train_loss + (valid_loss or 0)):
            raise TrainingError(
                Message(
                    "training diverged in epoch {number}; lower `learning_rate` or raise `l2`",
                    number=number,
                )
            )
        return Epoch(number, train_loss, valid_loss, seconds)

    def run_epoch(self, advance: Callable[..., None]) -> float:
        """Make one pass, and return the mean of the rows' losses just before their own steps."""
        total_loss = 0.0
        total_weight = 0.0
        with self._in_training_form():
            for result in self._learn_blocks():
                total_loss += result.total_loss
                total_weight += result.total_weight
                advance(result.rows)
                if self.mean:
                    self.mean.count(result.rows)
        return total_loss / total_weight if total_weight else 0.0

    @contextlib.contextmanager
    def _in_training_form(self) -> Iterator[None]:
        """An error leaves the weights unusable: other threads may still be working on them."""
        n_features = len(self._heads[0].table)
        if self._fixed_point:
            self._workers.over(n_features, self._fixed_point.pack, grain=_ROWS_TO_CONVERT)
        yield
        if self._fixed_point:
            self._workers.over(n_features, self._fixed_point.unpack, grain=_ROWS_TO_CONVERT)

    def _new_buffers(self, head: Weights) -> tuple[Any, ActiveRow]:
        buffers, active = head.buffers(self._data.longest_row)
        if self._fixed_point:
            return self._fixed_point.buffers(), active._replace(
                integer_lanes=self._fixed_point.lanes
            )
        return buffers, active

    def _learn_blocks(self) -> Iterator[_BlockResult]:
        plan = self._plan
        blocks = self._data.blocks(self._random)
        jobs = zip(blocks, self._random.spawn(len(blocks)), strict=True)
        if plan.deterministic or plan.l1 is not None or self._data.size < _MIN_ROWS_FOR_THREADS:
            # This thread learns the blocks in order, while the others load the next ones.
            loaded = self._workers.stream(lambda job: self._load(*job), jobs)
            return (self._learn(block, threads=1) for block in loaded)
        threads = min(self._workers.count, len(blocks))
        return self._workers.stream(lambda job: self._learn(self._load(*job), threads), jobs)

    def _load(self, block: list[Piece], random: np.random.Generator) -> _LoadedBlock:
        """Load and shuffle a block, and drop the negatives that are not sampled."""
        examples = self._data.load(block)
        unit = self._plan.weight_unit or self._data.weight_sum / self._data.size
        examples = examples._replace(weights=examples.weights * np.float32(1 / unit))
        if self._loss.is_grouped:
            return _LoadedBlock(examples, random.permutation(len(examples.group_starts()) - 1))
        order = random.permutation(examples.size)
        if self._plan.negative_rate < 1:
            is_sampled = random.random(len(order)) < self._plan.negative_rate
            order = order[(examples.labels[order] > 0) | is_sampled]
        return _LoadedBlock(examples, order)

    def _learn(self, block: _LoadedBlock, threads: int) -> _BlockResult:
        examples, order = block
        if not hasattr(self._per_thread, "buffers"):
            self._per_thread.buffers = [self._new_buffers(head) for head in self._heads]
            self._per_thread.hot_rows = self._new_hot_rows(threads)
        if self._loss.is_grouped:
            return self._learn_queries(examples, order)
        if len(self._heads) > 1:
            return self._learn_classes(examples, order)
        loss = self._learn_rows(0, examples, order)
        weight = examples.weights[order].sum() if examples.weights.size else len(order)
        return _BlockResult(examples.size, loss, float(weight))

    def _learn_rows(self, number: int, examples: Examples, order: np.ndarray) -> float:
        head = self._heads[number]
        buffers, active = self._per_thread.buffers[number]
        hot = self._per_thread.hot_rows
        constants = self._constants[number]
        return train_rows(buffers, active, hot, head.table, head.bias, examples, order, constants)

    def _learn_classes(self, examples: Examples, order: np.ndarray) -> _BlockResult:
        scores = score_heads(self._heads, examples.rows)
        for number, own_examples in head_turns(self._heads, examples, scores):
            self._learn_rows(number, own_examples, order)
        return _BlockResult(examples.size, *loss_sums(scores, examples, self._plan.loss))

    def _learn_queries(self, examples: Examples, order: np.ndarray) -> _BlockResult:
        buffers, active = self._per_thread.buffers[0]
        table, constants = self._heads[0].table, self._constants[0]
        starts = examples.group_starts()
        scores = np.empty(examples.size, np.float32)
        loss = train_queries(buffers, active, table, examples, starts, order, constants, scores)
        weight = (examples.row_weights() * examples.labels).sum()
        return _BlockResult(examples.size, loss, float(weight))

    def _new_hot_rows(self, threads: int) -> HotRows:
        # Between merges, the steps of all threads together should not overshoot the minimum.
        curvature = self._data.mean_square_norm * self._loss.max_curvature
        interval_scale = 1 / (self._plan.learning_rate * threads * max(curvature, 1))
        # Threads seldom meet in one of many heads.
        is_shared = threads > 1 and len(self._heads) == 1
        features = self._hot_features if is_shared else self._hot_features[:0]
        return new_hot_rows(
            self._hot_slots, features, self._heads[0].table.shape[1], interval_scale
        )


def _hot_features(data: Dataset, row_bytes: int) -> np.ndarray:
    """Return the features of which each thread should keep a copy, most frequent first."""
    frequent = np.flatnonzero(data.counts >= max(_MIN_HOT_COUNT, _HOT_SHARE * data.size))
    by_count = np.argsort(-data.counts[frequent], kind="stable")
    return frequent[by_count[: min(_HOT_BYTES // row_bytes, _MAX_HOT_ROWS)]]


def mean_loss(heads: Heads, data: Dataset, loss: str, workers: Workers) -> float:
    """Return the weighted mean loss over a data set."""

    def block_sums(block: list[Piece]) -> tuple[float, float]:
        examples = data.load(block)
        return loss_sums(score_heads(heads, examples.rows), examples, loss)

    total, weight = np.sum(workers.map(block_sums, data.blocks()), axis=0)
    return float(total / weight) if weight else 0.0


def loss_sums(scores: np.ndarray, examples: Examples, loss: str) -> tuple[float, float]:
    """Return the total weighted loss of these scores, and the total weight."""
    objective = get_loss(loss)
    weights = objective.weights(examples)
    with np.errstate(invalid="ignore", over="ignore"):  # The caller reports divergence.
        values = objective.values(scores.astype(np.float64), examples)
        return float((weights * values).sum()), float(weights.sum())
