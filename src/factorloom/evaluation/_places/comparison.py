"""Place models side by side, on the same hold-outs."""

from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any, TypeVar

from factorloom._metrics.ranking import MAIN
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.baselines import SEQUENTIAL
from factorloom._poi.registry import model_names
from factorloom._runtime.messages import notice, progress
from factorloom.errors import InputError, TrainingError
from factorloom.evaluation._defaults import PAPER_MODEL
from factorloom.evaluation._places.entrants import Entrant, entrants_of, with_solver
from factorloom.evaluation._places.experiment import Experiment
from factorloom.evaluation._places.folds import FoldResult, lacking, model_figures
from factorloom.evaluation._places.next_comparison import NextExperiment
from factorloom.evaluation._places.studies import STUDIES, plan, run_study
from factorloom.evaluation._ranking import Bootstrap

Outcome = TypeVar("Outcome")

_FOR_NEXT = ("ranker", *SEQUENTIAL, "popular")
_NEEDS = {
    "social": ("tenmf-social", "friends", "friends-per-slot"),
    "spatial": ("tenmf-spatial", "geo", "geo-per-slot", "geo-pfm", "geo-pfm-per-slot", "nearest"),
}


class Lineup:
    """The models to compare, checked before any data is read. With none, all those that suit the test and the data.

    Gains are over `against`, or over the best baseline.
    """

    def __init__(
        self, models: Any, against: str | None, solver: str | None, *, for_next: bool
    ) -> None:
        named = entrants_of(models)
        usual = (
            _FOR_NEXT if for_next else [name for name in model_names() if name not in SEQUENTIAL]
        )
        entrants = named or entrants_of(usual)
        if against and against not in entrants:
            entrants = entrants | {
                against.lower(): entrants.get(against.lower()) or Entrant.of(against)
            }
            against = against.lower()
        self.entrants, self.against, self.solver = with_solver(entrants, solver), against, solver
        self._named = bool(named)
        self.skipped: dict[str, str] = {}

    def run(
        self, train: Visits, evaluate: Callable[[Entrant], tuple[Outcome, float]]
    ) -> dict[str, Outcome]:
        """What `evaluate` gives for each model, besides its seconds. One that fails loses no other's result."""
        if not self._named:
            unsuited = {
                name: why for graph, why in lacking(train).items() for name in _NEEDS[graph]
            }
            self.skipped |= {name: why for name, why in unsuited.items() if name in self.entrants}
        labels, results = [label for label in self.entrants if label not in self.skipped], {}
        with progress("Comparing", len(labels)) as advance:
            for position, label in enumerate(labels, 1):
                advance(0, label)
                try:
                    results[label], seconds = evaluate(self.entrants[label])
                except (TrainingError, InputError) as error:
                    self.skipped[label] = str(error)
                    notice(f"{position}/{len(labels)} {label} failed: {error}")
                else:
                    notice(f"{position}/{len(labels)} {label}: {seconds:.1f} s")
                advance()
        if not results:
            reasons = "; ".join(f"{label}: {why}" for label, why in self.skipped.items())
            raise TrainingError(f"no model could be fitted: {reasons}")
        return results

    def rivals(self, ranked: Collection[str]) -> dict[str, Any]:
        """The best baseline among these labels, and the model that gains are measured over."""
        best = next((label for label in ranked if self.entrants[label].is_baseline), None)
        return {"best_baseline": best, "against": self.against if self.against in ranked else best}


def compare_models(
    experiment: Experiment, lineup: Lineup, *, with_studies: bool = False
) -> dict[str, Any]:
    """Tune, fit and score each model on each hold-out. The result holds plain values, with the best model first."""

    def evaluate(entrant: Entrant) -> tuple[list[FoldResult], float]:
        results = [fold.evaluate(entrant.kind, **entrant.given) for fold in experiment.folds]
        return results, sum(sum(result.seconds.values()) for result in results)

    results = lineup.run(experiment.held_outs[-1].train, evaluate)
    bootstrap = Bootstrap(experiment.held_outs, experiment.run.seed)
    models = {name: model_figures(each, bootstrap) for name, each in results.items()}
    models = dict(sorted(models.items(), key=lambda item: -item[1][MAIN]))
    rivals = lineup.rivals(models)
    if against := rivals["against"]:
        scores = {name: [result.scores for result in each] for name, each in results.items()}
        for name in models.keys() - {against}:
            models[name]["gain"] = asdict(bootstrap.gain(scores[name], scores[against]))
    figures = experiment.figures() | rivals | {"models": models, "skipped": lineup.skipped}
    if with_studies:
        given = {"solver": lineup.solver} if lineup.solver else {}
        figures["study"] = run_study(
            experiment, PAPER_MODEL, given, plan([*STUDIES], PAPER_MODEL, {})
        )
    return figures


def compare_next(experiment: NextExperiment, lineup: Lineup) -> dict[str, Any]:
    """The same on a replay."""
    results = lineup.run(
        experiment.train,
        lambda entrant: (result := experiment.evaluate(entrant), sum(result.seconds.values())),
    )
    rivals = lineup.rivals(models := experiment.models(results))
    for name in models.keys() - {rivals["against"]} if rivals["against"] else ():
        experiment.add_gain(models[name], results[name], results[rivals["against"]])
    return experiment.figures() | rivals | {"models": models, "skipped": lineup.skipped}
