"""Training the ranker, by a replay of the held-out events.

Each held-out basket is a question: given what had happened before, which of the candidates did
the user take? The counts grow as the replay goes, so no signal sees the future.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from factorloom._items.baskets import basket_starts, has_baskets
from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._items.holdout import WANTED_BASKETS
from factorloom._items.model import ItemModel
from factorloom._items.params import PARTS
from factorloom._items.ranker.candidates import MOST_EVENTS, CandidateFinder, ItemCandidates
from factorloom._items.ranker.counts import (
    VIEW_WEIGHT,
    ItemCounts,
    counting_order,
    records_of,
    time_unit_of,
)
from factorloom._items.ranker.model import RankerWeights
from factorloom._items.ranker.signals import SIGNAL_NAMES
from factorloom._items.updates import with_data
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.query.topk import filters
from factorloom._recommend.second_stage import (
    CandidateLists,
    KnotMachine,
    LearningRates,
    SoftmaxTrainer,
)
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.messages import progress
from factorloom._runtime.run import Run

_FEWEST_LISTS = 1000
# A shop has few baskets, so each may be asked for at several earlier times.
_WANTED_WITH_REPEATS = 20_000
_MOST_REPEATS = 3
_LONGEST_WAIT = 10.0  # In time units, from a question to its basket.
_SESSION_SHARE = 0.15
_LONGEST_SESSION = 6
_BLOCK_MOMENTS = 256
_MOST_PERIODS = 5
_EVENTS_FOR_UPDATES = 2_500_000  # The most that the updates of the first_stage may pass over.

# About this many wrong candidates are kept in a list, and a few more for each right one.
_N_NEGATIVES = 30
_NEGATIVES_PER_ANSWER = 3
_LARGEST_SIGNAL = float(np.finfo(np.float16).max)

# With few moments to learn from, the ranker starts from the whole of the first stage's score.
_MOMENTS_FOR_FULL_SHARE = 4000
_LEAST_FIRST_STAGE_SHARE = 0.3

_N_KNOTS = 6
_N_FACTORS = 16
_RATES = LearningRates(linear=0.05, factors=0.02)
_EPOCHS = 3


@dataclass(frozen=True, eq=False)
class Moments:
    """The questions, in order. Each one's answer is the rows `start:stop` of the log."""

    start: np.ndarray
    stop: np.ndarray
    history_start: np.ndarray  # The first row that the query is told of.
    is_session: np.ndarray  # Whether it is asked as an anonymous session.
    time: np.ndarray  # When it is asked.
    n_counted: np.ndarray  # The number of events that had happened by then.


def can_train_ranker(log: EventLog, is_held: np.ndarray) -> bool:
    """Return whether a hold-out may have enough baskets to learn from."""
    start, _ = _held_baskets(log, is_held)
    return len(start) >= _FEWEST_LISTS and not is_held.all()


def train_ranker(
    first_stage: ItemModel,
    data: ItemData,
    is_held: np.ndarray,
    run: Run,
    deadline: float,
) -> RankerWeights | None:
    """Return None if there are too few lists. `first_stage` has seen no held-out event."""
    seed = run.random_state
    random = np.random.default_rng(seed)
    replay = _Replay(first_stage, data, is_held, random, run.threads)
    lists = replay.run(deadline)
    if lists is None:
        return None

    # The knots should suit the right answers as well as the other candidates.
    sample = np.union1d(np.flatnonzero(lists.labels), np.arange(0, len(lists.labels), 32))
    machine = KnotMachine.untrained(
        SIGNAL_NAMES,
        lists.signals[sample].astype(np.float32),
        n_knots=_N_KNOTS,
        n_factors=_N_FACTORS,
        seed=seed,
    )
    trainer = SoftmaxTrainer(machine, _RATES, random)
    with progress("Training the second stage"):
        trainer.train_averaged([(lists, np.arange(len(lists)))], _EPOCHS)
    return RankerWeights(machine, replay.time_unit, replay.first_stage_share, len(lists))


