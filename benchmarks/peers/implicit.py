"""implicit's ALS on users × places or users × items, by its conjugate-gradient solver."""

import functools
import os
import time
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.peers.item_task import ItemTask, Scorer, combinations, tuned
from benchmarks.peers.list_task import ListTask, Question
from benchmarks.stopwatch import seconds_for


def sweep_and_recommend(cells: str, rank: int, sweeps: int) -> dict[str, list[float]]:
    threads = int(os.environ["OMP_NUM_THREADS"])
    user, place, _ = np.load(cells).T
    counts = csr_matrix((np.ones(len(user), np.float32), (user, place)))
    model = AlternatingLeastSquares(
        rank, regularization=10, iterations=sweeps, num_threads=threads, random_state=0
    )
    seconds: list[float] = []
    with threadpool_limits(1, "blas"):  # As its documentation asks.
        model.fit(
            counts,
            show_progress=False,
            callback=lambda _sweep, elapsed, _loss: seconds.append(elapsed),
        )
    return {
        "cell": [float(np.median(seconds[1:])) / (2 * counts.nnz)],
        "top": _top_seconds(model, counts, threads),
    }


def tune(folder: str, grid: dict[str, list[Any]]) -> dict[str, Any]:
    def fit(task: ItemTask, **settings: Any) -> Scorer:
        model = fit_als(task.train, settings)
        return lambda users: model.user_factors[users] @ model.item_factors.T

    return tuned(folder, grid, fit)


def tune_for_lists(folder: str, grid: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """For each question, return the best settings on valid, with their test figures and times."""
    valid = ListTask.load(folder, "valid")
    trials: dict[str, list[tuple[float, dict[str, Any]]]] = {}
    for settings in combinations(grid):
        model = _ListModel(valid, **settings)
        for question in valid.questions:
            if all(question.histories):  # ALS has nothing to offer a user with no events.
                figure = question.main_figure(model.recommend(question))
                trials.setdefault(question.name, []).append((figure, settings))

    test = ListTask.load(folder, "test")
    fit_for_test = functools.cache(functools.partial(_ListModel, test))
    results = {}
    for question in test.questions:
        if question.name in trials:
            _, settings = max(trials[question.name], key=lambda trial: trial[0])
            model = fit_for_test(**settings)
            results[question.name] = {
                "figures": question.measure(model.recommend(question)),
                "seconds": model.seconds,
                "cpu_seconds": model.cpu_seconds,
                "settings": settings,
            }
    return results


class _ListModel:
    """ALS on the logarithms of counts. With a half-life in days, older events count for less."""

    def __init__(self, task: ListTask, half_life: float | None = None, **settings: Any) -> None:
        user_ids, users = np.unique(task.users, return_inverse=True)
        self._item_ids, items = np.unique(task.items, return_inverse=True)
        self._user_codes = {user: code for code, user in enumerate(user_ids)}
        self._item_codes = {item: code for code, item in enumerate(self._item_ids)}
        weights = np.ones(len(users))
        if half_life:
            weights = 0.5 ** (np.array(task.ages) / half_life)
        self._counts = self._log_counts(weights, users, items, len(user_ids))

        began = time.perf_counter()
        cpu_began = time.process_time()
        self._model = fit_als(self._counts, settings)
        self.seconds = time.perf_counter() - began
        self.cpu_seconds = time.process_time() - cpu_began

    def recommend(self, question: Question) -> list[list[str]]:
        if question.users is None:
            users = np.arange(len(question.histories))
            counts = self._history_counts(question.histories)
        else:
            users = np.array([self._user_codes[user] for user in question.users])
            counts = self._counts[users]
        with threadpool_limits(1, "blas"):
            items, _ = self._model.recommend(
                users,
                counts,
                N=question.k,
                filter_already_liked_items=not question.include_seen,
                recalculate_user=question.users is None,
            )
        return self._item_ids[items].tolist()

    def _history_counts(self, histories: list[list[str]]) -> csr_matrix:
        rows = []
        items = []
        for row, history in enumerate(histories):
            known = [self._item_codes[item] for item in history if item in self._item_codes]
            rows += [row] * len(known)
            items += known
        return self._log_counts(np.ones(len(rows)), rows, items, len(histories))

    def _log_counts(self, weights: np.ndarray, rows: Any, items: Any, n_rows: int) -> csr_matrix:
        counts = csr_matrix((weights, (rows, items)), (n_rows, len(self._item_ids)), np.float32)
        counts.data = np.log2(1 + counts.data)
        return counts


def top_for_everyone(folder: str, settings: dict[str, Any]) -> dict[str, list[float]]:
    """Time the lists of all users, among the items with events. ALS could list no others."""
    task = ItemTask.load(folder, "test")
    model = fit_als(task.train, settings)
    model.item_factors = np.ascontiguousarray(model.item_factors[task.has_events])
    return {"top": _top_seconds(model, task.train[:, task.has_events], model.num_threads)}


def fit_als(counts: csr_matrix, settings: dict[str, Any]) -> AlternatingLeastSquares:
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            **settings, num_threads=int(os.environ["OMP_NUM_THREADS"]), random_state=0
        )
        model.fit(counts, show_progress=False)
    return model


def _top_seconds(model: AlternatingLeastSquares, counts: csr_matrix, threads: int) -> list[float]:
    """Time the top 10 with one BLAS thread and with all, and return the quicker set of times."""
    everyone = np.arange(counts.shape[0])
    timings = []
    for blas_threads in {1, threads}:
        with threadpool_limits(blas_threads, "blas"):
            timings.append(seconds_for(lambda: model.recommend(everyone, counts, N=10)))
    return min(timings, key=np.median)
