"""Training the second stage on hold-outs cut from the training data, of the same kind as the use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorloom._metrics import ranking
from factorloom._poi.data.splits import HELD_OUT_SHARE, HeldOut
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.ranker.first_stage import FirstStage, merged
from factorloom._poi.models.ranker.pairs import Pairs
from factorloom._poi.models.ranker.second_stage import SecondStage
from factorloom._poi.models.ranker.softmax import Batch, Rates, batches, learn_lists, list_loss
from factorloom._runtime.messages import progress
from factorloom._runtime.threads import Workers
from factorloom._search import EarlyStopping, holdout_cut

FEWEST_QUERIES = 300  # Over all the hold-outs. With fewer, the weights would follow noise.
_ENOUGH_QUERIES, _MOST_FOLDS = 20_000, 5
_ONE_IN = 5  # users validates.
_K = 10
_RATES = Rates(0.04, 0.03)
_MOST_EPOCHS, _PATIENCE, _LAST_EPOCHS = 12, 2, 2  # The last ones are on every user.


def inner_hold_outs(visits: Visits, run: FitContext) -> Iterator[HeldOut]:
    """Hold-outs until there are enough queries: random ones, or overlapping windows that step back in time."""
    wanted, visits = _ENOUGH_QUERIES, visits.without_floods()
    for fold in range(_MOST_FOLDS):
        part = visits
        if run.split == "future" and visits.time is not None and fold:
            part = visits.take(
                visits.time <= holdout_cut(visits.time, 1 - (1 - HELD_OUT_SHARE) ** (fold / 2))
            )
        held_out = HeldOut.cut(part, run.split, run.seed + fold).sample(wanted, run.seed)
        if len(held_out):
            yield held_out
        if (wanted := wanted - len(held_out)) <= 0:
            return


def usable_hold_outs(visits: Visits, run: FitContext) -> list[HeldOut]:
    """The inner hold-outs, the latest first; or none, if they are too small to learn from."""
    held_outs = list(inner_hold_outs(visits, run))
    return held_outs if sum(map(len, held_outs)) >= FEWEST_QUERIES else []


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One hold-out's candidates. Signals are kept only for the queries that have a right answer among theirs."""

    user: np.ndarray  # Of each query, like the next three.
    slot: np.ndarray
    n_true: np.ndarray
    recalls: dict[str, np.ndarray]  # Recall@10 of each model that proposed.
    query: np.ndarray  # Of each pair, like the next two.
    right: np.ndarray
    signals: np.ndarray  # float16

    @classmethod
    def of(
        cls,
        held_out: HeldOut,
        stage: FirstStage,
        names: Sequence[str],
        count: int,
        threads: int | None,
    ) -> "TrainingSet":
        eligible, n_places = (
            held_out.eligible,
            max(held_out.train.n_places, held_out.true_place.max() + 1),
        )
        answers = held_out.true_query.astype(np.int64) * n_places + held_out.true_place

        def hits(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
            keys = rows[:, None] * n_places + places
            return (places >= 0) & (
                answers.take(np.searchsorted(answers, keys), mode="clip") == keys
            )

        def study(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            block = stage.ask(held_out.queries[rows])
            proposals = block.proposals(count, eligible)
            for name, places in proposals.items():
                recalls[name][rows] = hits(rows, places[:, :_K]).sum(axis=1) / n_true[rows]
            right = hits(rows, places := merged(proposals))
            pairs = Pairs(block, np.where(right.any(axis=1, keepdims=True), places, -1))
            return rows[pairs.query], right[pairs.listed], pairs.matrix(names).astype(np.float16)

        n_true, blocks = held_out.n_true, list(stage.blocks(held_out.queries))
        recalls = {
            name: np.zeros(len(held_out)) for name in ("tenmf", "ease", "popular", "nearness")
        }
        with Workers(threads) as workers:
            parts = [
                study(blocks[0]),
                *workers.map(study, blocks[1:]),
            ]  # The first builds the tables that all share.
        columns = map(np.concatenate, zip(*parts, strict=True))
        return cls(held_out.queries.user, held_out.slot, n_true, recalls, *columns)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where the pairs of each query that has any start."""
        return np.append(np.flatnonzero(np.diff(self.query, prepend=-1)), len(self.query))

    @cached_property
    def labels(self) -> np.ndarray:
        """Each query is worth 1 if all its answers were proposed, and more at a quiet hour."""
        sizes = np.bincount(self.slot)
        worth = np.sqrt(sizes[sizes > 0].mean() / sizes[self.slot]) / self.n_true
        return self.right * worth.astype(np.float32)[self.query]

    def batches(
        self, users: np.ndarray, random: np.random.Generator
    ) -> Iterator[tuple["TrainingSet", Batch]]:
        """The pairs of the users in a mask, with their queries shuffled."""
        lists = np.flatnonzero(users[self.user[self.query[self.starts[:-1]]]])
        return ((self, batch) for batch in batches(self.starts, random.permutation(lists)))

    def recalls_of(self, stage: SecondStage) -> np.ndarray:
        parts = np.array_split(self.signals, len(self.signals) // 2**14 + 1)
        order = np.lexsort((-np.concatenate([stage.score(part) for part in parts]), self.query))
        query = self.query[order]
        listed = np.arange(len(query)) - np.searchsorted(query, query) < _K
        return np.bincount(query, self.right[order] * listed, len(self.n_true)) / self.n_true


def learn(
    training_sets: Sequence[TrainingSet], names: Sequence[str], crosses: int, seed: int
) -> tuple[SecondStage, dict[str, float]]:
    """The trained stage; and, on users kept out of its training, its Recall@10 beside that of the proposing models."""
    random = np.random.default_rng(seed)
    stage = SecondStage.start(
        names,
        np.concatenate([training_set.signals[::7] for training_set in training_sets]),
        crosses,
        seed,
    )
    validates = (
        random.permutation(max(int(training_set.user.max()) for training_set in training_sets) + 1)
        % _ONE_IN
        == 0
    )

    def learn_from(users: np.ndarray) -> None:
        parts = [
            part for training_set in training_sets for part in training_set.batches(users, random)
        ]
        for part in random.permutation(len(parts)):
            each, (rows, starts) = parts[part]
            learn_lists(
                stage.weights, stage.rows(each.signals[rows]), each.labels[rows], starts, _RATES
            )

    valid = [
        part for training_set in training_sets for part in training_set.batches(validates, random)
    ]
    stopping, table = EarlyStopping(_PATIENCE), stage.weights.table
    with progress("Training the ranker", _MOST_EPOCHS + _LAST_EPOCHS) as advance:
        while stopping.epoch < _MOST_EPOCHS and not stopping.done:
            learn_from(~validates)
            loss = sum(
                list_loss(stage.score(each.signals[rows]), each.labels[rows], at)
                for each, (rows, at) in valid
            )
            if stopping.improved(loss):
                best = table.copy()
            advance()
        table[:] = best
        scores = _validation(training_sets, stage, validates)
        for _ in range(_LAST_EPOCHS):
            learn_from(np.ones_like(validates))
            advance()
    return stage, scores


def _validation(
    training_sets: Sequence[TrainingSet], stage: SecondStage, users: np.ndarray
) -> dict[str, float]:
    chosen = users[np.concatenate([training_set.user for training_set in training_sets])]
    slots = np.concatenate([training_set.slot for training_set in training_sets])[chosen]
    recalls = [
        {"ranker": training_set.recalls_of(stage), **training_set.recalls}
        for training_set in training_sets
    ]
    return {
        name: ranking.mean_over_groups(
            np.concatenate([each[name] for each in recalls])[chosen], slots
        )
        for name in ("ranker", "tenmf", "ease", "popular")
        if chosen.any()
    }
