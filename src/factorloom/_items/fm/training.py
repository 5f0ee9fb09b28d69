"""Epochs of the sampled softmax.

A query is a few neighbouring events of one user, the targets, with the user's other events as its
history. The queries of a batch share one sample of negative items, so that their logits are one
matrix product.
"""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factorloom._items.data.dataset import ItemData
from factorloom._items.fm.kernels import (
    VECTOR_SQUARES,
    WEIGHT,
    WEIGHT_SQUARES,
    add_rows,
    descend,
    fill_histories,
    mask_own_items,
    target_gradients,
)
from factorloom._items.fm.machine import HISTORY, RECENCY
from factorloom._items.fm.sequences import Sequences, sequences_of
from factorloom._items.settings import FirstStageSettings
from factorloom._recommend.query.sparse import CsrArrays, csr_arrays
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.threads import Workers, single_threaded_blas
from factorloom._runtime.vectors import padded_width
from factorloom._runtime.wording import Message
from factorloom.errors import TrainingError

_USER_DROPOUT = 0.5
_BATCH_QUERIES = 128
_N_NEGATIVES = 256
_SAMPLING_POWER = 0.5  # Negatives are drawn by this power of their counts.
_MOST_TARGETS = 4  # For one query.
_INITIAL_STD = 0.02
_INITIAL_SQUARES = 0.01
_AVERAGING = 0.5  # The share of the earlier epochs in the weights that are kept.


class Summand(NamedTuple):
    """The `chosen` rows of a matrix of features, whose vectors go into a sum."""

    rows: CsrArrays
    chosen: np.ndarray
    hidden: np.ndarray  # Whether each chosen row goes without its id.


class SampledBatch(NamedTuple):
    """Everything that was drawn for one step."""

    spans: np.ndarray
    query_parts: list[Summand]  # The user, the history and any context.
    owners: np.ndarray  # Each target's query.
    importance: np.ndarray
    targets: Summand
    negatives: Summand
    log_draws: np.ndarray  # For each negative, log(times drawn / times expected).


def train_epochs(
    data: ItemData,
    settings: FirstStageSettings,
    seed: int,
    workers: Workers,
    deadline: float = math.inf,
) -> Iterator[tuple[float, np.ndarray]]:
    """After each epoch, yield the number done and a table for `ItemFM.from_table`.

    The table is a moving average of the epochs' weights, and is overwritten by the next one.
    """
    trainer = SampledSoftmaxTrainer(sequences_of(data), settings, seed)
    n_factors = settings.n_factors
    table = np.zeros((len(trainer.vectors), n_factors + 1), np.float32)
    epochs_done = 0.0
    for epoch in range(int(settings.epochs)):
        epochs_done += trainer.epoch(workers, deadline)
        share = trainer.is_trained * np.float32(1 - _AVERAGING if epoch else 1)
        table *= _AVERAGING
        table[:, :n_factors] += trainer.vectors[:, :n_factors] * share[:, None]
        table[:, n_factors] += trainer.scalars[:, WEIGHT] * share
        yield epochs_done, table
        if time.perf_counter() > deadline:
            return


