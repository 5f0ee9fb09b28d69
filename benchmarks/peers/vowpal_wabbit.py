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
    """For each setting, the log loss of each file after the first, before it is learned."""
    days, results = _days(folder), []
    for flags in grid:
        model, losses = _workspace(flags), []
        for number, lines in enumerate(days):
            if number:
                chances = [
                    model.predict(line) if line[0] == "1" else 1 - model.predict(line)
                    for line in lines
                ]
                losses.append(-sum(math.log(max(chance, 1e-15)) for chance in chances) / len(lines))
            for line in lines:
                model.learn(line)
        model.finish()
        results.append(losses)
    return results


def seconds_to_learn(folder: str, flags: str) -> float:
    """For the files after the first. It learns row by row, so the size of a batch makes no difference."""
    (first, *later), model = _days(folder), _workspace(flags)
    for line in first:
        model.learn(line)
    began = time.perf_counter()
    for lines in later:
        for line in lines:
            model.learn(line)
    return time.perf_counter() - began
