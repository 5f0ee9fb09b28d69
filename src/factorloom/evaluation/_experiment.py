"""The one way to compare recommenders, of items or of places.

An `Experiment` tunes, fits and scores one model. `compare_models` puts each model of a `Lineup`
through it, and adds the averages, the intervals and the paired gains.
"""

import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from factorloom._runtime import wording
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.wording import Message
from factorloom._tables import text_of
from factorloom.errors import FactorloomWarning, InputError, TrainingError
from factorloom.evaluation._bootstrap import Bootstrap
from factorloom.evaluation._questions import Question
from factorloom.evaluation._scores import Figures, Scores


class ModelSpec(Protocol):
    """A model that is not fitted yet, with any settings that the user gave it."""

    @property
    def name(self) -> str: ...

    @property
    def is_baseline(self) -> bool: ...


Spec = TypeVar("Spec", bound=ModelSpec)
AnySpec = TypeVar("AnySpec", bound=ModelSpec, contravariant=True)


@dataclass(frozen=True)
class ModelResult:
    """What is kept of one model's test. It holds no fitted model, so it is small."""

    scores: Mapping[Question, Scores]
    seconds: Mapping[str, float]  # The time of each step, such as tune and fit.
    details: Figures  # Its settings, its warnings, and whatever else the experiment reports.


class Experiment(Protocol[AnySpec]):
    """A test that every model takes on the same data."""

    @property
    def bootstraps(self) -> Mapping[Question, Bootstrap | None]:
        """The bootstrap over each question's queries, or None if it has no query."""

    @property
    def has_baseline_per_question(self) -> bool:
        """Whether each question has its own best baseline. If not, the first decides for all."""

    def test(self, model: AnySpec) -> ModelResult:
        """Choose the model's settings, fit it and score it."""

    def figures(self) -> Figures:
        """Describe the data and the method."""


@dataclass(frozen=True)
class Lineup(Generic[Spec]):
    """The models to compare.

    Attributes:
        models: The models by their labels.
        against: The label of the model that gains are measured over, or None for the best baseline.
        unsuited: The labels of the models that the data cannot support, each with the reason.
    """

    models: Mapping[str, Spec]
    against: str | None = None
    unsuited: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, models: Any, against: str | None, to_spec: Callable[[Any], Spec]) -> "Lineup[Spec]":
        """Label the `models` argument of `compare`. The model `against` is added if missing."""
        labelled = _label_models(models, to_spec)
        if against and against not in labelled:
            against = against.lower()
            labelled[against] = labelled.get(against) or to_spec(against)
        return cls(labelled, against)


def list_models(models: Any) -> list[Any]:
    """The models in the `models` argument of `compare`: one model, a collection or a dict."""
    if isinstance(models, Mapping):
        return list(models.values())
    if isinstance(models, Iterable) and not isinstance(models, str):
        return list(models)
    return [models]


def _label_models(models: Any, to_spec: Callable[[Any], Spec]) -> dict[str, Spec]:
    if isinstance(models, Mapping):
        return {str(label): to_spec(model) for label, model in models.items()}
    labelled: dict[str, Spec] = {}
    for spec in map(to_spec, list_models(models)):
        if spec.name in labelled and labelled[spec.name] != spec:
            raise InputError(
                Message(
                    "two of `models` are called {name}; pass a dict, whose keys are their names",
                    name=spec.name,
                )
            )
        labelled[spec.name] = spec
    return labelled


def check_custom_model(model: Any) -> None:
    """Refuse an object of the user's own that a comparison could not fit and ask."""
    has_methods = all(callable(getattr(model, name, None)) for name in ("fit", "recommend"))
    if isinstance(model, type) or not has_methods:
        raise InputError(
            Message(
                "`models` takes names, recommenders and objects with fit and recommend, not {it!r}",
                it=model,
            )
        )


def read_custom_list(answer: Any, noun: str, k: int) -> list[str]:
    """The first k ids from a custom model's `recommend`, which gives a list or a table."""
    listed = answer[noun] if hasattr(answer, "columns") else answer
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise InputError(f"recommend must return {noun} ids, the best first, not {listed!r}")
    return [text_of(value) or "" for value in islice(listed, k)]


