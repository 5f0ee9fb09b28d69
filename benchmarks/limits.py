"""This machine's limits on arithmetic and memory traffic, and so how short an epoch could be."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from benchmarks.click_runs import FACTORS
from benchmarks.markdown import quantity, threads_text
from benchmarks.results import Table
from benchmarks.stopwatch import seconds_for
from benchmarks.workloads import ClickWorkload
from factorloom._runtime import simd
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.threads import Workers

LANES = 16
# Independent sums: enough to hide a multiply-add's latency, and few enough to stay in registers.
_CHAINS = 12
_STEPS = 5_000_000
_STREAM_ROWS = 500_000  # Of a kilobyte each, which is far more than any cache holds.
_LOOK_AHEAD = 2


def limits(workload: ClickWorkload, epochs: dict[tuple[str, int], float]) -> list[Table]:
    """Compare our epoch times, by model and threads, with arithmetic alone and traffic alone."""
    thread_counts = sorted({threads for _, threads in epochs})
    bytes_per_second = {threads: _bandwidth(threads) for threads in thread_counts}
    flops_per_second = {threads: _arithmetic_rate(threads) for threads in thread_counts}
    machine_rows = [
        {
            "Threads": threads,
            "Memory, read and written back": f"{bytes_per_second[threads] / 1e9:.1f} GB/s",
            "FMA": f"{flops_per_second[threads] / 1e9:.0f} GFLOP/s",
        }
        for threads in thread_counts
    ]

    features = _feature_indices(workload)
    epoch_rows = []
    for (model, threads), seconds in epochs.items():
        width, flops = row_cost(model, workload.fields)
        row_bytes = 2 * 4 * width * workload.fields  # Each float32 is read and written.
        weights = aligned_zeros(workload.features, -(-width // LANES) * LANES)
        replay = partial(_touch, weights, features)
        # These are seconds for each row.
        replay_on_one = _best_time(1, len(features), replay) / len(features)
        replay_on_all = _best_time(threads, len(features), replay) / len(features)
        arithmetic = flops / flops_per_second[threads]
        limit = max(arithmetic, min(replay_on_all, replay_on_one / threads))
        ours = seconds / workload.rows
        epoch_rows.append(
            {
                "Epoch": f"{model.upper()}, {threads_text(threads)}",
                "Weights read and written": quantity(row_bytes, "bytes"),
                "Operations": f"{flops:,}",
                "Arithmetic alone": quantity(arithmetic, "s"),
                "Traffic if no cache helped": quantity(row_bytes / bytes_per_second[threads], "s"),
                "Traffic alone, replayed": quantity(replay_on_all, "s"),
                "Factorloom": quantity(ours, "s"),
                "Share of the limit": f"{limit / ours:.0%}",
            }
        )
    title = (
        "For each row. The replay only adds to the row's weights. The limit is the slower of the "
        "arithmetic and one thread's replay, divided among the threads"
    )
    return [Table("This machine", machine_rows), Table(title, epoch_rows)]


def row_cost(model: str, fields: int) -> tuple[int, int]:
    """Return a feature's number of weights, and the fewest operations that train on one row.

    Each weight needs a gradient with L2 (3), its square added up (2) and a step (2). In an FFM,
    scoring adds a multiply-add for every two weights. In an FM, it adds a sum and a sum of squares
    (3), and the gradient needs a subtraction.
    """
    width = FACTORS[model] * (fields - 1 if model == "ffm" else 1)
    return width, fields * width * (8 if model == "ffm" else 11)


def _feature_indices(workload: ClickWorkload) -> np.ndarray:
    lines = pl.scan_csv(workload.train("svm"), separator=" ", has_header=False)
    tokens = lines.drop(pl.selectors.first())
    indices = tokens.select(pl.all().str.strip_suffix(":1").cast(pl.UInt32))
    return indices.collect().to_numpy(order="c")


def _bandwidth(threads: int) -> float:
    weights = aligned_zeros(_STREAM_ROWS, 256)
    in_order = np.arange(_STREAM_ROWS, dtype=np.uint32).reshape(-1, 1)
    seconds = _best_time(threads, _STREAM_ROWS, partial(_touch, weights, in_order))
    return 2 * weights.nbytes / seconds


def _arithmetic_rate(threads: int) -> float:
    steps = _STEPS * threads
    return 2 * LANES * _CHAINS * steps / _best_time(threads, steps, partial(_multiply_add, 0.999))


def _best_time(threads: int, size: int, work: Callable[[int, int], object]) -> float:
    with Workers(threads) as workers:
        return min(seconds_for(lambda: workers.over(size, work), repeats=2))


@bare_kernel
def _touch(weights: np.ndarray, features: np.ndarray, start: int, stop: int) -> None:
    """Add to every weight of each row's features, fetching a later row's meanwhile."""
    for row in range(start, stop):
        later = min(row + _LOOK_AHEAD, stop - 1)
        for field in range(features.shape[1]):
            current = simd.at(weights, features[row, field])
            upcoming = simd.at(weights, features[later, field])
            for offset in range(0, weights.shape[1], LANES):
                simd.prefetch(upcoming, offset)
                simd.store(current, offset, simd.load(current, offset, LANES) + 1.0)


@bare_kernel
def _multiply_add(factor: float, start: int, stop: int) -> float:
    """Run twelve chains of multiply-adds. They start apart, or the compiler would merge them."""
    x = simd.splat(factor, LANES)
    a, b, c, d, e, f = x + 1.0, x + 2.0, x + 3.0, x + 4.0, x + 5.0, x + 6.0
    g, h, i, j, k, m = x - 1.0, x - 2.0, x - 3.0, x - 4.0, x - 5.0, x - 6.0
    for _ in range(start, stop):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    return simd.total(a + b + c + d + e + f + g + h + i + j + k + m)
