"""Training the ranker's head for new places, on hold-outs cut from the training check-ins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorloom._metrics import ranking
from factorloom._poi.data.splits import HELD_OUT_SHARE, HeldOut
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.ranker.first_stage import FirstStage, merge_proposals
from factorloom._poi.models.ranker.pairs import Pairs
from factorloom._poi.models.ranker.signals import untrained_machine
from factorloom._recommend.second_stage import (
    CandidateLists,
    LearningRates,
    SoftmaxTrainer,
    StandardizedMachine,
)
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers
from factorloom._search import holdout_cut

_MIN_QUERIES = 300  # Over all the hold-outs. With fewer, the weights would follow noise.
_ENOUGH_QUERIES = 20_000
_MAX_FOLDS = 5
_USERS_PER_VALIDATION_USER = 5
_K = 10
_RATES = LearningRates(linear=0.04, factors=0.03)
_MAX_EPOCHS = 12
_PATIENCE = 2
_FINAL_EPOCHS = 2  # These follow early stopping, and include the validation users.
_PROPOSERS = ("tenmf", "ease", "popular", "nearness")


def inner_hold_outs(visits: Visits, run: FitContext) -> Iterator[HeldOut]:
    """Yield hold-outs until they have enough queries.

    They are random, or, for a future split, overlapping windows that step back in time.
    """
    visits = visits.thin_extreme_counts()
    n_wanted = _ENOUGH_QUERIES
    for fold in range(_MAX_FOLDS):
        window = visits
        if run.split == "future" and visits.time is not None and fold > 0:
            dropped_share = 1 - (1 - HELD_OUT_SHARE) ** (fold / 2)
            window = visits.take(visits.time <= holdout_cut(visits.time, dropped_share))
        held_out = HeldOut.cut(window, run.split, run.seed + fold).sample(n_wanted, run.seed)
        if len(held_out):
            yield held_out
        n_wanted -= len(held_out)
        if n_wanted <= 0:
            return


def usable_hold_outs(visits: Visits, run: FitContext) -> list[HeldOut]:
    """List the inner hold-outs, latest first. Return none if they are too small to learn from."""
    held_outs = list(inner_hold_outs(visits, run))
    n_queries = sum(len(held_out) for held_out in held_outs)
    return held_outs if n_queries >= _MIN_QUERIES else []


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The candidates for one hold-out's queries.

    Pairs are kept only for the queries that have a right answer among their candidates.
    """

    # One value for each query:
    user: np.ndarray
    slot: np.ndarray
    n_true: np.ndarray
    proposer_recalls: dict[str, np.ndarray]  # The Recall@10 of each first-stage model.
    # One value or row for each pair:
    query: np.ndarray
    is_right: np.ndarray
    signals: np.ndarray  # float16

    @classmethod
    def build(
        cls,
        held_out: HeldOut,
        stage: FirstStage,
        names: Sequence[str],
        *,
        n_candidates: int,
        threads: int | None,
    ) -> "TrainingSet":
        """Let a first stage that was fitted without the hold-out propose candidates for it."""
        answers = _AnswerKey(held_out)
        eligible = held_out.eligible
        n_true = held_out.n_true
        recalls = {name: np.zeros(len(held_out)) for name in _PROPOSERS}

        def make_pairs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            block = stage.score_block(held_out.queries[rows])
            proposals = block.propose(n_candidates, eligible)
            for name, places in proposals.items():
                recalls[name][rows] = answers.check(rows, places[:, :_K]).sum(axis=1) / n_true[rows]
            candidates = merge_proposals(proposals)
            is_right = answers.check(rows, candidates)
            pairs = Pairs(block, np.where(is_right.any(axis=1, keepdims=True), candidates, -1))
            signals = pairs.signals(names).astype(np.float16)
            return rows[pairs.query], is_right[pairs.is_candidate], signals

        first_block, *other_blocks = stage.split_into_blocks(held_out.queries)
        # The first block runs alone, since it builds the cached tables that all blocks share.
        parts = [make_pairs(first_block)]
        with Workers(threads) as workers:
            parts.extend(workers.map(make_pairs, other_blocks))
        queries, is_right, signals = zip(*parts, strict=True)
        return cls(
            user=held_out.queries.user,
            slot=held_out.slot,
            n_true=n_true,
            proposer_recalls=recalls,
            query=np.concatenate(queries),
            is_right=np.concatenate(is_right),
            signals=np.concatenate(signals),
        )

    @cached_property
    def lists(self) -> CandidateLists:
        """The pairs as lists. A query's answers share a weight of 1, or more at a quiet hour."""
        starts = np.append(np.flatnonzero(np.diff(self.query, prepend=-1)), len(self.query))
        slot_sizes = np.bincount(self.slot)
        slot_weights = np.sqrt(slot_sizes[slot_sizes > 0].mean() / slot_sizes[self.slot])
        answer_weights = (slot_weights / self.n_true).astype(np.float32)
        return CandidateLists(starts, self.signals, self.is_right * answer_weights[self.query])

    def select(self, users: np.ndarray) -> tuple[CandidateLists, np.ndarray]:
        """Return the lists, and the numbers of those that belong to the users in a mask."""
        list_user = self.user[self.query[self.lists.starts[:-1]]]
        return self.lists, np.flatnonzero(users[list_user])

    def recalls_of(self, machine: StandardizedMachine) -> np.ndarray:
        """Return the machine's Recall@10 on each query."""
        chunks = np.array_split(self.signals, len(self.signals) // 2**14 + 1)
        scores = np.concatenate([machine.score(chunk) for chunk in chunks])
        order = np.lexsort((-scores, self.query))
        query = self.query[order]
        rank = np.arange(len(query)) - np.searchsorted(query, query)
        is_hit = self.is_right[order] & (rank < _K)
        return np.bincount(query, is_hit, len(self.n_true)) / self.n_true


class _AnswerKey:
    """The right (query, place) pairs of a hold-out."""

    def __init__(self, held_out: HeldOut) -> None:
        self._n_places = max(held_out.train.n_places, held_out.true_place.max() + 1)
        self._keys = held_out.true_query.astype(np.int64) * self._n_places + held_out.true_place

    def check(self, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Return which of `places`, queries × candidates, are right."""
        keys = queries[:, None] * self._n_places + places
        found = self._keys.take(np.searchsorted(self._keys, keys), mode="clip")
        return (places >= 0) & (found == keys)


def train_second_stage(
    training_sets: Sequence[TrainingSet], names: Sequence[str], n_factors: int, seed: int
) -> tuple[StandardizedMachine, dict[str, float]]:
    """Return the trained machine, and its validation Recall@10 beside the first-stage models'."""
    sample = np.concatenate([training_set.signals[::7] for training_set in training_sets])
    machine = untrained_machine(names, sample, n_factors, seed)
    del sample

    random = np.random.default_rng(seed)
    n_users = 1 + max(int(training_set.user.max()) for training_set in training_sets)
    is_valid = random.permutation(n_users) % _USERS_PER_VALIDATION_USER == 0

    def lists_of(users: np.ndarray) -> list[tuple[CandidateLists, np.ndarray]]:
        return [training_set.select(users) for training_set in training_sets]

    trainer = SoftmaxTrainer(machine, _RATES, random)
    with progress("Training the ranker", _MAX_EPOCHS + _FINAL_EPOCHS) as advance:
        trainer.train_with_early_stopping(
            train=lists_of(~is_valid),
            valid=lists_of(is_valid),
            max_epochs=_MAX_EPOCHS,
            patience=_PATIENCE,
            after_epoch=advance,
        )
        recalls = _mean_recalls(training_sets, machine, is_valid)
        for _ in range(_FINAL_EPOCHS):
            trainer.train_epoch(lists_of(np.ones(n_users, bool)))
            advance()
    return machine, recalls


def _mean_recalls(
    training_sets: Sequence[TrainingSet], machine: StandardizedMachine, users: np.ndarray
) -> dict[str, float]:
    """Return each model's Recall@10 for the users in a mask. Every time slot counts equally."""
    is_chosen = users[np.concatenate([part.user for part in training_sets])]
    if not is_chosen.any():
        return {}
    slots = np.concatenate([part.slot for part in training_sets])[is_chosen]
    recalls = {"ranker": [part.recalls_of(machine) for part in training_sets]}
    for name in ("tenmf", "ease", "popular"):
        recalls[name] = [part.proposer_recalls[name] for part in training_sets]
    return {
        name: ranking.mean_over_groups(np.concatenate(parts)[is_chosen], slots)
        for name, parts in recalls.items()
    }
