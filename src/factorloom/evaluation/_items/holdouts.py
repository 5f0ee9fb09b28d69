"""Splits of item events, and the queries that a split puts to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import polars as pl

from factorloom._metrics import ranking
from factorloom._recommend import holdouts
from factorloom._runtime.wording import Message
from factorloom.errors import InputError
from factorloom.evaluation._items.interactions import Interactions, Timeline
from factorloom.evaluation._items.reading import settle_returns
from factorloom.evaluation._questions import (
    DISCOVER,
    ITEM_REPLAY_QUESTIONS,
    NEXT_ITEM,
    NEXT_NEW_ITEM,
    NEXT_ORDER,
    STRANGERS,
    Question,
)
from factorloom.evaluation._scores import (
    CUTOFFS,
    NDCG,
    NEXT_LIST_LENGTH,
    RECALL,
    Scores,
    list_scores,
    rank_scores,
)

# With a calendar, a replay hands the held-out events to the models in this many parts.
REPLAY_STEPS = 10


def resolve_split(events: Interactions, asked: str | None) -> str:
    """The split that was asked for. By default it is `future`, or `random` without times."""
    if asked is None:
        return "random" if events.time is None else "future"
    if asked != "random" and events.time is None:
        raise InputError(
            Message(
                "the {asked} split needs times; name their column with `columns={example}`, "
                "or use `split='random'`",
                asked=asked,
                example={"time": "NAME"},
            )
        )
    return asked


def split_events(events: Interactions, split: str, seed: int) -> tuple[Interactions, Interactions]:
    """Return the events to train on and those held out, as `describe_split` says."""
    if split == "random" or events.time is None:
        is_held_out = holdouts.random_items_of_each_user(events.user, events.item, seed)
    elif events.has_calendar:
        is_held_out = holdouts.after_global_cut(events.time)
    else:
        is_held_out = holdouts.latest_of_each_user(events.user, events.time)
    return events.take(~is_held_out), events.take(is_held_out)


def describe_split(events: Interactions, split: str) -> str:
    share = f"{holdouts.HELD_OUT_SHARE:.0%}"
    if split == "random":
        return f"a random {share} of each user's items"
    if events.has_calendar:
        return f"the latest {share} of events, with one cut in time for all users"
    return f"the latest {share} of each user's baskets, as the times give no calendar"


@dataclass(frozen=True, eq=False)
class TestQueries:
    """Queries on a timeline, with their right answers."""

    rows: np.ndarray  # A held-out event of each query, which gives its user and its context.
    history_stops: np.ndarray  # The row at which each query's history ends.
    true_query: np.ndarray  # With `true_item`, the distinct right answers.
    true_item: np.ndarray
    include_seen: bool

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, is_kept: np.ndarray) -> Self:
        """The queries that a mask keeps, with their answers."""
        is_answer_kept = is_kept[self.true_query]
        new_query = np.cumsum(is_kept) - 1
        return replace(
            self,
            rows=self.rows[is_kept],
            history_stops=self.history_stops[is_kept],
            true_query=new_query[self.true_query[is_answer_kept]],
            true_item=self.true_item[is_answer_kept],
        )

    def sample(self, max_queries: int, seed: int) -> Self:
        return self.keep(np.random.default_rng(seed).permutation(len(self)) < max_queries)


@dataclass(frozen=True, eq=False)
class Stage:
    """What the models know while some queries are asked."""

    timeline: Timeline
    is_known: np.ndarray  # For each row of the timeline, whether the models have taken it in.
    is_new: np.ndarray  # Those of the known rows that they had not at the stage before.

    @cached_property
    def known(self) -> Interactions:
        return self.timeline.events.take(self.is_known)


class ItemLister(Protocol):
    """A model under test. It is told of each stage, and then asked that stage's queries."""

    def advance(self, stage: Stage) -> None: ...

    def lists(self, queries: TestQueries, k: int) -> np.ndarray:
        """The codes of the best k items for each query, padded with -1."""


