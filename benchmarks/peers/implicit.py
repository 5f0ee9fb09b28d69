"""implicit's ALS on user × place, by its compiled conjugate-gradient solver."""

import os

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.stopwatch import seconds_for


def sweep_and_recommend(cells: str, rank: int, sweeps: int) -> dict[str, list[float]]:
    threads = int(os.environ["OMP_NUM_THREADS"])
    user, place, _ = np.load(cells).T
    counts = csr_matrix((np.ones(len(user), np.float32), (user, place)))
    model = AlternatingLeastSquares(rank, regularization=10, iterations=sweeps, num_threads=threads, random_state=0)
    seconds: list[float] = []
    with threadpool_limits(1, "blas"):  # As its documentation asks.
        model.fit(counts, show_progress=False, callback=lambda _sweep, elapsed, _loss: seconds.append(elapsed))
    everyone, timings = np.arange(counts.shape[0]), []
    for blas_threads in {1, threads}:  # Recommending is mostly one matrix product, so take the quicker setting.
        with threadpool_limits(blas_threads, "blas"):
            timings.append(seconds_for(lambda: model.recommend(everyone, counts, N=10)))
    return {"cell": [float(np.median(seconds[1:])) / (2 * counts.nnz)], "top": min(timings, key=np.median)}
