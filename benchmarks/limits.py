"""What this machine can do, and so how short an epoch could be."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from benchmarks.click_runs import FACTORS
from benchmarks.markdown import quantity
from benchmarks.results import Table
from benchmarks.stopwatch import seconds_for
from benchmarks.workloads import ClickWorkload
from factorloom._runtime import simd
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.threads import Workers

LANES = 16
_CHAINS = 12  # Independent sums: enough to hide the latency of a multiply-add, and few enough to stay in registers.
_STEPS = 5_000_000
_STREAM_ROWS = 500_000  # Of a kilobyte each, which is far more than any cache holds.
_LOOK_AHEAD = 2


def limits(workload: ClickWorkload, epochs: dict[tuple[str, int], float]) -> list[Table]:
    """Our epoch times, by model and threads, beside two floors: arithmetic alone, and memory traffic alone."""
    rates = {
        threads: (_bandwidth(threads), _arithmetic_rate(threads))
        for threads in sorted({each for _, each in epochs})
    }
    machine = [
        {
            "Threads": threads,
            "Memory, read and written back": f"{moved / 1e9:.1f} GB/s",
            "FMA": f"{flops / 1e9:.0f} GFLOP/s",
        }
        for threads, (moved, flops) in rates.items()
    ]
    features, rows = _feature_indices(workload), []
    for (model, threads), seconds in epochs.items():
        width, flops = row_cost(model, workload.fields)
        moved = 2 * 4 * width * workload.fields
        weights = aligned_zeros(workload.features, -(-width // LANES) * LANES)
        replay = partial(_touch, weights, features)
        alone, shared = (
            _best_time(count, len(features), replay) / len(features) for count in (1, threads)
        )
        arithmetic, ours = flops / rates[threads][1], seconds / workload.rows
        rows.append(
            {
                "Epoch": f"{model.upper()}, {threads} thread{'s' * (threads > 1)}",
                "Weights read and written": quantity(moved, "bytes"),
                "Operations": f"{flops:,}",
                "Arithmetic alone": quantity(arithmetic, "s"),
                "Traffic if no cache helped": quantity(moved / rates[threads][0], "s"),
                "Traffic alone, replayed": quantity(shared, "s"),
                "Factorloom": quantity(ours, "s"),
                "Share of the limit": f"{max(arithmetic, min(shared, alone / threads)) / ours:.0%}",
            }
        )
    title = (
        "For each row. The replay only adds to the row's weights. The limit is the slower of the arithmetic"
        " and one thread's replay, divided among the threads"
    )
    return [Table("This machine", machine), Table(title, rows)]


def row_cost(model: str, fields: int) -> tuple[int, int]:
    """The weights of a feature that a row uses, and the least floating-point operations to train on the row.

    Each weight needs a gradient with L2 (3), its square added up (2) and a step (2). Scoring adds a multiply-add for
    every two weights in an FFM. In an FM it adds a sum and a sum of squares (3), and the gradient a subtraction.
    """
    width = FACTORS[model] * (fields - 1 if model == "ffm" else 1)
    return width, fields * width * (8 if model == "ffm" else 11)


def _feature_indices(workload: ClickWorkload) -> np.ndarray:
    tokens = pl.scan_csv(workload.train("svm"), separator=" ", has_header=False).drop(
        pl.selectors.first()
    )
    return (
        tokens.select(pl.all().str.strip_suffix(":1").cast(pl.UInt32)).collect().to_numpy(order="c")
    )


def _bandwidth(threads: int) -> float:
    weights, in_order = (
        aligned_zeros(_STREAM_ROWS, 256),
        np.arange(_STREAM_ROWS, dtype=np.uint32).reshape(-1, 1),
    )
    return (
        2 * weights.nbytes / _best_time(threads, _STREAM_ROWS, partial(_touch, weights, in_order))
    )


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
            now, soon = (
                simd.at(weights, features[row, field]),
                simd.at(weights, features[later, field]),
            )
            for offset in range(0, weights.shape[1], LANES):
                simd.prefetch(soon, offset)
                simd.store(now, offset, simd.load(now, offset, LANES) + 1.0)


@bare_kernel
def _multiply_add(factor: float, start: int, stop: int) -> float:
    """Twelve chains. They start apart, or the compiler would merge them."""
    x = simd.splat(factor, LANES)
    a, b, c, d, e, f = x + 1.0, x + 2.0, x + 3.0, x + 4.0, x + 5.0, x + 6.0
    g, h, i, j, k, m = x - 1.0, x - 2.0, x - 3.0, x - 4.0, x - 5.0, x - 6.0
    for _ in range(start, stop):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    return simd.total(a + b + c + d + e + f + g + h + i + j + k + m)
