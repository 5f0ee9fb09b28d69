"""The TenMF paper's studies: one setting varies while the others stay at their tuned values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from factorloom._poi.data.slots import Slots
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import progress, showing
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom._search import GridPoint
from factorloom.errors import InputError, TrainingError
from factorloom.evaluation._defaults import PAPER_MODEL, TRIALS
from factorloom.evaluation._experiment import model_figures
from factorloom.evaluation._options import ExperimentOptions, TestSet
from factorloom.evaluation._places.experiments import Fold, HourlyExperiment, PreparedCheckins
from factorloom.evaluation._places.holdouts import OuterHoldOut
from factorloom.evaluation._places.models import PlaceModelSpec, missing_graphs
from factorloom.evaluation._results import Study
from factorloom.evaluation._scores import Figures
from factorloom.evaluation._summaries import successful_points

_GRAPH_WEIGHTS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)

# For each topic, the settings that it varies and their usual values.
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

# The values to try for each setting.
StudyPlan = dict[str, list[Any]]


@fork_safe
def study(
    checkins: Any,
    topic: str,
    *,
    model: str = PAPER_MODEL,
    values: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | None = None,
    test: Any = None,
    test_options: Mapping[str, Any] | None = None,
    trials: int = TRIALS,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **filters: Any,
) -> Study:
    """Vary one kind of a place model's settings, with the others at their tuned values.

    `topic` is `slots`, `factors`, `regularization` or `solvers`. `values` are tried in place of the
    usual ones, and `settings` are held as given. The other arguments are those of `compare`.
    """
    spec = PlaceModelSpec.named(model, dict(settings or {}))
    plan = plan_study([topic], spec, list(values))
    options = ExperimentOptions(
        Run(random_state, threads),
        split=split,
        test=TestSet.from_arguments(test, test_options),
        trials=trials,
    )
    with showing(verbose):
        data = PreparedCheckins.read(checkins, filters, options)
        experiment = HourlyExperiment.of(data, options)
        figures = experiment.figures() | {"study": run_study(experiment, spec, plan)}
    return Study(figures, data.visits)


def plan_study(
    topics: Sequence[str], model: PlaceModelSpec, values: Sequence[Any] = ()
) -> StudyPlan:
    """List the values to try for each of the model's free settings, and check them all."""
    plan = {}
    for topic in topics:
        if topic not in STUDIES:
            raise InputError(f"the topic of a study is one of {', '.join(STUDIES)}, not {topic!r}")
        for setting, usual_values in STUDIES[topic].items():
            if setting in model.model_class.defaults and setting not in model.settings:
                checked = [_check_value(model, setting, value) for value in values or usual_values]
                plan[setting] = list(dict.fromkeys(checked))
    if not plan:
        raise InputError(f"{model.name} has no free setting for a study of {', '.join(topics)}")
    return plan


def _check_value(model: PlaceModelSpec, setting: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, int | float | str):
        raise InputError(Message("`values` takes single values, not {value!r}", value=value))
    model.model_class(**{setting: value})
    return value


def run_study(experiment: HourlyExperiment, model: PlaceModelSpec, plan: StudyPlan) -> Figures:
    """Measure a curve for each setting of the plan, on the experiment's latest hold-out."""
    experiment = replace(experiment, folds=experiment.folds[-1:])
    missing = missing_graphs(experiment.train)
    skipped = {setting: reason for setting, reason in missing.items() if setting in plan}
    plan = {setting: values for setting, values in plan.items() if setting not in skipped}
    if not plan:
        raise InputError(f"there is nothing to study: {', and '.join(skipped.values())}")

    tuned = replace(model, settings=_tuned_settings(experiment, model))
    curves: dict[str, list[Figures]] = {setting: [] for setting in plan}
    points = []
    with progress(f"Studying {model.name}", sum(map(len, plan.values()))) as advance:
        for setting, values in plan.items():
            for value in values:
                advance(0, f"{setting} {value}")
                points.append({"value": value} | _measure_point(experiment, tuned, setting, value))
                curves[setting].append(points[-1])
                advance()
    if not successful_points(points):
        raise TrainingError(f"{model.name} failed at every value: {points[0]['failed']}")

    _add_time_to_common_loss(curves.get("solver", []))
    return {
        "model": model.name,
        "settings": tuned.build({}).settings,
        "curves": curves,
        "skipped": skipped,
    }


def _tuned_settings(experiment: HourlyExperiment, model: PlaceModelSpec) -> GridPoint:
    """Fix every tunable setting, so that the model chooses none for itself during the study."""
    model_class = model.model_class
    fold = experiment.folds[-1]
    settings = {setting: model_class.defaults[setting] for setting in model_class.grid}
    settings |= fold.choose_settings(model).settings
    if getattr(model_class, "chosen", ()) and fold.trials > 1:
        self_chosen = experiment.test(model).details["settings"]
        settings = {setting: self_chosen[setting] for setting in settings}
    return settings | model.settings


def _measure_point(
    experiment: HourlyExperiment, model: PlaceModelSpec, setting: str, value: Any
) -> Figures:
    """Fit and score the model with one setting changed. Wider slots are tested at their width."""
    fold = experiment.folds[-1]
    held_out = fold.held_out
    if setting == "slots":
        held_out = OuterHoldOut.by_slot(held_out.train, held_out.test, Slots(value))
    untuned = replace(experiment, folds=[Fold(held_out, fold.context, trials=0)])

    settings = model.settings | {setting: value}
    if setting == "solver" and value != "gradient":
        settings.pop("decay", None)
    try:
        if setting == "solver":
            # One epoch loads the solver's code, so that its times do not include that.
            untuned.test(replace(model, settings=settings | {"epochs": 1}))
        result = untuned.test(replace(model, settings=settings))
    except TrainingError as error:
        return {"failed": str(error)}

    figures = model_figures(result, untuned)
    for about_tuning in ("by_cut", "settings", "tune_seconds"):
        del figures[about_tuning]
    return figures


def _add_time_to_common_loss(solvers: list[Figures]) -> None:
    """Add the sweeps and seconds that each solver took to reach the worst final loss of any."""
    points = [point for point in solvers if "decomposition" in point]
    if not points:
        return
    common_loss = max(point["decomposition"]["losses"][-1] for point in points)
    for point in points:
        history = point["decomposition"]
        sweeps = int(np.argmax(np.array(history["losses"]) <= common_loss))
        seconds = float(sum(history["seconds"][:sweeps]))
        point["to_common_loss"] = {"sweeps": sweeps, "seconds": seconds}
