"""`compare` for place models."""

from collections.abc import Mapping
from typing import Any

from factorloom.evaluation._defaults import PAPER_MODEL
from factorloom.evaluation._experiment import Lineup, compare_models, list_models
from factorloom.evaluation._options import ExperimentOptions
from factorloom.evaluation._places.experiments import (
    HourlyExperiment,
    NextPlaceExperiment,
    PreparedCheckins,
)
from factorloom.evaluation._places.models import (
    PlaceModelSpec,
    default_models,
    with_solver,
    without_unsuited,
)
from factorloom.evaluation._places.studies import STUDIES, plan_study, run_study
from factorloom.evaluation._results import Comparison


def compare_places(
    checkins: Any,
    models: Any,
    options: ExperimentOptions,
    *,
    against: str | None,
    solver: str | None,
    studies: bool,
    filters: Mapping[str, Any],
) -> Comparison:
    """Compare the given models, or else all that suit the split and the data."""
    # The models are checked before the check-ins are read, which may take long.
    uses_defaults = not list_models(models)
    if uses_defaults:
        models = default_models(options.split)
    lineup = Lineup.of(models, against, PlaceModelSpec.of)
    if solver is not None:
        lineup = with_solver(lineup, solver)

    data = PreparedCheckins.read(checkins, filters, options)
    experiment: HourlyExperiment | NextPlaceExperiment
    if options.split == "next":
        experiment = NextPlaceExperiment.of(data, options)
    else:
        experiment = HourlyExperiment.of(data, options)
    if uses_defaults:
        lineup = without_unsuited(lineup, experiment.train)
    figures = compare_models(experiment, lineup)

    if studies and isinstance(experiment, HourlyExperiment):
        plan = plan_study(list(STUDIES), PlaceModelSpec.of(PAPER_MODEL))
        model = PlaceModelSpec.named(PAPER_MODEL, {"solver": solver})
        figures["study"] = run_study(experiment, model, plan)
    return Comparison(figures, data.visits)
