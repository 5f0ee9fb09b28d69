"""The ranker as a place model: fitting its stages, answering queries, and saving."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE, Queries
from factorloom._poi.data.splits import HeldOut, split
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.models.ranker.first_stage import FirstStage, QueryBlock, merge_proposals
from factorloom._poi.models.ranker.next_visit.head import NextVisitHead
from factorloom._poi.models.ranker.next_visit.replay import Replay, replay_checkins
from factorloom._poi.models.ranker.pairs import Pairs
from factorloom._poi.models.ranker.reasons import explain
from factorloom._poi.models.ranker.signals import parse_groups, untrained_machine, usable_signals
from factorloom._poi.models.ranker.training import (
    TrainingSet,
    train_second_stage,
    usable_hold_outs,
)
from factorloom._poi.models.tenmf import TenMFModel, TenMFParams
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._recommend.second_stage import StandardizedMachine
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.threads import SideThread, Workers
from factorloom._search import Grid
from factorloom._storage import Contents

_TENMF_SETTINGS = [name for name in TenMFModel.setting_names if name != "choose"]
_MIN_RIGHT_ANSWERS = 50  # With fewer among the candidates, the ranker uses a fixed blend.
_MAX_PAIRS_AT_ONCE = 2**16


@dataclass(frozen=True)
class RankerParams(TenMFParams):
    """The ranker's own settings, and those of its TenMF."""

    candidates: int = 60  # The number of places that each first-stage model proposes.
    crosses: int = 8  # The second stage's number of factors. With 0 it is linear.
    without: str = ""  # Groups of signals to leave out, separated by commas.
    epochs: int = 6
    temporal: float = 30.0
    spatial: float = 6.0


