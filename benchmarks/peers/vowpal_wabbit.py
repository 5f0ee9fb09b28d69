"""Vowpal Wabbit through its Python binding, on lines that are already in its own format."""

import math
import time
from pathlib import Path

from vowpalwabbit import Workspace


def _days(folder: str) -> list[list[str]]:
    return [path.read_text().splitlines() for path in sorted(Path(folder).glob("*.vw"))]


def _workspace(flags: str) -> Workspace:
    return Workspace(f"--quiet --loss_function logistic --link logistic -b 22 {flags}")


def next_day_losses(folder: str, grid: list[str]) -> list[list[float]]:
    """For each setting, return the log loss of each file after the first, before it is learned."""
    first_day, *later_days = _days(folder)
    results = []
    for flags in grid:
        model = _workspace(flags)
        _learn(model, first_day)
        losses = []
        for lines in later_days:
            losses.append(_log_loss(model, lines))
            _learn(model, lines)
        model.finish()
        results.append(losses)
    return results


def _learn(model: Workspace, lines: list[str]) -> None:
    for line in lines:
        model.learn(line)


def _log_loss(model: Workspace, lines: list[str]) -> float:
    total = 0.0
    for line in lines:
        probability = model.predict(line)
        likelihood = probability if line.startswith("1") else 1 - probability
        total -= math.log(max(likelihood, 1e-15))
    return total / len(lines)


def seconds_to_learn(folder: str, flags: str) -> float:
    """Time the files after the first. It learns row by row, so batch size makes no difference."""
    first_day, *later_days = _days(folder)
    model = _workspace(flags)
    _learn(model, first_day)
    began = time.perf_counter()
    for lines in later_days:
        _learn(model, lines)
    return time.perf_counter() - began
