"""Running an item baseline on a test, with settings that it chooses for each question."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from factorloom._runtime.run import Run
from factorloom._search import GridPoint, coordinate_search
from factorloom.errors import TrainingError
from factorloom.evaluation._experiment import Stopwatch, collecting_warnings
from factorloom.evaluation._items.baselines import BASELINES
from factorloom.evaluation._items.holdouts import ItemTest, QueryMaker, split_events
from factorloom.evaluation._items.interactions import Interactions
from factorloom.evaluation._items.listers import BaselineLister, ListingRules
from factorloom.evaluation._questions import Question

# Settings are judged on at most this many queries of a question. With too few, the defaults stand.
_TUNING_QUERIES = 2000
_MIN_TUNING_QUERIES = 50


@dataclass(frozen=True)
class BaselineChoice:
    """A baseline's settings for each question, and the fits that it took to find them."""

    settings: dict[Question, GridPoint]
    n_fits: int


@dataclass(frozen=True, eq=False)
class BaselineTuner:
    """Chooses baselines' settings on an inner hold-out, which is split as the outer one is."""

    inner: ItemTest
    trials: int  # The most settings that are tried for one question.
    threads: int | None

    @classmethod
    def of(
        cls, train: Interactions, split: str, questions: Sequence[Question], trials: int, run: Run
    ) -> Self:
        inner_train, inner_test = split_events(train, split, run.random_state)
        maker = QueryMaker.between(inner_train, inner_test, split)
        inner = maker.test(questions, train.n_items, _TUNING_QUERIES, run.random_state)
        return cls(inner, trials, run.threads)

    def choose(self, name: str) -> BaselineChoice:
        """Search the grid once for each question. One fit serves all the searches that try it."""
        baseline = BASELINES[name](self.threads)
        inner = self.inner.without_updates() if baseline.is_slow else self.inner
        tunable = [
            question
            for question, queries in inner.queries.items()
            if len(queries) >= _MIN_TUNING_QUERIES and self.trials > 1
        ]
        tried: dict[str, dict[Question, float]] = {}

        def measure(settings: GridPoint) -> dict[Question, float]:
            try:
                with collecting_warnings():
                    scores = inner.score(inner.ask(BaselineLister(baseline, settings), tunable))
            except TrainingError:  # The penalty was too small for EASE's matrix to be inverted.
                return dict.fromkeys(tunable, -math.inf)
            return {question: scores[question][question.main_metric].mean() for question in tunable}

        def judge(question: Question, settings: GridPoint) -> float:
            key = repr(settings)
            if key not in tried:
                tried[key] = measure(settings)
            return tried[key][question]

        chosen = dict.fromkeys(inner.queries, baseline.defaults)
        for question in tunable:
            judge_all = partial(map, partial(judge, question))
            best = coordinate_search(baseline.defaults, baseline.grid, judge_all, self.trials)
            chosen[question] = best.settings
        return BaselineChoice(chosen, len(tried))


def ask_baseline(
    name: str,
    test: ItemTest,
    settings: Mapping[Question, GridPoint],
    *,
    threads: int | None,
    rules: ListingRules | None = None,
    stopwatch: Stopwatch | None = None,
) -> dict[Question, np.ndarray]:
    """Get a baseline's lists for each question, with one fit for each distinct set of settings."""
    baseline = BASELINES[name](threads)
    questions_by_settings = defaultdict(list)
    for question in test.asked_questions:
        questions_by_settings[repr(settings[question])].append(question)
    lists: dict[Question, np.ndarray] = {}
    for questions in questions_by_settings.values():
        lister = BaselineLister(baseline, settings[questions[0]], rules, stopwatch or Stopwatch())
        lists |= test.ask(lister, questions)
    return lists
