"""implicit's ALS on user × place or user × item, by its compiled conjugate-gradient solver."""

import os
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.peers.item_task import ItemTask, Scorer, tuned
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
        model = _fit(task, settings)
        return lambda users: model.user_factors[users] @ model.item_factors.T

    return tuned(folder, grid, fit)


def top_for_everyone(folder: str, settings: dict[str, Any]) -> dict[str, list[float]]:
    """It is given only the items with events, since it could list no others."""
    task = ItemTask.load(folder, "test")
    model, known = _fit(task, settings), task.train.getnnz(axis=0) > 0
    model.item_factors = np.ascontiguousarray(model.item_factors[known])
    return {"top": _top_seconds(model, task.train[:, known], model.num_threads)}


def _fit(task: ItemTask, settings: dict[str, Any]) -> AlternatingLeastSquares:
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            **settings, num_threads=int(os.environ["OMP_NUM_THREADS"]), random_state=0
        )
        model.fit(task.train, show_progress=False)
    return model


def _top_seconds(model: AlternatingLeastSquares, counts: csr_matrix, threads: int) -> list[float]:
    everyone, timings = np.arange(counts.shape[0]), []
    for blas_threads in {
        1,
        threads,
    }:  # Recommending is mostly one matrix product, so take the quicker setting.
        with threadpool_limits(blas_threads, "blas"):
            timings.append(seconds_for(lambda: model.recommend(everyone, counts, N=10)))
    return min(timings, key=np.median)
