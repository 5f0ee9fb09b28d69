"""The TenMF paper's studies: one setting moves while the others stay at their tuned values."""

from collections.abc import Sequence
from typing import Any

from factorloom._evaluation import TRIALS
from factorloom._evaluation.comparison import model_figures, protocol
from factorloom._evaluation.place_scores import Averager
from factorloom._evaluation.place_search import Settings
from factorloom._evaluation.place_splits import hold_outs
from factorloom._evaluation.place_trials import Bench
from factorloom._poi.checkins import Visits
from factorloom._poi.model import Model, Run
from factorloom._poi.registry import model_class
from factorloom._poi.slots import Slots
from factorloom._poi.splits import HeldOut, split
from factorloom._runtime.messages import progress
from factorloom.errors import InputError, TrainingError

_GRAPH_WEIGHTS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

# For each study, the settings that it moves and their usual values.
STUDIES: dict[str, dict[str, tuple[Any, ...]]] = {
    "slots": {"slots": (24, 12, 8, 6, 4, 2, 1)},
    "factors": {"n_factors": (5, 10, 20, 35, 50, 70, 100, 150)},
    "regularization": {
        "l2": (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0),
        "social": _GRAPH_WEIGHTS,
        "spatial": _GRAPH_WEIGHTS,
        "temporal": (0.0, 1.0, 6.0, 20.0, 60.0, 200.0, 1000.0),
    },
    "solvers": {"solver": ("als", "admm", "gradient")},
}


def plan(topic: str, name: str, given: Settings, values: Sequence[Any] = ()) -> list[tuple[str, Any]]:
    """Each setting and value to try, checked before any work is done."""
    kind = model_class(name)
    moved = {setting: usual for setting, usual in STUDIES[topic].items() if setting in kind.defaults}
    if not (points := [(key, value) for key, usual in moved.items() if key not in given for value in values or usual]):
        raise InputError(f"{name} has no free setting for a study of {topic}")
    for setting, value in points:
        kind(**given | {setting: value})
    return points


def study(
    visits: Visits, name: str, given: Settings, points: list[tuple[str, Any]], run: Run, trials: int = TRIALS
) -> dict[str, Any]:
    """A curve for each setting in the plan. Each count of slots is also tested on slots of that width."""
    kind, (hourly,) = model_class(name), hold_outs(visits, run.split, seed=run.seed)
    fixed = Bench(hourly, run, trials).choose(kind, given).settings | given
    fixed = {setting: kind.defaults[setting] for setting in kind.grid} | fixed
    curves: dict[str, list[dict[str, Any]]] = {setting: [] for setting, _ in points}
    with progress("Studying", len(points)) as advance:
        for setting, value in points:
            held_out = HeldOut.of(*split(visits, run.split, run.seed), Slots(value)) if setting == "slots" else hourly
            figures = _point(
                kind, fixed | {setting: value}, Bench(held_out, run, trials=0), warm_up=setting == "solver"
            )
            curves[setting].append({"value": value} | figures)
            advance(status=f"{setting} {value}")
    if not any("failed" not in point for curve in curves.values() for point in curve):
        raise TrainingError(f"{name} failed at every value: {curves[points[0][0]][0]['failed']}")
    return {"model": name, **protocol([hourly], run, trials), "settings": kind(**fixed).settings, "curves": curves}


def _point(kind: type[Model], settings: Settings, bench: Bench, *, warm_up: bool) -> dict[str, Any]:
    try:
        if warm_up:  # So that no solver's times include loading its code.
            bench.try_model(kind, **settings | {"epochs": 1})
        outcome = bench.try_model(kind, **settings)
    except TrainingError as error:
        return {"failed": str(error)}
    figures = model_figures([outcome], Averager([bench.held_out], bench.run.seed))
    return {name: value for name, value in figures.items() if name not in ("by_cut", "settings", "tune_seconds")}
