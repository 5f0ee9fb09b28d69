"""Epochs of the sampled softmax.

A query is a few neighbouring events of one user, the targets, with the user's other events as its history. The
queries of a batch share one sample of rival items, so that their logits are one matrix product.
"""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from factorloom._items.fm.kernels import (
    VECTOR_SQUARES,
    WEIGHT_SQUARES,
    add_rows,
    descend,
    fill_histories,
    hide_own,
    target_slopes,
)
from factorloom._recommend.query.sparse import CsrArrays, csr_arrays
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.threads import Workers
from factorloom._runtime.vectors import padded_width
from factorloom._runtime.wording import Message
from factorloom.errors import TrainingError

HISTORY = 48  # events that a query looks back on
RECENCY = (0.5 ** (np.arange(HISTORY) / 10)).astype(
    np.float32
)  # An event's weight, by the count of later ones.
_USER_DROPOUT = 0.5
_BATCH = 128
_RIVALS = 256
_TARGETS = 4
_START_DEVIATION, _START_SQUARES = 0.02, 0.01
_FLATTENING = 0.5  # Rivals are drawn by this power of their counts.


class Sequences(NamedTuple):
    """What the users liked, in order, and the features to learn. CsrArrays of features start with the id."""

    starts: np.ndarray  # each user's first event
    items: np.ndarray
    importance: np.ndarray
    timed: bool
    user_rows: csr_array
    item_rows: csr_array
    context_rows: csr_array | None  # one for each event
    first_history_feature: int


class Summand(NamedTuple):
    """Some rows of features, whose vectors go into a sum."""

    rows: CsrArrays
    chosen: np.ndarray
    hidden: np.ndarray


class Draw(NamedTuple):
    """All that was drawn for one batch."""

    spans: np.ndarray
    query_parts: list[Summand]
    owners: np.ndarray  # each target's query
    importance: np.ndarray
    targets: Summand
    rivals: Summand
    log_draws: (
        np.ndarray
    )  # of each rival: the log of the times that it was drawn, over those expected


