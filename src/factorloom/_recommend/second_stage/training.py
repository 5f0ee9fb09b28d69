"""Training a second stage by AdaGrad on the softmax loss of each list."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import UpdateRule
from factorloom._fm.models.passes import PassConstants, train_queries
from factorloom._recommend.second_stage.knot_machine import KnotMachine
from factorloom._recommend.second_stage.lists import CandidateLists
from factorloom._recommend.second_stage.standardized_machine import StandardizedMachine
from factorloom._search import EarlyStopping

Machine = KnotMachine | StandardizedMachine
# Some lists from each of several sets: a set, and the numbers of the lists that are chosen from it.
Selection = Sequence[tuple[CandidateLists, np.ndarray]]


class LearningRates(NamedTuple):
    """AdaGrad's learning rates for the linear weights and for the factors."""

    linear: float
    factors: float


def softmax_loss(machine: Machine, lists: CandidateLists) -> float:
    """Return the sum, over the right answers, of label × −log(softmax probability in the list)."""
    firsts = lists.starts[:-1]
    scores = machine.score(lists.signals, lists.offsets)
    scores = scores - np.repeat(np.maximum.reduceat(scores, firsts), lists.sizes)
    log_partitions = np.log(np.add.reduceat(np.exp(scores), firsts))
    list_weights = np.add.reduceat(lists.labels, firsts)
    return float((list_weights * log_partitions).sum() - (lists.labels * scores).sum())


class SoftmaxTrainer:
    """Trains a machine in place. Lists are encoded a batch at a time, to bound the memory.

    It uses one thread: nearly every row has every signal, so threads would contend for the weights.
    """

    def __init__(self, machine: Machine, rates: LearningRates, random: np.random.Generator) -> None:
        self.machine = machine
        self._random = random
        self._step = PassConstants(
            linear=_unregularized(rates.linear),
            factors=_unregularized(rates.factors),
            cross_scale=np.float32(machine.weights.cross_scale),
        )

    def train_batch(self, batch: CandidateLists) -> None:
        """Take one gradient step for each list, in order."""
        weights = self.machine.weights
        rows = self.machine.encode(batch.signals, batch.offsets)
        examples = Examples(rows, batch.labels.astype(np.float32))
        work, active = weights.buffers(int(rows.lengths.max()))
        order = np.arange(len(batch))
        scores = np.empty(rows.size, np.float32)
        train_queries(
            work, active, weights.table, examples, batch.starts, order, self._step, scores
        )

    def train_epoch(self, selection: Selection) -> None:
        """Take one step for each selected list, in a random order."""
        batches = list(self._shuffled_batches(selection))
        for position in self._random.permutation(len(batches)):
            lists, numbers = batches[position]
            self.train_batch(lists.take(numbers))

    def train_averaged(self, selection: Selection, epochs: int) -> None:
        """Train, and keep the mean of the weights after the first epoch, which is less noisy."""
        self.train_epoch(selection)
        table = self.machine.weights.table
        total = table.astype(np.float64)
        count = 1
        for _ in range(epochs - 1):
            for lists, numbers in self._shuffled_batches(selection):
                self.train_batch(lists.take(numbers))
                total += table
                count += 1
        table[:] = total / count

    def train_with_early_stopping(
        self,
        train: Selection,
        valid: Selection,
        *,
        max_epochs: int,
        patience: int,
        after_epoch: Callable[[], object] = lambda: None,
    ) -> None:
        """Train until the loss on `valid` stops falling, and keep the weights of the best epoch."""
        valid_batches = list(self._shuffled_batches(valid))
        stopping = EarlyStopping(patience)
        table = self.machine.weights.table
        best_table = table.copy()
        while stopping.epoch < max_epochs and not stopping.done:
            self.train_epoch(train)
            loss = sum(
                softmax_loss(self.machine, lists.take(numbers)) for lists, numbers in valid_batches
            )
            if stopping.improved(loss):
                best_table = table.copy()
            after_epoch()
        table[:] = best_table

    def _shuffled_batches(
        self, selection: Selection
    ) -> Iterator[tuple[CandidateLists, np.ndarray]]:
        for lists, numbers in selection:
            for batch in lists.split_into_batches(self._random.permutation(numbers)):
                yield lists, batch


def _unregularized(learning_rate: float) -> UpdateRule:
    return UpdateRule(np.float32(learning_rate), np.float32(0), np.float32(0))
