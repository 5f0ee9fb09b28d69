"""Coordinate search: looking for the best settings on a grid, changing one setting at a time."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Grid = Mapping[str, Sequence[Any]]  # the values to try for each setting
GridPoint = dict[str, Any]  # one value for each setting
ScorePoints = Callable[[list[GridPoint]], Iterable[float]]


class SearchResult(NamedTuple):
    settings: GridPoint
    score: float  # It is -inf if every trial failed.
    trials: int


def coordinate_search(
    start: GridPoint,
    grid: Grid,
    score_points: ScorePoints,
    trials: float = math.inf,
    rounds: float = math.inf,
    all_at_once: bool = False,
) -> SearchResult:
    """Improve one setting after another, until nothing helps or the trials or rounds run out.

    `score_points` scores a list of points, perhaps in parallel, and higher is better. It never gets
    a point twice. By default the search steps to neighbouring values while the score rises. With
    `all_at_once`, it scores all of a setting's values together and takes the best.
    """
    scorer = _CachedScorer(grid, score_points, trials)
    improve = _try_all_values if all_at_once else _climb
    best = start
    rounds_done = 0
    while rounds_done < rounds:
        previous = best
        for name, values in grid.items():
            best = improve(scorer, best, name, sorted({*values, start[name]}))
        rounds_done += 1
        if best == previous:
            break
    [score] = scorer.scores([best])
    return SearchResult(best, score, scorer.trials_done)


class _CachedScorer:
    """Scores each point once. When the trials have run out, new points score -inf."""

    def __init__(self, grid: Grid, score_points: ScorePoints, max_trials: float) -> None:
        self._names = list(grid)
        self._score_points = score_points
        self._max_trials = max_trials
        self._known: dict[tuple[Any, ...], float] = {}

    @property
    def trials_done(self) -> int:
        return len(self._known)

    def scores(self, points: list[GridPoint]) -> list[float]:
        new = [point for point in points if self._key(point) not in self._known]
        affordable = min(len(new), self._max_trials - self.trials_done)
        new = new[: int(affordable)]
        if new:
            for point, score in zip(new, self._score_points(new), strict=True):
                self._known[self._key(point)] = score
        return [self._known.get(self._key(point), -math.inf) for point in points]

    def _key(self, point: GridPoint) -> tuple[Any, ...]:
        return tuple(point[name] for name in self._names)


def _try_all_values(
    scorer: _CachedScorer, point: GridPoint, name: str, values: list[Any]
) -> GridPoint:
    """Return the best point that differs only in one setting. A tie keeps the current value."""
    candidates = [point] + [point | {name: value} for value in values if value != point[name]]
    scores = scorer.scores(candidates)
    return candidates[scores.index(max(scores))]


def _climb(scorer: _CachedScorer, point: GridPoint, name: str, values: list[Any]) -> GridPoint:
    """Raise one setting while the score rises. If the first step does not help, lower it."""
    position = values.index(point[name])
    upwards = values[position + 1 :]
    downwards = values[:position][::-1]
    best = point
    for direction in (upwards, downwards):
        for value in direction:
            candidate = best | {name: value}
            best_score, candidate_score = scorer.scores([best, candidate])
            if best_score >= candidate_score:
                break
            best = candidate
        if best is not point:
            break
    return best
