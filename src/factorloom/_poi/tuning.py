"""Tuning a place model: a search of its grid, scored by Recall@10 on an inner hold-out."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

from factorloom._poi.data.splits import MIN_TUNING_QUERIES, HeldOut
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.registry import model_class
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.wording import Message
from factorloom._search import Grid, GridPoint, coordinate_search
from factorloom.errors import FactorloomWarning, InputError, TrainingError

TUNING_TRIALS = 40
_MAX_QUERIES = 10_000


@dataclass(frozen=True)
class Choice:
    """The outcome of a search. It is empty if no search was made."""

    settings: GridPoint = field(default_factory=dict)  # Only those that were searched.
    trials: int = 0
    recall: float | None = None

    def figures(self) -> dict[str, Any]:
        return {"chosen": self.settings, "trials": self.trials, "inner_recall@10": self.recall}


def tuned(name: str, given: GridPoint, visits: Visits, run: FitContext) -> Choice:
    """Run the search that the `tune` option asks for, and tell the user its outcome."""
    model_type = model_class(name)
    if not _grid_left(model_type, given):
        notice(Message("{name} has no setting left for `tune` to search.", name=name))
        return Choice()
    choice = choose(model_type, given, inner_hold_out(visits, run), run, TUNING_TRIALS)
    if choice.settings:
        chosen = ", ".join(f"{setting} {value}" for setting, value in choice.settings.items())
        notice(
            f"Chose {chosen} in {choice.trials} fits "
            f"(Recall@10 {choice.recall:.4f} on an inner {run.split} hold-out)."
        )
    return choice


def inner_hold_out(train: Visits, run: FitContext) -> HeldOut | None:
    """Cut a hold-out from the training data. Return None if it is too small to judge by."""
    held_out = HeldOut.cut(train, run.split, run.seed).sample(_MAX_QUERIES, run.seed)
    if len(held_out) >= MIN_TUNING_QUERIES:
        return held_out
    notice(
        "Keeping the default settings: "
        f"an inner hold-out has only {len(held_out)} queries to judge others by."
    )
    return None


def choose(
    model_type: type[Model], given: GridPoint, inner: HeldOut | None, run: FitContext, trials: int
) -> Choice:
    """Search the settings in the model's grid that were not given, in at most `trials` fits."""
    grid = _grid_left(model_type, given)
    if inner is None or not grid or trials < 2:
        return Choice()
    start = {name: model_type.defaults[name] for name in grid}
    with progress("Choosing settings", trials) as advance:

        def score(point: GridPoint) -> float:
            recall = _trial_recall(model_type, given | point, inner, run)
            advance()
            return recall

        best, recall, n_fits = coordinate_search(
            start, grid, lambda points: map(score, points), trials
        )
    if not math.isfinite(recall):
        return Choice(trials=n_fits)
    return Choice(best, n_fits, recall)


def _grid_left(model_type: type[Model], given: GridPoint) -> Grid:
    return {name: values for name, values in model_type.grid.items() if name not in given}


def _trial_recall(
    model_type: type[Model], settings: GridPoint, inner: HeldOut, run: FitContext
) -> float:
    """Fit quietly and return the recall, or -inf if the fit collapses or needs too much memory."""
    try:
        with showing(False), warnings.catch_warnings(action="ignore", category=FactorloomWarning):
            model = model_type(**settings).fit(inner.train, run)
            return inner.recall(model, threads=run.threads)
    except (TrainingError, InputError):
        return -math.inf