def compare_models(experiment: Experiment[Spec], lineup: Lineup[Spec]) -> Figures:
    """Test each model, and return the figures of the comparison, with the best model first."""
    results, skipped = _test_each(experiment, lineup)
    models = {label: model_figures(result, experiment) for label, result in results.items()}
    asked = {
        question: bootstrap for question, bootstrap in experiment.bootstraps.items() if bootstrap
    }
    first_question = next(iter(asked))
    baselines = [label for label in models if lineup.models[label].is_baseline]

    def best_baseline(question: Question) -> str | None:
        return next(iter(best_first(baselines, models, question)), None)

    def reference(question: Question) -> str | None:
        if lineup.against in models:
            return lineup.against
        return best_baseline(question if experiment.has_baseline_per_question else first_question)

    for question, bootstrap in asked.items():
        against = reference(question)
        if against is None:
            continue
        scores = {label: result.scores[question] for label, result in results.items()}
        for label in models.keys() - {against}:
            gain = gain_figures(question, bootstrap, scores, label, against)
            question.part_of(models[label])["gain"] = gain

    return experiment.figures() | {
        "baselines": baselines,
        "best_baseline": best_baseline(first_question),
        "against": reference(first_question),
        "models": {label: models[label] for label in best_first(models, models, first_question)},
        "skipped": skipped,
    }


def _test_each(
    experiment: Experiment[Spec], lineup: Lineup[Spec]
) -> tuple[dict[str, ModelResult], dict[str, str]]:
    """Return the results, and why each other model was skipped. One failure loses no result."""
    results = {}
    skipped = dict(lineup.unsuited)
    labels = [label for label in lineup.models if label not in skipped]
    with progress("Comparing", len(labels)) as advance:
        for position, label in enumerate(labels, 1):
            advance(0, label)
            began = time.perf_counter()
            try:
                results[label] = experiment.test(lineup.models[label])
            except (TrainingError, InputError) as error:
                skipped[label] = wording.message_of(error)
                notice(f"{position}/{len(labels)} {label} failed: " + skipped[label])
            else:
                notice(f"{position}/{len(labels)} {label}: {time.perf_counter() - began:.1f} s")
            advance()
    if not results:
        reasons = wording.join("; ", [f"{label}: " + reason for label, reason in skipped.items()])
        raise TrainingError("no model could be fitted: " + reasons)
    return results, {label: str(reason) for label, reason in skipped.items()}


def model_figures(result: ModelResult, experiment: Experiment[Any]) -> Figures:
    """One model's metrics, times and details."""
    seconds = {f"{step}_seconds": taken for step, taken in result.seconds.items()}
    return summarise(result.scores, experiment.bootstraps) | seconds | result.details


def summarise(
    scores: Mapping[Question, Scores], bootstraps: Mapping[Question, Bootstrap | None]
) -> Figures:
    """Each question's number of queries, and its metrics with their intervals."""
    figures: Figures = {}
    for question, bootstrap in bootstraps.items():
        part: Figures = {"queries": 0}
        if bootstrap is not None:
            part = {"queries": bootstrap.n_queries} | bootstrap.summary(scores[question])
        figures |= question.nest(part)
    return figures


def gain_figures(
    question: Question,
    bootstrap: Bootstrap,
    scores: Mapping[str, Scores],
    label: str,
    against: str,
) -> Figures:
    """The paired gain of one model over another, in the question's main metric."""
    metric = question.main_metric
    gain = bootstrap.gain(scores[label][metric], scores[against][metric])
    return asdict(gain) | {"against": against}


def best_first(
    labels: Collection[str], models: Mapping[str, Figures], question: Question
) -> Sequence[str]:
    """Sort the labels of some models by their main metric on a question."""
    return sorted(labels, key=lambda label: -question.part_of(models[label])[question.main_metric])


class Stopwatch:
    """Adds up the seconds that each step of a test takes."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[step] = self.seconds.get(step, 0.0) + time.perf_counter() - began

    def mean_seconds(self, n_cuts: int) -> dict[str, float]:
        return {step: seconds / n_cuts for step, seconds in self.seconds.items()}


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Hide notices and warnings. After the block, the yielded list holds Factorloom's warnings."""
    messages: list[str] = []
    recording = warnings.catch_warnings(record=True, action="always", category=FactorloomWarning)
    with showing(False), recording as caught:
        yield messages
    messages += [str(found.message) for found in caught if found.category is FactorloomWarning]