@dataclass(frozen=True, eq=False)
class ItemTest:
    """The queries of one split, for each question.

    A model is asked all of them after its fit, except in a replay with a calendar. There it takes
    in the held-out events in stages, and each query is asked at the last stage before it.
    """

    timeline: Timeline
    queries: Mapping[Question, TestQueries]
    stage_times: np.ndarray  # The held-out events up to each of these times are one update.
    n_listable: int  # The number of items that coverage is a share of.

    @property
    def asked_questions(self) -> list[Question]:
        """The questions that have a query."""
        return [question for question, queries in self.queries.items() if len(queries)]

    def users(self, question: Question) -> pl.Series:
        """The id of each query's user."""
        events = self.timeline.events
        return events.user_ids.gather(events.user[self.queries[question].rows])

    @cached_property
    def stages(self) -> list[Stage]:
        is_held_out = self.timeline.is_held_out
        stages = []
        for number in range(len(self.stage_times) + 1):
            is_known = ~is_held_out | (self._row_stage < number)
            is_new = is_held_out & (self._row_stage == number - 1)
            stages.append(Stage(self.timeline, is_known, is_new))
        return stages

    @cached_property
    def _row_stage(self) -> np.ndarray:
        """The stage during which each held-out event happens."""
        return np.searchsorted(self.stage_times, self.timeline.events.sortable_times())

    def ask(self, model: ItemLister, questions: Sequence[Question]) -> dict[Question, np.ndarray]:
        """Get the model's list for each query of these questions."""
        lists = {
            question: np.full((len(self.queries[question]), _list_length(question)), -1)
            for question in questions
        }
        for number, stage in enumerate(self.stages):
            model.advance(stage)
            for question in questions:
                queries = self.queries[question]
                is_due = self._row_stage[queries.rows] == number
                if is_due.any():
                    due = queries.keep(is_due)
                    lists[question][is_due] = model.lists(due, _list_length(question))
        return lists

    def score(self, lists: Mapping[Question, np.ndarray]) -> dict[Question, Scores]:
        return {question: self.score_lists(question, listed) for question, listed in lists.items()}

    def score_lists(self, question: Question, lists: np.ndarray) -> Scores:
        queries = self.queries[question]
        hits = ranking.find_hits(lists, queries.true_query, queries.true_item)
        n_true = np.bincount(queries.true_query, minlength=len(queries))
        if question not in ITEM_REPLAY_QUESTIONS:
            return list_scores(lists, hits, n_true, self.n_listable)
        return rank_scores(ranking.first_hit_ranks(hits)) | {
            NDCG: ranking.ndcg(hits, n_true, NEXT_LIST_LENGTH),
            RECALL: ranking.recall(hits, n_true, NEXT_LIST_LENGTH),
        }

    def without_updates(self) -> Self:
        """The same queries, with no update after the fit. Each still has its user's history."""
        return replace(self, stage_times=np.zeros(0))


def _list_length(question: Question) -> int:
    return NEXT_LIST_LENGTH if question in ITEM_REPLAY_QUESTIONS else max(CUTOFFS)


