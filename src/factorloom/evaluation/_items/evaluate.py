"""`evaluate` for a fitted item model, beside the baselines that are quick to fit."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.params import ItemRoles
from factorloom._items.recommender import ItemRecommender
from factorloom._recommend.recommender import fitted_of
from factorloom._runtime.messages import notice
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom.errors import InputError
from factorloom.evaluation._bootstrap import Bootstrap
from factorloom.evaluation._defaults import TRIALS
from factorloom.evaluation._experiment import collecting_warnings, gain_figures
from factorloom.evaluation._items.holdouts import ItemTest, QueryMaker, resolve_split
from factorloom.evaluation._items.interactions import Interactions
from factorloom.evaluation._items.listers import ListingRules, RecommenderLister
from factorloom.evaluation._items.reading import ModelData
from factorloom.evaluation._items.tuning import BaselineTuner, ask_baseline
from factorloom.evaluation._options import ReplayOptions, TestSet
from factorloom.evaluation._questions import (
    ALL_ITEMS,
    DISCOVER,
    ITEM_REPLAY_QUESTIONS,
    NEXT_ORDER,
    STRANGERS,
    Question,
)
from factorloom.evaluation._results import ItemEvaluation, NextItemEvaluation
from factorloom.evaluation._scores import RECALL, Figures
from factorloom.evaluation._summaries import EVALUATED_MODEL, EVALUATION_BASELINES

# Users and items are grouped by their numbers of likes. These are the groups' lower bounds.
_GROUP_BOUNDS = np.array([0, 1, 5, 20, 100, 500])

# Each model's lists for each question, by the model's label.
ListsByModel = Mapping[str, Mapping[Question, np.ndarray]]


def evaluate_items(
    recommender: ItemRecommender,
    test: TestSet,
    replay: ReplayOptions | None,
    run: Run,
    *,
    allow: Any,
    include_seen: bool,
) -> ItemEvaluation | NextItemEvaluation:
    """Score the recommender as it stands, or with `replay` a copy that takes in the test events."""
    about = recommender.describe()
    data = ModelData.read(recommender, test, allow, for_replay=replay is not None)
    evaluator = ItemEvaluator(data, run)
    figures = {"model": about["model"]}
    if replay is not None:
        replayed = copy.deepcopy(recommender).set_params(threads=run.threads, verbose=False)
        return NextItemEvaluation(figures | evaluator.replay(replayed, replay), about)
    # This shares the fitted model, and leaves the caller's own number of threads as it is.
    shared = ItemRecommender._from_fitted(fitted_of(recommender)).set_params(threads=run.threads)
    return ItemEvaluation(figures | evaluator.at_the_cut(shared, include_seen), about)


@dataclass(frozen=True)
class ItemEvaluator:
    """Puts the same queries to a recommender and to baselines fitted on its training events."""

    data: ModelData
    run: Run

    def at_the_cut(self, recommender: ItemRecommender, include_seen: bool) -> Figures:
        """The figures for known users at the top level, and then `next_order` and `strangers`."""
        first = ALL_ITEMS if include_seen else DISCOVER
        questions = (first, NEXT_ORDER, STRANGERS)
        split = resolve_split(self.data.train, None)
        maker = self._query_maker(self.data.test.events, split)
        row_counts = self._count_rows(maker, include_seen)
        test = maker.test(questions, self._n_listable())
        if first not in test.asked_questions:
            raise self._nothing_to_score(row_counts)
        if row_counts["skipped_unknown_users"] or row_counts["skipped_seen_items"]:
            notice(
                f"The skipped rows are left out of the figures for {first.title} only. "
                "Unknown users are scored as strangers, and repeats in the next order."
            )

        lists = self._ask_all(recommender, test, split)
        figures = row_counts | {"include_seen": include_seen}
        figures |= self._question_figures(test, first, lists)
        figures |= _group_figures(test, first, lists, self.run.random_state)
        for question in (NEXT_ORDER, STRANGERS):
            figures |= question.nest(self._question_figures(test, question, lists))
        return figures

    def replay(self, recommender: ItemRecommender, options: ReplayOptions) -> Figures:
        """The figures for `any` next item and for `new` ones. The recommender is changed."""
        given = self.data.test.events
        later = given.take(_is_later(given, self.data.train))
        maker = self._query_maker(later, "next")
        test = maker.test(ITEM_REPLAY_QUESTIONS, self._n_listable(), options.sample, options.seed)
        if not test.asked_questions:
            raise InputError(
                f"{self.data.test.name}: no liked event is later than its user's last; "
                "were they part of the training data?"
            )
        n_earlier = len(given) - len(later)
        if n_earlier:
            notice(f"Left out {n_earlier:,} row(s) no later than their user's last in the model.")

        lists = self._ask_all(recommender, test, "next")
        figures: Figures = {"rows": len(given), "skipped_earlier": n_earlier}
        for question in ITEM_REPLAY_QUESTIONS:
            figures |= question.nest(self._question_figures(test, question, lists))
        return figures

    def _query_maker(self, held_out: Interactions, split: str) -> QueryMaker:
        data = self.data
        maker = QueryMaker.between(data.train, held_out, split)
        return replace(
            maker,
            is_known_user=data.is_known_user,
            is_allowed=data.is_allowed,
            by_event=bool(data.test.context),
        )

    def _n_listable(self) -> int:
        return max(int(np.count_nonzero(self.data.is_in_catalogue & self.data.is_allowed)), 1)

    def _ask_all(self, recommender: ItemRecommender, test: ItemTest, split: str) -> ListsByModel:
        data = self.data
        roles = ItemRoles(context=data.test.context)
        lister = RecommenderLister(recommender, data.test, roles, data.allow)
        with collecting_warnings():  # They would be about unknown users and items, as expected.
            lists = {EVALUATED_MODEL: test.ask(lister, test.asked_questions)}

        tuner = BaselineTuner.of(data.train, split, test.asked_questions, TRIALS, self.run)
        for name in EVALUATION_BASELINES:
            # Here `popular` always means the items that most users like, so it is not tuned.
            search = replace(tuner, trials=0) if name == "popular" else tuner
            lists[name] = ask_baseline(
                name,
                test,
                search.choose(name).settings,
                threads=self.run.threads,
                rules=ListingRules(data.is_in_catalogue, data.is_allowed),
            )
        return lists

    def _question_figures(self, test: ItemTest, question: Question, lists: ListsByModel) -> Figures:
        """The model's metrics and its gain over the best baseline, and each baseline's metrics."""
        if question not in test.asked_questions:
            return {"queries": 0}
        bootstrap = Bootstrap(test.users(question), self.run.random_state)
        scores = {label: test.score_lists(question, lists[label][question]) for label in lists}
        parts = {
            label: {"queries": bootstrap.n_queries} | bootstrap.summary(scores[label])
            for label in lists
        }
        best = max(EVALUATION_BASELINES, key=lambda name: parts[name][question.main_metric])
        gain = gain_figures(question, bootstrap, scores, EVALUATED_MODEL, against=best)
        model = parts.pop(EVALUATED_MODEL)
        return model | {"gain": gain} | parts

    def _count_rows(self, maker: QueryMaker, include_seen: bool) -> Figures:
        """Count the rows that the top-level figures skip, each for the first reason that fits."""
        timeline = maker.timeline
        rows = np.flatnonzero(timeline.is_held_out)
        events = timeline.events.take(rows)
        was_seen = timeline.was_seen_before(rows, timeline.training_stops[events.user])
        reasons = {
            "unknown_users": ~maker.is_known_user[events.user],
            "seen_items": was_seen & (not include_seen),
            "not_liked": ~events.is_liked,
            "not_allowed": ~maker.is_allowed[events.item],
        }
        counts = {"rows": len(rows)}
        is_scored = np.ones(len(rows), bool)
        for reason, applies in reasons.items():
            counts[f"skipped_{reason}"] = int(np.count_nonzero(is_scored & applies))
            is_scored &= ~applies
        is_unknown_item = ~self.data.is_in_catalogue[events.item]
        counts["missed_unknown_items"] = int(np.count_nonzero(is_scored & is_unknown_item))
        return counts

    def _nothing_to_score(self, row_counts: Figures) -> InputError:
        counts = [
            f"{key.replace('_', ' ')} {count:,}" for key, count in row_counts.items() if count
        ]
        return InputError(
            Message(
                "{name} has no event of a known user with an item new to them ({counts}); "
                "`include_seen` scores repeats, and `next` scores new users' sessions",
                name=self.data.test.name,
                counts=", ".join(counts) or "empty",
            )
        )


def _is_later(events: Interactions, train: Interactions) -> np.ndarray:
    """Whether each event follows its user's training events. Without a calendar, all do."""
    if not train.has_calendar:
        return np.ones(len(events), bool)
    latest = np.full(len(events.user_ids), -np.inf)
    np.maximum.at(latest, train.user, train.sortable_times())
    return events.sortable_times() > latest[events.user]


