"""The TenMF paper's studies: one setting moves while the others stay at their tuned values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from factorloom._poi.data.slots import Slots
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.registry import model_class
from factorloom._poi.tuning import Settings
from factorloom._runtime.messages import progress
from factorloom.errors import InputError, TrainingError
from factorloom.evaluation._places.experiment import Experiment
from factorloom.evaluation._places.folds import Fold, lacking, model_figures
from factorloom.evaluation._places.holdouts import OuterHoldOut
from factorloom.evaluation._ranking import Bootstrap

_GRAPH_WEIGHTS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)

# For each study, the settings that it moves and their usual values.
STUDIES: dict[str, dict[str, tuple[Any, ...]]] = {
    "slots": {"slots": (24, 12, 8, 6, 4, 2, 1)},
    "factors": {"n_factors": (5, 10, 20, 35, 50, 70, 100, 150)},
    "regularization": {
        "l2": (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0),
        "social": _GRAPH_WEIGHTS,
        "spatial": _GRAPH_WEIGHTS,
        "temporal": (0.0, 0.03, 0.3, 3.0, 30.0, 300.0),
    },
    "solvers": {"solver": ("als", "admm", "gradient")},
}

Plan = dict[str, list[Any]]  # The values to try for each setting.


def plan(topics: Sequence[str], name: str, given: Settings, values: Sequence[Any] = ()) -> Plan:
    """The settings that the model has and that were not given, with their values checked before any work is done."""
    if unknown := [topic for topic in topics if topic not in STUDIES]:
        raise InputError(f"the topic of a study is one of {', '.join(STUDIES)}, not {unknown[0]!r}")
    kind, moves = model_class(name), {}
    for setting, usual in (item for topic in topics for item in STUDIES[topic].items()):
        if setting in kind.defaults and setting not in given:
            moves[setting] = list(
                dict.fromkeys([_checked(kind, setting, value) for value in values or usual])
            )
    if not moves:
        raise InputError(f"{name} has no free setting for a study of {', '.join(topics)}")
    return moves


def _checked(kind: type[Model], setting: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float | str):
        raise InputError(f"`values` takes single values, not {value!r}")
    kind(**{setting: value})
    return value


def run_study(experiment: Experiment, name: str, given: Settings, moves: Plan) -> dict[str, Any]:
    """A curve for each setting in the plan, on the latest hold-out. Wider slots are tested at their width."""
    kind, held_out, run = model_class(name), experiment.held_outs[-1], experiment.run
    skipped = {setting: why for setting, why in lacking(held_out.train).items() if setting in moves}
    if not (
        moves := {setting: values for setting, values in moves.items() if setting not in skipped}
    ):
        raise InputError(f"there is nothing to study: {', and '.join(skipped.values())}")
    fixed = {
        setting: kind.defaults[setting] for setting in kind.grid
    }  # So that the model chooses none itself.
    fixed |= experiment.folds[-1].choose(kind, given).settings
    if getattr(kind, "chosen", ()) and experiment.trials > 1:
        own = experiment.folds[-1].evaluate(kind, **given).settings
        fixed = {setting: own[setting] for setting in fixed}
    fixed |= given
    curves: dict[str, list[dict[str, Any]]] = {setting: [] for setting in moves}
    with progress(f"Studying {name}", sum(map(len, moves.values()))) as advance:
        for setting, values in moves.items():
            for value in values:
                advance(0, f"{setting} {value}")
                curves[setting].append(
                    {"value": value} | _point(kind, fixed, setting, value, held_out, run)
                )
                advance()
    points = [point for curve in curves.values() for point in curve]
    if all("failed" in point for point in points):
        raise TrainingError(f"{name} failed at every value: {points[0]['failed']}")
    _race([point for point in curves.get("solver", []) if "failed" not in point])
    return {"model": name, "settings": kind(**fixed).settings, "curves": curves, "skipped": skipped}


def _point(
    kind: type[Model],
    fixed: Settings,
    setting: str,
    value: Any,
    held_out: OuterHoldOut,
    run: FitContext,
) -> dict[str, Any]:
    settings = fixed | {setting: value}
    if setting == "slots":
        held_out = OuterHoldOut.by_slot(held_out.train, held_out.test, Slots(value))
    if setting == "solver" and value != "gradient":
        settings.pop("decay", None)
    fold = Fold(held_out, run, trials=0)
    try:
        if setting == "solver":  # So that no solver's times include loading its code.
            fold.evaluate(kind, **settings | {"epochs": 1})
        result = fold.evaluate(kind, **settings)
    except TrainingError as error:
        return {"failed": str(error)}
    figures = model_figures([result], Bootstrap([held_out], run.seed))
    return {
        name: value
        for name, value in figures.items()
        if name not in ("by_cut", "settings", "tune_seconds")
    }


def _race(solvers: list[dict[str, Any]]) -> None:
    """Add the sweeps and seconds that each solver took to reach the highest loss that any of them ended with."""
    histories = [(point, point["decomposition"]) for point in solvers if "decomposition" in point]
    for point, history in histories:
        mark = max(other["losses"][-1] for _, other in histories)
        sweeps = int(np.argmax(np.array(history["losses"]) <= mark))
        point["to_common_loss"] = {
            "sweeps": sweeps,
            "seconds": float(sum(history["seconds"][:sweeps])),
        }