@dataclass(frozen=True, eq=False)
class QueryMaker:
    """Makes the test of one split. Only liked and allowed items are right answers.

    Attributes:
        timeline: The training and held-out events.
        is_known_user: For each user, whether the models know them.
        is_allowed: For each item, whether it may be listed.
        is_in_time: Whether the held-out events come later. If not, there is no next order.
        by_event: Whether each held-out event is a query of its own, as it is with a context.
    """

    timeline: Timeline
    is_known_user: np.ndarray
    is_allowed: np.ndarray
    is_in_time: bool
    by_event: bool = False

    @classmethod
    def between(cls, train: Interactions, test: Interactions, split: str) -> Self:
        """Returns are settled within each part, so no held-out event changes a training one."""
        timeline = Timeline.of(settle_returns(train), settle_returns(test))
        is_known_user = np.bincount(train.user, minlength=len(test.user_ids)) > 0
        is_in_time = split != "random" and test.time is not None
        return cls(timeline, is_known_user, np.ones(test.n_items, bool), is_in_time)

    def test(
        self, questions: Sequence[Question], n_listable: int, sample: int = 0, seed: int = 0
    ) -> ItemTest:
        """Make the queries of these questions: at most `sample` of each, or all if that is 0."""
        if NEXT_ITEM in questions:
            queries = self._replay_queries(sample, seed)
            return ItemTest(self.timeline, queries, self._stage_times(), n_listable)
        queries = {question: self._queries_at_the_cut(question) for question in questions}
        if sample:
            queries = {question: batch.sample(sample, seed) for question, batch in queries.items()}
        return ItemTest(self.timeline, queries, np.zeros(0), n_listable)

    @cached_property
    def _answer_rows(self) -> np.ndarray:
        events = self.timeline.events
        is_answer = self.timeline.is_held_out & events.is_liked & self.is_allowed[events.item]
        return np.flatnonzero(is_answer)

    def _queries_at_the_cut(self, question: Question) -> TestQueries:
        """Queries whose histories are their users' training events."""
        timeline = self.timeline
        rows = self._answer_rows
        is_known = self.is_known_user[timeline.events.user[rows]]
        rows = rows[~is_known if question == STRANGERS else is_known]
        users = timeline.events.user[rows]
        if question == DISCOVER:
            rows = rows[~timeline.was_seen_before(rows, timeline.training_stops[users])]
        elif question == NEXT_ORDER and not self.is_in_time:
            rows = rows[:0]
        elif question == NEXT_ORDER:
            first_rows = rows[np.searchsorted(users, users)]
            rows = rows[timeline.basket[rows] == timeline.basket[first_rows]]

        users = timeline.events.user[rows]
        keys = rows if self.by_event and question != NEXT_ORDER else users
        stops = timeline.training_stops[users]
        return self._group(rows, keys, stops, include_seen=question != DISCOVER)

    def _replay_queries(self, sample: int, seed: int) -> dict[Question, TestQueries]:
        """A query for each held-out basket, whose history is all its user's earlier baskets."""
        timeline = self.timeline
        rows = self._answer_rows
        if sample:
            baskets = np.unique(timeline.basket[rows])
            drawn = np.random.default_rng(seed).permutation(baskets)[:sample]
            rows = rows[np.isin(timeline.basket[rows], drawn)]
        starts = timeline.basket_starts(rows)
        is_new = ~timeline.was_seen_before(rows, starts)
        new_starts = starts[is_new]
        return {
            NEXT_ITEM: self._group(rows, starts, starts, include_seen=True),
            NEXT_NEW_ITEM: self._group(rows[is_new], new_starts, new_starts, include_seen=False),
        }

    def _stage_times(self) -> np.ndarray:
        """Without a calendar, no user's events are known to precede another's, so there is none."""
        events = self.timeline.events
        times = events.sortable_times()[self.timeline.is_held_out]
        if not events.has_calendar or not len(times):
            return np.zeros(0)
        shares = np.arange(1, REPLAY_STEPS) / REPLAY_STEPS
        stage_times = np.unique(np.quantile(times, shares, method="lower"))
        return stage_times[stage_times < times.max()]

    def _group(
        self, rows: np.ndarray, keys: np.ndarray, stops: np.ndarray, *, include_seen: bool
    ) -> TestQueries:
        """Make one query from the rows that share a key. Their items are its right answers."""
        events = self.timeline.events
        _, firsts, query = np.unique(keys, return_index=True, return_inverse=True)
        answers = np.unique(query * events.n_items + events.item[rows])
        true_query, true_item = np.divmod(answers, events.n_items)
        return TestQueries(rows[firsts], stops[firsts], true_query, true_item, include_seen)
