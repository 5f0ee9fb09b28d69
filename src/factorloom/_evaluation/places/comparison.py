"""Place models side by side, on the same hold-outs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from factorloom._evaluation import PAPER_MODEL
from factorloom._evaluation.places.experiment import Experiment
from factorloom._evaluation.places.folds import FoldResult, lacking, model_figures
from factorloom._evaluation.places.studies import STUDIES, plan, run_study
from factorloom._evaluation.ranking import Bootstrap
from factorloom._metrics.ranking import MAIN
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.baselines import MODELS as BASELINES
from factorloom._poi.registry import model_class, model_names
from factorloom._runtime.messages import notice, progress
from factorloom.errors import InputError, TrainingError

_NEEDS = {
    "social": ("tenmf-social", "friends", "friends-per-slot"),
    "spatial": ("tenmf-spatial", "geo", "geo-per-slot", "geo-pfm", "geo-pfm-per-slot"),
}


def checked_names(names: Sequence[str]) -> list[str]:
    """The names in lower case, once each; a wrong one is refused."""
    return list({str(name).lower(): model_class(str(name).lower()) for name in names})


def compare_models(
    experiment: Experiment, names: Sequence[str] = (), against: str | None = None, *, with_studies: bool = False
) -> dict[str, Any]:
    """Tune, fit and score each named model on each hold-out; with no names, all those that suit the data.

    The result holds plain values, with the best model first. Gains are over `against`, or over the best baseline.
    """
    skipped = {} if names else _unsuited(experiment.held_outs[-1].train)
    names = [name for name in names or model_names() if name not in skipped]
    results = _evaluate_all(experiment, list(dict.fromkeys(names + [against] * (against is not None))), skipped)
    bootstrap = Bootstrap(experiment.held_outs, experiment.run.seed)
    models = {name: model_figures(each, bootstrap) for name, each in results.items()}
    models = dict(sorted(models.items(), key=lambda item: -item[1][MAIN]))
    best = next((name for name in models if name in BASELINES), None)
    if against := (against if against in models else best):
        scores = {name: [result.scores for result in each] for name, each in results.items()}
        for name in models.keys() - {against}:
            models[name]["gain"] = asdict(bootstrap.gain(scores[name], scores[against]))
    figures = experiment.figures() | {"best_baseline": best, "against": against, "models": models, "skipped": skipped}
    if with_studies:
        figures["study"] = run_study(experiment, PAPER_MODEL, {}, plan([*STUDIES], PAPER_MODEL, {}))
    return figures


def _evaluate_all(experiment: Experiment, names: Sequence[Any], skipped: dict[str, str]) -> dict[str, list[FoldResult]]:
    """Each model's result on each hold-out. One that fails joins `skipped`, and loses no other's result."""
    results = {}
    with progress("Comparing", len(names)) as advance:
        for position, name in enumerate(names, 1):
            advance(0, name)
            try:
                results[name] = [fold.evaluate(model_class(name)) for fold in experiment.folds]
            except (TrainingError, InputError) as error:
                skipped[name] = str(error)
                notice(f"{position}/{len(names)} {name} failed: {error}")
            else:
                seconds = sum(sum(result.seconds.values()) for result in results[name])
                notice(f"{position}/{len(names)} {name}: {seconds:.1f} s")
            advance()
    if not results:
        raise TrainingError("no model could be fitted: " + "; ".join(f"{name}: {why}" for name, why in skipped.items()))
    return results


def _unsuited(visits: Visits) -> dict[str, str]:
    return {name: why for graph, why in lacking(visits).items() for name in _NEEDS[graph]}