def _group_figures(test: ItemTest, question: Question, lists: ListsByModel, seed: int) -> Figures:
    """Recall@10 of the model and of `popular`, by the user's likes and by the item's."""
    queries = test.queries[question]
    train = test.stages[0].known
    compared = [lists[EVALUATED_MODEL][question], lists["popular"][question]]

    likes_of_users = np.bincount(train.latest_likes.user, minlength=len(train.user_ids))
    history_sizes = likes_of_users[test.timeline.events.user[queries.rows]]
    recalls = [test.score_lists(question, listed)[RECALL] for listed in compared]

    true_items = queries.true_item[:, None]
    are_found = [(listed[queries.true_query, :10] == true_items).any(axis=1) for listed in compared]
    users = test.users(question)
    likes_of_items = train.popularity[queries.true_item]
    return {
        "by_history": _by_group(history_sizes, recalls, users, seed),
        "by_popularity": _by_group(likes_of_items, are_found, users[queries.true_query], seed),
    }


def _by_group(
    n_likes: np.ndarray, values: Sequence[np.ndarray], users: pl.Series, seed: int
) -> list[Figures]:
    """Average the model's values and those of `popular` within each group, with intervals."""
    groups = np.searchsorted(_GROUP_BOUNDS, n_likes, "right") - 1
    bootstrap = Bootstrap(users, seed, slots=groups)
    model, popular = (bootstrap.by_slot({RECALL: one.astype(float)}) for one in values)
    return [
        {
            "likes": _group_label(group),
            "count": model["queries"][row],
            RECALL: model[RECALL][row],
            "popular": popular[RECALL][row],
            "intervals": {
                RECALL: model["intervals"][RECALL][row],
                "popular": popular["intervals"][RECALL][row],
            },
        }
        for row, group in enumerate(model["slot"])
    ]


def _group_label(group: int) -> str:
    low = _GROUP_BOUNDS[group]
    if group + 1 == len(_GROUP_BOUNDS):
        return f"{low} or more"
    high = _GROUP_BOUNDS[group + 1] - 1
    return f"{low}" if low == high else f"{low} to {high}"