class SoftmaxTrainer:
    def __init__(self, sequences: Sequences, settings: Mapping[str, Any], seed: int) -> None:
        self.sequences, self.settings, self._random = (
            sequences,
            settings,
            np.random.default_rng(seed),
        )
        n_features, n_factors = sequences.item_rows.shape[1], settings["n_factors"]
        require_memory(
            16 * n_features * padded_width(n_factors), "the FM", Message("lower `n_factors`")
        )
        self.vectors = aligned_zeros(n_features, padded_width(n_factors))
        self._random.random(out=self.vectors, dtype=np.float32)
        self.vectors -= 0.5
        self.vectors *= _START_DEVIATION * math.sqrt(12)
        self.vectors[:, n_factors:] = 0
        self.scalars = np.zeros((n_features, 4), np.float32)
        self.scalars[:, [WEIGHT_SQUARES, VECTOR_SQUARES]] = _START_SQUARES
        self._user_rows, self._item_rows = (
            csr_arrays(sequences.user_rows),
            csr_arrays(sequences.item_rows),
        )
        self._context_rows = (
            None if sequences.context_rows is None else csr_arrays(sequences.context_rows)
        )
        chances = (
            np.bincount(sequences.items, minlength=sequences.item_rows.shape[0]) ** _FLATTENING
        )
        self._chances = chances / chances.sum()
        self._reached = np.cumsum(self._chances)
        self._recency = RECENCY if sequences.timed else np.ones_like(RECENCY)
        self._hide_items = settings["id_dropout"] * (np.diff(sequences.item_rows.indptr) > 1)
        self._events: np.ndarray = np.arange(len(sequences.items), dtype=np.int32)
        self._items = sequences.items

    def epoch(self, workers: Workers, deadline: float = math.inf) -> float:
        """Pass over the events until the deadline, and give the share done. Threads take no locks."""
        spans, users = self.queries()
        order = self._random.permutation(len(spans))
        batches = [order[start : start + _BATCH] for start in range(0, len(order), _BATCH)]

        def work(task: tuple[int, np.random.Generator]) -> np.ndarray:
            slots, sums = np.full(len(self._chances), -1, np.int32), np.zeros(2)
            for batch in batches[task[0] :: workers.count]:
                sums += self.learn(self.draw(spans[batch], users[batch], task[1]), slots), 1
                if time.perf_counter() > deadline:
                    break
            return sums

        with threadpool_limits(1):
            loss, done = np.sum(
                workers.map(work, enumerate(self._random.spawn(workers.count))), axis=0
            )
        if not math.isfinite(loss):
            raise TrainingError(Message("training diverged; lower `learning_rate`"))
        return float(done) / len(batches)

    @property
    def trained(self) -> np.ndarray:
        """Which features have taken a step."""
        return self.scalars[:, VECTOR_SQUARES] > np.float32(_START_SQUARES)

    def queries(self) -> tuple[np.ndarray, np.ndarray]:
        """Cut each user's events into queries, afresh: their spans, as `fill_histories` takes them, and users."""
        sequences, counts = self.sequences, np.diff(self.sequences.starts)
        if not sequences.timed:
            self._events = np.argsort(
                np.repeat(np.arange(len(counts)), counts) + self._random.random(len(self._items))
            )
            self._items = sequences.items[self._events]
        sizes = np.clip(counts // 3, 1, _TARGETS if self._context_rows is None else 1)
        shifts = self._random.integers(sizes)
        pieces = -(-(counts + shifts) // sizes)
        users = np.repeat(np.arange(len(counts)), pieces)
        first, end = sequences.starts[users], sequences.starts[users + 1]
        start = (
            first
            - shifts[users]
            + sizes[users] * (np.arange(len(users)) - (np.cumsum(pieces) - pieces)[users])
        )
        return np.column_stack(
            [first, np.maximum(start, first), np.minimum(start + sizes[users], end), end]
        ), users

    def draw(self, spans: np.ndarray, users: np.ndarray, random: np.random.Generator) -> Draw:
        sequences, size = self.sequences, len(spans)
        counts, shown = spans[:, 2] - spans[:, 1], np.zeros(size, bool)
        owners = np.repeat(np.arange(size), counts)
        places = np.arange(len(owners)) + (spans[:, 2] - np.cumsum(counts))[owners]
        history = (
            np.zeros(size + 1, np.int32),
            np.zeros(size * HISTORY, np.int32),
            np.zeros(size * HISTORY, np.float32),
        )
        fill_histories(
            self._items,
            spans,
            self._recency,
            sequences.timed,
            sequences.first_history_feature,
            history,
        )
        parts = [Summand(self._user_rows, users, random.random(size) < _USER_DROPOUT)]
        parts.append(Summand(history, np.arange(size), shown))
        if self._context_rows is not None:
            parts.append(Summand(self._context_rows, self._events[places].astype(np.int64), shown))
        drawn = np.searchsorted(
            self._reached, random.random(_RIVALS) * self._reached[-1], side="right"
        )
        distinct, draws = np.unique(drawn, return_counts=True)
        targets, rivals = (
            Summand(self._item_rows, items, random.random(len(items)) < self._hide_items[items])
            for items in (self._items[places].astype(np.int64), distinct)
        )
        log_draws = np.log(draws / (_RIVALS * self._chances[rivals.chosen])).astype(np.float32)
        return Draw(
            spans,
            parts,
            owners,
            sequences.importance[self._events[places]],
            targets,
            rivals,
            log_draws,
        )

    def learn(self, step: Draw, slots: np.ndarray) -> float:
        """Take one step, and give the loss before it. `slots` is scratch: -1 for each item."""
        (queries, _), (targets, target_weights) = (
            self._sums(*step.query_parts),
            self._sums(step.targets),
        )
        rivals, rival_weights = self._sums(step.rivals)
        odds = queries @ rivals.T
        slots[step.rivals.chosen] = np.arange(len(rivals))
        hide_own(self._items, step.spans, HISTORY, slots, rival_weights + step.log_draws, odds)
        slots[step.rivals.chosen] = -1
        peaks = odds.max(axis=1)
        odds -= peaks[:, None]
        totals = np.exp(odds, out=odds).sum(axis=1)
        slopes, shares = np.zeros_like(queries), np.zeros(len(queries), np.float32)
        loss = target_slopes(
            queries,
            step.owners,
            step.importance,
            peaks + np.log(totals),
            targets,
            target_weights,
            slopes,
            shares,
        )
        odds *= (shares / totals)[:, None]
        slopes += odds @ rivals
        uses, pulls = np.bincount(step.owners, step.importance).astype(np.float32), odds.sum(axis=0)
        for part in step.query_parts:
            self._descend(part, slopes, np.zeros_like(uses), uses)
        self._descend(step.targets, targets, target_weights, step.importance)
        self._descend(step.rivals, odds.T @ queries, pulls, np.zeros_like(pulls))
        return loss

    def _sums(self, *parts: Summand) -> tuple[np.ndarray, np.ndarray]:
        size = len(parts[0].chosen)
        sums, weights = (
            np.zeros((size, self.vectors.shape[1]), np.float32),
            np.zeros(size, np.float32),
        )
        for part in parts:
            add_rows(*part, self.vectors, self.scalars, sums, weights)
        return sums, weights

    def _descend(
        self, part: Summand, sum_slopes: np.ndarray, weight_slopes: np.ndarray, uses: np.ndarray
    ) -> None:
        rate, l2 = float(self.settings["learning_rate"]), float(self.settings["l2"])
        descend(*part, self.vectors, self.scalars, sum_slopes, weight_slopes, uses, rate, l2)
