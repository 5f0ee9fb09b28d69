"""Coordinate search over a grid of settings."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

GridPoint = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]


class Found(NamedTuple):
    settings: GridPoint
    score: float  # -inf if every trial failed
    trials: int


def coordinate_search(
    start: GridPoint,
    grid: Grid,
    judge: Callable[[list[GridPoint]], Iterable[float]],
    trials: float = math.inf,
    rounds: float = math.inf,
    all_at_once: bool = False,
) -> Found:
    """Move along each setting's values in turn while the score rises, until nothing helps or the budget is spent.

    `judge` scores a list of settings, higher being better, and may do so side by side. None is judged twice. With
    `all_at_once`, it gets all of a setting's values at once, and the best is taken.
    """
    judged: dict[tuple[Any, ...], float] = {}

    def scores(*candidates: GridPoint) -> list[float]:
        keys = [tuple(candidate[name] for name in grid) for candidate in candidates]
        new = [(key, each) for key, each in zip(keys, candidates, strict=True) if key not in judged]
        if new := new[: int(min(len(new), trials - len(judged)))]:
            judged.update(
                zip((key for key, _ in new), judge([each for _, each in new]), strict=True)
            )
        return [judged.get(key, -math.inf) for key in keys]

    best, before = start, None
    while best != before and (rounds := rounds - 1) >= 0:
        before = best
        for name, values in grid.items():
            ordered = sorted({*values, start[name]})
            if all_at_once:
                line = [best, *(best | {name: value} for value in ordered if value != best[name])]
                best = max(zip(scores(*line), line, strict=True), key=lambda pair: pair[0])[1]
                continue
            here = ordered.index(best[name])
            for side in (ordered[here + 1 :], ordered[:here][::-1]):
                for value in side:
                    held, moved = scores(best, best | {name: value})
                    if held >= moved:
                        break
                    best = best | {name: value}
                if best[name] != ordered[here]:
                    break
    return Found(best, scores(best)[0], len(judged))
