"""`evaluate` for a fitted place model."""

import copy

from factorloom._poi.recommender import Recommender
from factorloom._recommend.query.ranking import Eligible
from factorloom._recommend.recommender import fitted_of
from factorloom._runtime.messages import notice
from factorloom._runtime.run import Run
from factorloom.evaluation._experiment import summarise
from factorloom.evaluation._options import ReplayOptions, TestSet
from factorloom.evaluation._places.holdouts import (
    bootstrap_over,
    read_hold_out,
    visits_with_updates,
)
from factorloom.evaluation._places.replay import PlaceReplay, ReplayedRecommender
from factorloom.evaluation._results import NextEvaluation, RankingEvaluation
from factorloom.evaluation._scores import CUTOFFS
from factorloom.evaluation._summaries import left_out_checkins


def evaluate_new_places(recommender: Recommender, test: TestSet, run: Run) -> RankingEvaluation:
    """Score the lists that the recommender gives for each user and hour of the test rows."""
    fitted = fitted_of(recommender)
    with fitted.lock.read_lock():
        catalog = fitted.catalog
        held_out, row_counts = read_hold_out(catalog, visits_with_updates(catalog), test)
        _say_what_is_left_out(row_counts)
        new_places = Eligible(seen=catalog.counts)
        lists = fitted.top(held_out.queries, max(CUTOFFS), new_places, run.threads).items

    scores = held_out.score(lists)
    bootstrap = bootstrap_over([held_out], run.random_state)
    figures = {
        "model": recommender.describe()["model"],
        **row_counts,
        "queries": len(held_out),
        **bootstrap.summary(scores),
        "by_slot": bootstrap.by_slot(scores),
    }
    return RankingEvaluation(figures)


def evaluate_next_place(
    recommender: Recommender, test: TestSet, options: ReplayOptions, run: Run
) -> NextEvaluation:
    """Replay the test rows through a copy of the recommender."""
    replayed = copy.deepcopy(recommender).set_params(threads=run.threads)
    replay = PlaceReplay.read(fitted_of(replayed).catalog, test, options)
    _say_what_is_left_out(replay.row_counts)
    scores = replay.score(ReplayedRecommender(replayed))
    figures = {
        "model": recommender.describe()["model"],
        **replay.row_counts,
        "timed": options.timed,
        **summarise(scores, replay.bootstraps),
    }
    return NextEvaluation(figures)


def _say_what_is_left_out(row_counts: dict[str, int]) -> None:
    message = left_out_checkins(row_counts)
    if message:
        notice(message)