class SampledSoftmaxTrainer:
    """Holds the weights in training. Threads update them without locks."""

    def __init__(self, sequences: Sequences, settings: FirstStageSettings, seed: int) -> None:
        self.sequences = sequences
        self.settings = settings
        self._random = np.random.default_rng(seed)
        n_items, n_features = sequences.item_rows.shape
        self.vectors = _initial_vectors(n_features, settings.n_factors, self._random)
        self.scalars = np.zeros((n_features, 4), np.float32)
        self.scalars[:, [WEIGHT_SQUARES, VECTOR_SQUARES]] = _INITIAL_SQUARES

        self._user_rows = csr_arrays(sequences.user_rows)
        self._item_rows = csr_arrays(sequences.item_rows)
        self._context_rows = None
        if sequences.context_rows is not None:
            self._context_rows = csr_arrays(sequences.context_rows)
        has_features = np.diff(sequences.item_rows.indptr) > 1
        self._id_dropout = settings.id_dropout * has_features
        self._recency = RECENCY if sequences.timed else np.ones_like(RECENCY)

        odds = np.bincount(sequences.items, minlength=n_items) ** _SAMPLING_POWER
        self._probabilities = odds / odds.sum()
        self._cumulative = np.cumsum(self._probabilities)

        # This epoch's order of the events, and their items. Untimed events are shuffled.
        self._events: np.ndarray = np.arange(len(sequences.items), dtype=np.int32)
        self.items = sequences.items

    @property
    def is_trained(self) -> np.ndarray:
        """Whether each feature has taken a step."""
        return self.scalars[:, VECTOR_SQUARES] > np.float32(_INITIAL_SQUARES)

    def epoch(self, workers: Workers, deadline: float = math.inf) -> float:
        """Pass over the events until the deadline, and return the share that was done."""
        spans, users = self.cut_queries()
        order = self._random.permutation(len(spans))
        batches = np.split(order, range(_BATCH_QUERIES, len(order), _BATCH_QUERIES))
        generators = self._random.spawn(workers.count)

        def train_share(thread: int) -> list[float]:
            slots = np.full(len(self._probabilities), -1, np.int32)
            losses = []
            for queries in batches[thread :: workers.count]:
                batch = self.sample(spans[queries], users[queries], generators[thread])
                losses.append(self.step(batch, slots))
                if time.perf_counter() > deadline:
                    break
            return losses

        with single_threaded_blas():
            losses = np.concatenate(workers.map(train_share, range(workers.count)))
        if not np.isfinite(losses).all():
            raise TrainingError(Message("training diverged; lower `learning_rate`"))
        return len(losses) / len(batches)

    def cut_queries(self) -> tuple[np.ndarray, np.ndarray]:
        """Cut each user's events into queries afresh. Return the queries' spans and users."""
        sequences = self.sequences
        n_events = np.diff(sequences.starts)
        user_codes = np.arange(len(n_events))
        if not sequences.timed:
            noise = self._random.random(len(self.items))
            self._events = np.argsort(np.repeat(user_codes, n_events) + noise)
            self.items = sequences.items[self._events]

        # A context belongs to one event, so it allows only one target.
        most_targets = _MOST_TARGETS if self._context_rows is None else 1
        n_targets = np.clip(n_events // 3, 1, most_targets)
        shifts = self._random.integers(n_targets)  # They move the cuts from epoch to epoch.
        n_queries = (n_events + shifts + n_targets - 1) // n_targets
        users = np.repeat(user_codes, n_queries)
        number_within_user = np.arange(len(users)) - (np.cumsum(n_queries) - n_queries)[users]

        first = sequences.starts[users]
        end = sequences.starts[users + 1]
        start = first - shifts[users] + n_targets[users] * number_within_user
        stop = np.minimum(start + n_targets[users], end)
        return np.column_stack([first, np.maximum(start, first), stop, end]), users

    def sample(
        self, spans: np.ndarray, users: np.ndarray, random: np.random.Generator
    ) -> SampledBatch:
        """Gather the features of some queries, and draw their negatives and their dropout."""
        n_queries = len(spans)
        n_targets = spans[:, 2] - spans[:, 1]
        owners = np.repeat(np.arange(n_queries), n_targets)
        positions = np.arange(len(owners)) + (spans[:, 2] - np.cumsum(n_targets))[owners]
        events = self._events[positions].astype(np.int64)

        none_hidden = np.zeros(n_queries, bool)
        query_parts = [
            Summand(self._user_rows, users, random.random(n_queries) < _USER_DROPOUT),
            Summand(self._histories(spans), np.arange(n_queries), none_hidden),
        ]
        if self._context_rows is not None:
            query_parts.append(Summand(self._context_rows, events, none_hidden))

        points = random.random(_N_NEGATIVES) * self._cumulative[-1]
        drawn = np.searchsorted(self._cumulative, points, side="right")
        negatives, n_draws = np.unique(drawn, return_counts=True)
        n_expected = _N_NEGATIVES * self._probabilities[negatives]
        return SampledBatch(
            spans=spans,
            query_parts=query_parts,
            owners=owners,
            importance=self.sequences.importance[events],
            targets=self._with_dropout(self.items[positions].astype(np.int64), random),
            negatives=self._with_dropout(negatives, random),
            log_draws=np.log(n_draws / n_expected).astype(np.float32),
        )

    def step(self, batch: SampledBatch, slots: np.ndarray) -> float:
        """Take one step, and return the loss before it. `slots` is a buffer of -1 for each item."""
        queries, _ = self._sum_features(*batch.query_parts)
        targets, target_weights = self._sum_features(batch.targets)
        negatives, negative_weights = self._sum_features(batch.negatives)

        # One array holds the negatives' logits, then their odds, and then their gradients.
        odds = queries @ negatives.T
        slots[batch.negatives.chosen] = np.arange(len(negatives))
        offsets = negative_weights + batch.log_draws
        mask_own_items(self.items, batch.spans, HISTORY, slots, offsets, odds)
        slots[batch.negatives.chosen] = -1
        peaks = odds.max(axis=1)
        odds -= peaks[:, None]
        totals = np.exp(odds, out=odds).sum(axis=1)

        query_gradients = np.zeros_like(queries)
        negative_mass = np.zeros(len(queries), np.float32)
        loss = target_gradients(
            queries,
            batch.owners,
            batch.importance,
            peaks + np.log(totals),
            targets,
            target_weights,
            query_gradients,
            negative_mass,
        )
        odds *= (negative_mass / totals)[:, None]
        query_gradients += odds @ negatives

        query_uses = np.bincount(batch.owners, batch.importance).astype(np.float32)
        for part in batch.query_parts:
            self._descend(part, query_gradients, np.zeros_like(query_uses), query_uses)
        self._descend(batch.targets, targets, target_weights, batch.importance)
        no_uses = np.zeros(len(negatives), np.float32)
        self._descend(batch.negatives, odds.T @ queries, odds.sum(axis=0), no_uses)
        return loss

    def _histories(self, spans: np.ndarray) -> CsrArrays:
        most_cells = len(spans) * HISTORY
        histories = (
            np.zeros(len(spans) + 1, np.int32),
            np.zeros(most_cells, np.int32),
            np.zeros(most_cells, np.float32),
        )
        timed = self.sequences.timed
        first_feature = self.sequences.first_history_feature
        fill_histories(self.items, spans, self._recency, timed, first_feature, histories)
        return histories

    def _with_dropout(self, items: np.ndarray, random: np.random.Generator) -> Summand:
        return Summand(self._item_rows, items, random.random(len(items)) < self._id_dropout[items])

    def _sum_features(self, *parts: Summand) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of the vectors and of the weights, over all the parts."""
        n_rows = len(parts[0].chosen)
        sums = np.zeros((n_rows, self.vectors.shape[1]), np.float32)
        weights = np.zeros(n_rows, np.float32)
        for part in parts:
            add_rows(*part, self.vectors, self.scalars, sums, weights)
        return sums, weights

    def _descend(
        self,
        part: Summand,
        sum_gradients: np.ndarray,
        weight_gradients: np.ndarray,
        uses: np.ndarray,
    ) -> None:
        rate = float(self.settings.learning_rate)
        l2 = float(self.settings.l2)
        descend(*part, self.vectors, self.scalars, sum_gradients, weight_gradients, uses, rate, l2)


def _initial_vectors(n_features: int, n_factors: int, random: np.random.Generator) -> np.ndarray:
    """Return small uniform random vectors, padded with zeros."""
    width = padded_width(n_factors)
    require_memory(16 * n_features * width, "the FM", Message("lower `n_factors`"))
    vectors = aligned_zeros(n_features, width)
    random.random(out=vectors, dtype=np.float32)
    vectors -= 0.5
    vectors *= _INITIAL_STD * math.sqrt(12)
    vectors[:, n_factors:] = 0
    return vectors