class Ranker(Model):
    """A first stage that proposes candidates, and two heads that rank them."""

    params: RankerParams = RankerParams()
    setting_names = ("candidates", "crosses", "without", *_TENMF_SETTINGS)
    grid: ClassVar[Grid] = {
        "crosses": (0, 8, 16),
        "l2": (0.1, 0.25, 0.5, 1.5),
        "n_factors": (32, 64, 128),
        "candidates": (30, 60, 120),
    }
    uses_friends = True
    tunes_itself = True
    drops_rows = True
    gives_log_odds = True

    first_stage: FirstStage
    second_stage: StandardizedMachine  # The head for new places.
    next_visit: NextVisitHead | None  # None without dates, and in the oldest model files.
    validation: dict[str, float]  # The Recall@10 of the ranker and of its first-stage models.

    # Fitting.

    def learn(self, run: FitContext) -> None:
        """Each head is trained by one thread, so the next-visit head gets a thread of its own."""
        names = usable_signals(self.visits, self.params.without)
        self._unfitted_tenmf().check_settings()
        held_outs = usable_hold_outs(self.visits, run)
        wants_next_visit = self.visits.time is not None and run.next_visits
        replay: Future[Replay] | None = None
        scorings: list[Future[None]] = []

        def score_replay(stage: FirstStage, after: int, until: float) -> None:
            assert replay
            lists = replay.result
            scorings.append(side.start(lambda: lists().add_first_stage(stage, after, until)))

        def train_next_visit() -> NextVisitHead | None:
            if not wants_next_visit:
                return None
            for scoring in scorings:
                scoring.result()
            lists = replay.result() if replay else self._replay_on_own_cut(run, has_enough_data)
            return self._train_next_visit(lists, run, has_enough_data)

        with SideThread(run.threads) as side:
            if wants_next_visit and held_outs and run.split == "future":
                # These hold-outs are cut in time, so their first stages can serve both heads.
                start = min(_latest_time(held_out.train) for held_out in held_outs)
                live = self.live
                replay = side.start(
                    lambda: replay_checkins(live, start, run.min_visitors, run.seed)
                )
            use_stage = score_replay if replay else None
            training_sets = self.build_training_sets(held_outs, names, run, use_stage)
            n_right = sum(training_set.is_right.sum() for training_set in training_sets)
            has_enough_data = n_right >= _MIN_RIGHT_ANSWERS
            next_visit = side.start(train_next_visit)
            if has_enough_data:
                self._train_second_stage(training_sets, names, run)
            else:
                self._use_fixed_blend(run)
            del training_sets
            self.next_visit = next_visit.result()
        if has_enough_data:
            self.first_stage = self.fit_first_stage(self.visits, run)
        else:
            self.first_stage = FirstStage(self.visits, None, run.threads)

    def build_training_sets(
        self,
        held_outs: list[HeldOut],
        names: list[str],
        run: FitContext,
        use_stage: Callable[[FirstStage, int, float], None] | None = None,
    ) -> list[TrainingSet]:
        """Fit a first stage for each hold-out, and collect its candidates.

        With cuts in time, `use_stage` gets each stage, its own cut and the next. To save memory,
        the hold-outs are removed from their list as they are used.
        """
        show_fits = len(held_outs) == 1  # A single hold-out is large, so its fit takes a while.
        training_sets = []
        with progress("Proposing candidates", len(held_outs)) as advance:
            while held_outs:
                held_out = held_outs.pop()
                with nullcontext() if show_fits else showing(False):
                    stage = self.fit_first_stage(held_out.train, run)
                training_set = TrainingSet.build(
                    held_out, stage, names, n_candidates=self.params.candidates, threads=run.threads
                )
                training_sets.append(training_set)
                if use_stage:
                    next_cut = _latest_time(held_outs[-1].train) if held_outs else np.inf
                    use_stage(stage, _latest_time(held_out.train), next_cut)
                del stage
                advance()
        return training_sets

    def _replay_on_own_cut(self, run: FitContext, with_first_stage: bool) -> Replay:
        """Replay the latest check-ins, for a fit whose hold-outs are not cut in time."""
        replayed_share = 0.35 if with_first_stage else 0.9
        earlier = split(self.visits, "future", share=replayed_share)[0]
        cut = _latest_time(earlier)
        replay = replay_checkins(self.live, cut, run.min_visitors, run.seed)
        if with_first_stage:
            with showing(False):
                replay.add_first_stage(self.fit_first_stage(earlier, run), cut, np.inf)
        return replay

    def _train_second_stage(
        self, training_sets: list[TrainingSet], names: list[str], run: FitContext
    ) -> None:
        self.second_stage, self.validation = train_second_stage(
            training_sets, names, self.params.crosses, run.seed
        )
        recalls = ", ".join(f"{name} {recall:.4f}" for name, recall in self.validation.items())
        notice(f"Recall@10 on inner {run.split} hold-outs: {recalls}.")

    def _use_fixed_blend(self, run: FitContext) -> None:
        notice(
            "Too few check-ins to train the ranker; "
            "using a fixed blend of ease, popularity, hour and nearness."
        )
        names = usable_signals(self.visits, self.params.without, tenmf=False)
        self.second_stage = untrained_machine(names, sample=None, n_factors=0, seed=run.seed)
        self.validation = {}

    def _train_next_visit(
        self, replay: Replay, run: FitContext, with_first_stage: bool
    ) -> NextVisitHead:
        left_out = parse_groups(self.params.without)
        if "spatial" in left_out:
            left_out |= {"distance", "haunts"}
        if not with_first_stage:
            left_out.add("collaborative")
        if self.visits.place_categories is None:
            left_out.add("category")
        return NextVisitHead.train(
            replay, left_out, n_factors=2 * self.params.crosses, seed=run.seed, threads=run.threads
        )

    def fit_first_stage(self, visits: Visits, run: FitContext) -> FirstStage:
        tenmf = self._unfitted_tenmf().fit(visits.thin_extreme_counts(), run)
        return FirstStage(visits, tenmf, run.threads)

    def _unfitted_tenmf(self) -> TenMFModel:
        """Only the user's settings count as given, so TenMF may lower the rest if it collapses."""
        given = {name: value for name, value in self.given.items() if name in _TENMF_SETTINGS}
        tenmf = TenMFModel(choose=False, **given)
        tenmf.settings = {name: getattr(self.params, name) for name in _TENMF_SETTINGS}
        return tenmf

    # Choosing the head.

    def follows(self, queries: Queries, returns: bool) -> np.ndarray:
        """The next-visit head answers all but one question, which the second stage was trained on.

        That question is: which new places suit this hour, for a user as the fit knew them?
        """
        if self.next_visit is None:
            return np.zeros(len(queries), bool)
        if returns:
            return np.ones(len(queries), bool)
        has_no_hour = queries.minute == ANY_MINUTE
        has_day = queries.weekday != ANY_DAY
        has_position = ~np.isnan(queries.here[:, 0])
        has_new_checkins = queries.has_recent | self.live.changed(queries.user)
        return has_no_hour | has_day | has_position | has_new_checkins

    # The next visit.

    def top_next(self, situation: Situation, k: int, allowed: np.ndarray) -> Ranking:
        assert self.next_visit
        return self.next_visit.top(self.live, self.first_stage, situation, k, allowed)

    def reasons_next(self, situation: Situation, places: np.ndarray) -> list[str]:
        assert self.next_visit
        places = places.astype(np.int32)
        return self.next_visit.reasons(self.live, self.first_stage, situation, places)

    # New places at an hour.

    def score(self, queries: Queries) -> np.ndarray:
        all_places = np.tile(np.arange(self.visits.n_places), (len(queries), 1))
        return self._score_candidates(self.first_stage.score_block(queries), all_places)

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        ranking = Ranking.empty(len(queries), k)

        def rank_block(rows: np.ndarray, block: QueryBlock) -> None:
            ranking.put(rows, self._rank(block, k, eligible))

        self._for_each_block(queries, rank_block, threads)
        return ranking

    def top_for_newcomer(
        self, history: Visits, queries: Queries, k: int, allowed: np.ndarray
    ) -> Ranking:
        block = self.first_stage.score_newcomer(history, queries)
        return self._rank(block, k, Eligible(allowed=allowed))

    def similarity(self, place: int) -> np.ndarray:
        tenmf = self.first_stage.tenmf
        return tenmf.similarity(place) if tenmf else super().similarity(place)

    def reasons(self, queries: Queries, places: np.ndarray) -> list[str]:
        reasons = np.empty(len(queries), object)

        def explain_block(rows: np.ndarray, block: QueryBlock) -> None:
            reasons[rows] = explain(Pairs(block, places[rows, None]), self.second_stage)

        self._for_each_block(queries, explain_block, threads=1)
        return reasons.tolist()

    def reasons_for_newcomer(
        self, history: Visits, query: Queries, places: np.ndarray
    ) -> list[str]:
        block = self.first_stage.score_newcomer(history, query)
        return explain(Pairs(block, places[None]), self.second_stage)

    def _for_each_block(
        self, queries: Queries, work: Callable[[np.ndarray, QueryBlock], None], threads: int | None
    ) -> None:
        def run_block(rows: np.ndarray) -> None:
            work(rows, self.first_stage.score_block(queries[rows]))

        with Workers(threads) as workers:
            workers.map(run_block, self.first_stage.split_into_blocks(queries))

    def _rank(self, block: QueryBlock, k: int, eligible: Eligible) -> Ranking:
        """Collect each query's candidates, score them, and keep the best k."""
        candidates = merge_proposals(block.propose(max(k, self.params.candidates), eligible))
        scores = self._score_candidates(block, candidates)
        best = top_of_scores(scores, block.queries.user, k, Eligible())
        places = np.take_along_axis(candidates, best.items, axis=1)
        return Ranking(np.where(best.items < 0, -1, places), best.scores)

    def _score_candidates(self, block: QueryBlock, places: np.ndarray) -> np.ndarray:
        """Score queries × candidates, a strip of columns at a time to bound the memory."""
        scores = np.full(places.shape, -np.inf, np.float32)
        width = max(1, _MAX_PAIRS_AT_ONCE // len(places))
        for start in range(0, places.shape[1], width):
            strip = slice(start, start + width)
            pairs = Pairs(block, places[:, strip])
            signals = pairs.signals(self.second_stage.names)
            scores[:, strip][pairs.is_candidate] = self.second_stage.score(signals)
        return scores

    # Saving and describing.

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "form": "trained" if self.first_stage.tenmf else "fixed blend",
            "signals": len(self.second_stage.names),
        }
        if self.next_visit:
            facts["next_visit_signals"] = len(self.next_visit.timed.names)
        facts["inner_recall@10"] = self.validation
        return facts

    def state(self) -> Contents:
        state = Contents({"validation": self.validation})
        state.add("second", self.second_stage.to_contents())
        if self.next_visit:
            state.add("next", self.next_visit.to_contents())
        if self.first_stage.tenmf:
            state.add("tenmf", self.first_stage.tenmf.state())
        return state

    def restore(self, state: Contents) -> None:
        self.second_stage = StandardizedMachine.from_contents(state.part("second"))
        recalls = state.meta["validation"]
        self.validation = {str(name): float(recall) for name, recall in recalls.items()}

        self.next_visit = None
        if "next" in state.meta:
            if self.visits.time is None:
                raise ValueError("the next-visit head needs dates")
            self.next_visit = NextVisitHead.from_contents(state.part("next"))

        tenmf = None
        if "tenmf" in state.meta:
            tenmf = self._unfitted_tenmf()
            tenmf.visits = self.visits
            tenmf.restore(state.part("tenmf"))

        usable = usable_signals(self.visits, tenmf=tenmf is not None, after_forgetting=True)
        if not set(self.second_stage.names) <= set(usable):
            raise ValueError("the ranker needs a signal that its check-ins cannot give")
        self.first_stage = FirstStage(self.visits, tenmf, None)


def _latest_time(visits: Visits) -> int:
    assert visits.time is not None
    return int(visits.time.max())
