"""The ranker as a place model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, ClassVar

import numpy as np

from factorloom._poi.data.queries import ANY_DAY, ANY_MINUTE, Queries
from factorloom._poi.data.splits import HeldOut, split
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.state import Situation
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.models.ranker import training
from factorloom._poi.models.ranker.first_stage import Block, FirstStage, merged
from factorloom._poi.models.ranker.next_visit.head import NextVisit
from factorloom._poi.models.ranker.next_visit.replay import Replay
from factorloom._poi.models.ranker.pairs import Pairs
from factorloom._poi.models.ranker.reasons import explain
from factorloom._poi.models.ranker.second_stage import SecondStage
from factorloom._poi.models.ranker.signals import groups_in, usable_signals
from factorloom._poi.models.tenmf import TenMFModel
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import top_of_scores
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

_OF_TENMF = {name: value for name, value in TenMFModel.defaults.items() if name != "choose"}
_OF_TENMF |= {"epochs": 6, "temporal": 30.0, "spatial": 6.0}
_FEWEST_TO_LEARN = 50  # Right answers among the candidates.
_REPLAYED_SHARE = 0.35


class Ranker(Model):
    """Each model proposes `candidates` places. `crosses` is the length of the FM's vectors; 0 makes it linear.

    `without` names groups of signals to leave out. The other settings are those of its TenMF.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "candidates": 60,
        "crosses": 8,
        "without": "",
        **_OF_TENMF,
    }
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {
        "crosses": (0, 8, 16),
        "l2": (0.1, 0.25, 0.5, 1.5),
        "n_factors": (32, 64, 128),
        "candidates": (30, 60, 120),
    }
    uses_friends = tunes_itself = drops_rows = True

    first: FirstStage
    second: SecondStage
    next: NextVisit | None  # There is none without dates, or in a file from before it existed.
    validation: dict[str, float]

    def learn(self, run: FitContext) -> None:
        names = usable_signals(self.visits, self.settings["without"])
        self._unfitted_tenmf().check()
        held_outs = training.usable_hold_outs(self.visits, run)
        wanted = self.visits.time is not None and run.next_visits
        cuts = (
            [_end_of(held_out.train) for held_out in held_outs]
            if wanted and run.split == "future"
            else []
        )
        replay = Replay.of(self.live, min(cuts), run.min_visitors, run.seed) if cuts else None

        def lend(stage: FirstStage, fold: int) -> None:
            if replay:
                replay.add_scores(stage, cuts[fold], cuts[fold - 1] if fold else np.inf)

        training_sets = self._training_sets(names, run, held_outs, lend)
        trained = (
            sum(training_set.right.sum() for training_set in training_sets) >= _FEWEST_TO_LEARN
        )
        if wanted and replay is None:
            replay = self._own_replay(run, trained)
        with ThreadPoolExecutor(
            1
        ) as pool:  # Each head trains on one thread, so they train side by side.
            head = pool.submit(self._learn_next, replay, run, trained)
            if run.threads == 1:
                head.result()
            self._learn_second(training_sets if trained else [], names, run)
            self.next = head.result()
        training_sets, replay = [], None
        self.first = (
            self._first_stage(self.visits, run)
            if trained
            else FirstStage(self.visits, None, run.threads)
        )

    def _training_sets(
        self,
        names: list[str],
        run: FitContext,
        held_outs: list[HeldOut] | None = None,
        lend: Callable[[FirstStage, int], None] = lambda stage, fold: None,
    ) -> list[training.TrainingSet]:
        """`lend` is shown each hold-out's first stage. The list of hold-outs is emptied."""
        held_outs = training.usable_hold_outs(self.visits, run) if held_outs is None else held_outs
        lone, training_sets = (
            len(held_outs) == 1,
            [],
        )  # A lone one is large, and its own progress is worth showing.
        with progress("Proposing candidates", len(held_outs)) as advance:
            while held_outs:
                held_out = held_outs.pop()
                with nullcontext() if lone else showing(False):
                    stage = self._first_stage(held_out.train, run)
                lend(stage, len(held_outs))
                count = self.settings["candidates"]
                training_sets.append(
                    training.TrainingSet.of(held_out, stage, names, count, run.threads)
                )
                del stage
                advance()
        return training_sets

    def _own_replay(self, run: FitContext, with_scores: bool) -> Replay:
        """For hold-outs that are not cut in time, and so have no first stage to lend."""
        before = split(self.visits, "future", share=_REPLAYED_SHARE if with_scores else 0.9)[0]
        replay = Replay.of(self.live, _end_of(before), run.min_visitors, run.seed)
        if with_scores:
            with showing(False):
                replay.add_scores(self._first_stage(before, run), _end_of(before), np.inf)
        return replay

    def _learn_second(
        self, training_sets: list[training.TrainingSet], names: list[str], run: FitContext
    ) -> None:
        if training_sets:
            self.second, self.validation = training.learn(
                training_sets, names, self.settings["crosses"], run.seed
            )
            recalls = ", ".join(f"{name} {recall:.4f}" for name, recall in self.validation.items())
            notice(f"Recall@10 on inner {run.split} hold-outs: {recalls}.")
        else:
            notice(
                "Too few check-ins to train the ranker; using a fixed blend of ease, popularity, hour and nearness."
            )
            names = usable_signals(self.visits, self.settings["without"], tenmf=False)
            self.second, self.validation = SecondStage.start(names, None, 0, run.seed), {}

    def _learn_next(
        self, replay: Replay | None, run: FitContext, with_scores: bool
    ) -> NextVisit | None:
        if replay is None:
            return None
        left_out = groups_in(self.settings["without"]) | (
            set() if with_scores else {"collaborative"}
        )
        left_out |= {"distance", "haunts"} if "spatial" in left_out else set()
        left_out |= set() if self.visits.place_categories is not None else {"category"}
        return NextVisit.learn(
            replay, left_out, 2 * self.settings["crosses"], run.seed, run.threads
        )

    def _unfitted_tenmf(self) -> TenMFModel:
        """Settings that were not given stay TenMF's to weaken, should it collapse."""
        tenmf = TenMFModel(
            choose=False, **{name: value for name, value in self.given.items() if name in _OF_TENMF}
        )
        tenmf.settings |= {name: self.settings[name] for name in _OF_TENMF}
        return tenmf

    def _first_stage(self, visits: Visits, run: FitContext) -> FirstStage:
        return FirstStage(
            visits, self._unfitted_tenmf().fit(visits.without_floods(), run), run.threads
        )

    def score(self, queries: Queries) -> np.ndarray:
        everywhere = np.tile(np.arange(self.visits.n_places), (len(queries), 1))
        return self._scores(self.first.ask(queries), everywhere)

    def top(
        self, queries: Queries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        ranking = Ranking.empty(len(queries), k)
        self._in_blocks(
            queries, lambda rows, block: ranking.put(rows, self._best(block, k, eligible)), threads
        )
        return ranking

    def top_for_newcomer(
        self, history: Visits, queries: Queries, k: int, allowed: np.ndarray
    ) -> Ranking:
        return self._best(
            self.first.ask_as_newcomer(history, queries), k, Eligible(allowed=allowed)
        )

    def follows(self, queries: Queries, returns: bool) -> np.ndarray:
        """The second stage keeps only its own question: new places at an hour, for a user as the fit knew them."""
        if self.next is None or returns:
            return np.full(len(queries), self.next is not None)
        told = (
            (queries.minute == ANY_MINUTE)
            | (queries.weekday != ANY_DAY)
            | ~np.isnan(queries.here[:, 0])
        )
        return told | queries.has_recent | self.live.changed(queries.user)

    def top_next(self, situation: Situation, k: int, allowed: np.ndarray) -> Ranking:
        assert self.next
        return self.next.top(self.live, self.first, situation, k, allowed)

    def reasons_next(self, situation: Situation, places: np.ndarray) -> list[str]:
        assert self.next
        return self.next.reasons(self.live, self.first, situation, places.astype(np.int32))

    def similarity(self, place: int) -> np.ndarray:
        return self.first.tenmf.similarity(place) if self.first.tenmf else super().similarity(place)

    def reasons(self, queries: Queries, places: np.ndarray) -> list[str]:
        reasons = np.empty(len(queries), object)

        def fill(rows: np.ndarray, block: Block) -> None:
            reasons[rows] = explain(Pairs(block, places[rows, None]), self.second)

        self._in_blocks(queries, fill, 1)
        return reasons.tolist()

    def reasons_for_newcomer(
        self, history: Visits, query: Queries, places: np.ndarray
    ) -> list[str]:
        return explain(Pairs(self.first.ask_as_newcomer(history, query), places[None]), self.second)

    def _in_blocks(
        self, queries: Queries, work: Callable[[np.ndarray, Block], None], threads: int | None
    ) -> None:
        with Workers(threads) as workers:
            workers.map(
                lambda rows: work(rows, self.first.ask(queries[rows])), self.first.blocks(queries)
            )

    def _best(self, block: Block, k: int, eligible: Eligible) -> Ranking:
        candidates = merged(block.proposals(max(k, self.settings["candidates"]), eligible))
        best = top_of_scores(self._scores(block, candidates), block.queries.user, k, Eligible())
        return Ranking(
            np.where(best.items < 0, -1, np.take_along_axis(candidates, best.items, axis=1)),
            best.scores,
        )

    def _scores(self, block: Block, places: np.ndarray) -> np.ndarray:
        """Wide lists are scored a strip at a time, to bound the signals in memory."""
        scores, width = np.full(places.shape, -np.inf, np.float32), max(1, 2**16 // len(places))
        for start in range(0, places.shape[1], width):
            pairs = Pairs(block, places[:, (strip := slice(start, start + width))])
            scores[:, strip][pairs.listed] = self.second.score(pairs.matrix(self.second.names))
        return scores

    def facts(self) -> dict[str, Any]:
        form = "trained" if self.first.tenmf else "fixed blend"
        head = {"next_visit_signals": len(self.next.timed.names)} if self.next else {}
        return {
            "form": form,
            "signals": len(self.second.names),
            **head,
            "inner_recall@10": self.validation,
        }

    def state(self) -> Contents:
        state = Contents({"validation": self.validation})
        state.add("second", self.second.to_contents())
        if self.next:
            state.add("next", self.next.to_contents())
        if self.first.tenmf:
            state.add("tenmf", self.first.tenmf.state())
        return state

    def restore(self, state: Contents) -> None:
        self.second, tenmf = SecondStage.from_contents(state.part("second")), None
        self.validation = {
            str(name): float(recall) for name, recall in state.meta["validation"].items()
        }
        self.next = NextVisit.from_contents(state.part("next")) if "next" in state.meta else None
        if self.next and self.visits.time is None:
            raise ValueError("the next-visit head needs dates")
        if "tenmf" in state.meta:
            tenmf = self._unfitted_tenmf()
            tenmf.visits = self.visits
            tenmf.restore(state.part("tenmf"))
        usable = usable_signals(self.visits, tenmf=tenmf is not None, emptied=True)
        if not set(self.second.names) <= set(usable):
            raise ValueError("the ranker needs a signal that its check-ins cannot give")
        self.first = FirstStage(self.visits, tenmf, None)


def _end_of(visits: Visits) -> int:
    assert visits.time is not None
    return int(visits.time.max())