class _Replay:
    """Goes through the held-out events in order, and makes a list of candidates at each moment."""

    def __init__(
        self,
        first_stage: ItemModel,
        data: ItemData,
        is_held: np.ndarray,
        random: np.random.Generator,
        threads: int | None,
    ) -> None:
        log = data.log
        self.time_unit = time_unit_of(log)
        self._first_stage = first_stage
        self._data = data
        self._threads = threads
        self._events = records_of(log)
        order = counting_order(data)
        self._order = order[np.argsort(is_held[order], kind="stable")]
        times = self._events["time"]
        self._moments = _choose_moments(log, is_held, times, self._order, self.time_unit, random)
        self._counts = ItemCounts(self._events, log.shape, self.time_unit)
        self._n_counted = 0
        share = _MOMENTS_FOR_FULL_SHARE / len(self._moments.start)
        self.first_stage_share = float(np.clip(share, _LEAST_FIRST_STAGE_SHARE, 1))
        self._sampler = _ListSampler(len(data.items), self.first_stage_share, random)

    def run(self, deadline: float) -> CandidateLists | None:
        """With a calendar, the first_stage is updated a few times, as a model in use would be."""
        n_moments = len(self._moments.start)
        n_periods = 1
        if self.time_unit:
            n_periods = int(np.clip(_EVENTS_FOR_UPDATES // len(self._events), 1, _MOST_PERIODS))
        with progress("Replaying events", n_moments) as advance:
            for period in np.array_split(np.arange(n_moments), n_periods):
                if period[0]:
                    self._update_first_stage()
                finder = CandidateFinder(self._first_stage, self._counts, len(self._data.items))
                for block in np.split(period, range(_BLOCK_MOMENTS, len(period), _BLOCK_MOMENTS)):
                    if time.perf_counter() > deadline:
                        return self._sampler.lists()
                    self._ask(finder, block)
                    advance(len(block))
        return self._sampler.lists()

    def _update_first_stage(self) -> None:
        log = self._data.log.take(np.sort(self._order[: self._n_counted]))
        data = replace(self._data, log=log)
        touched = np.flatnonzero(log.popularity)
        self._first_stage = with_data(
            self._first_stage, data, touched, PARTS["auto"], self._threads
        )

    def _ask(self, finder: CandidateFinder, numbers: np.ndarray) -> None:
        moments = self._moments
        asked = self._data.log.take(moments.start[numbers])
        users = np.where(moments.is_session[numbers], UNKNOWN, asked.user)
        queries = self._first_stage.queries(users, self._first_stage.context_vectors(asked))
        queries = replace(queries, time=moments.time[numbers])
        histories = [self._history(number) for number in numbers]
        rules = filters(asked.user, Eligible(), finder.n_items)
        block = finder.prepare(queries, histories, rules, 1)
        # The walks must still pass over the user's own events, which a real session would not have.
        block = block._replace(queries=replace(queries, user=asked.user))
        for row, number in enumerate(numbers):
            self._counts.count(self._order[self._n_counted : moments.n_counted[number]])
            self._n_counted = moments.n_counted[number]
            answer = self._events[moments.start[number] : moments.stop[number]]
            self._sampler.add(finder.find(block, row), answer, per_user=bool(self.time_unit))

    def _history(self, number: int) -> np.ndarray:
        stop = self._moments.start[number]
        start = max(self._moments.history_start[number], stop - MOST_EVENTS)
        return self._events[start:stop][::-1].copy()


def _held_baskets(log: EventLog, is_held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where the baskets that can be asked for start and stop."""
    starts = basket_starts(log)
    start = starts[:-1]
    has_history = start > np.searchsorted(log.user, log.user[start])
    is_asked = is_held[start] & has_history & (np.add.reduceat(log.weight, start) > 0)
    return start[is_asked], starts[1:][is_asked]


def _choose_moments(
    log: EventLog,
    is_held: np.ndarray,
    times: np.ndarray,
    order: np.ndarray,
    time_unit: float,
    random: np.random.Generator,
) -> Moments:
    """With a calendar, a basket is asked for at a random time since its user's previous one.

    A real query does not know when its user will next come either.
    """
    start, stop = _held_baskets(log, is_held)
    n_repeats = 1
    if time_unit and has_baskets(log):
        n_repeats = int(np.clip(_WANTED_WITH_REPEATS // len(start), 1, _MOST_REPEATS))
    chosen = np.tile(random.permutation(len(start))[:WANTED_BASKETS], n_repeats)
    start = start[chosen]
    stop = stop[chosen]
    user_start = np.searchsorted(log.user, log.user[start])

    position_of_row = np.argsort(order)
    asked_at = times[start]
    n_counted = position_of_row[start]
    if time_unit:
        previous = times[start - 1]
        cut = times[~is_held].max()
        earliest = np.maximum(np.maximum(previous, cut), asked_at - _LONGEST_WAIT * time_unit)
        n_before_basket = np.searchsorted(times[order], asked_at, "left")
        asked_at = random.uniform(earliest, asked_at)
        n_counted = np.minimum(np.searchsorted(times[order], asked_at, "right"), n_before_basket)

    # In a log of known users' clicks, these moments show the ranker what a short session says.
    session_share = _SESSION_SHARE if time_unit and not has_baskets(log) else 0
    is_session = random.random(len(start)) < session_share
    session_start = start - random.integers(1, _LONGEST_SESSION + 1, len(start))
    history_start = np.where(is_session, np.maximum(user_start, session_start), user_start)

    by_time = np.argsort(n_counted, kind="stable")
    columns = (start, stop, history_start, is_session, asked_at, n_counted)
    return Moments(*[column[by_time] for column in columns])


class _ListSampler:
    """Keeps each list's right answers, and a sample of its wrong ones that favours the likelier."""

    def __init__(self, n_items: int, first_stage_share: float, random: np.random.Generator) -> None:
        self._first_stage_share = first_stage_share
        self._random = random
        self._label_of_item = np.zeros(n_items, np.float32)
        self._signals: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []
        self._offsets: list[np.ndarray] = []

    def add(self, candidates: ItemCandidates, answer: np.ndarray, *, per_user: bool) -> None:
        """Add a list, unless none of the `answer` events is among its candidates.

        With `per_user`, a list counts for less the more baskets its user has had. A shop's busiest
        customers would otherwise decide the lists of all.
        """
        liked = answer[answer["weight"] > 0]
        self._label_of_item[liked["item"]] = np.where(liked["is_purchase"], 1, VIEW_WEIGHT)
        labels = self._label_of_item[candidates.items]
        self._label_of_item[liked["item"]] = 0
        is_right = labels > 0
        n_right = np.count_nonzero(is_right)
        if not n_right:
            return

        odds = candidates.records["fused_rank"]
        n_wanted = _N_NEGATIVES + _NEGATIVES_PER_ANSWER * n_right
        chance = np.minimum(odds * (n_wanted / odds.sum()), 1)
        is_kept = is_right | (self._random.random(len(odds)) < chance)
        if n_right > 1:  # Each answer is then a negative for the others, and is always there.
            chance[is_right] = 1
        signals = np.minimum(candidates.signals[is_kept], _LARGEST_SIGNAL)
        self._signals.append(signals.astype(np.float16))
        # A large basket counts for more than a small one, but not in proportion.
        weight = 1 / np.sqrt(n_right)
        if per_user:
            weight *= 2 / np.sqrt(1 + candidates.n_baskets)
        self._labels.append(labels[is_kept] * np.float32(weight))
        offsets = candidates.offsets(self._first_stage_share)
        self._offsets.append(offsets[is_kept] - np.log(chance[is_kept]))

    def lists(self) -> CandidateLists | None:
        if len(self._labels) < _FEWEST_LISTS:
            return None
        return CandidateLists(
            starts=starts_of(np.array([len(labels) for labels in self._labels])),
            signals=np.concatenate(self._signals),
            labels=np.concatenate(self._labels),
            offsets=np.concatenate(self._offsets),
        )
