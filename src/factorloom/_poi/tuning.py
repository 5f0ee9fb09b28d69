"""Choosing a place model's settings on an inner hold-out, in a given number of fits."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

from factorloom._poi.data.splits import HeldOut
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.registry import model_class
from factorloom._runtime.messages import notice, progress, showing
from factorloom._runtime.wording import Message
from factorloom._search import GridPoint, coordinate_search
from factorloom.errors import FactorloomWarning, InputError, TrainingError

TUNING_TRIALS = 40
_FEWEST_QUERIES = 200  # With fewer, a choice would follow noise.
_MOST_QUERIES = 10_000


@dataclass(frozen=True)
class Choice:
    settings: GridPoint = field(default_factory=dict)  # Only those that were searched.
    trials: int = 0
    recall: float | None = None  # Recall@10 on the inner hold-out.

    def figures(self) -> dict[str, Any]:
        return {"chosen": self.settings, "trials": self.trials, "inner_recall@10": self.recall}


def tuned(name: str, given: GridPoint, visits: Visits, run: FitContext) -> Choice:
    """The longer search that `tune` asks for."""
    kind = model_class(name)
    if not kind.grid.keys() - given.keys():
        notice(Message("{name} has no setting left for `tune` to search.", name=name))
        return Choice()
    choice = choose(kind, given, inner_hold_out(visits, run), run, TUNING_TRIALS)
    if choice.settings:
        chosen = ", ".join(f"{setting} {value}" for setting, value in choice.settings.items())
        notice(
            f"Chose {chosen} in {choice.trials} fits (Recall@10 {choice.recall:.4f} on an inner {run.split} hold-out)."
        )
    return choice


def inner_hold_out(train: Visits, run: FitContext) -> HeldOut | None:
    """A hold-out of the run's kind, cut from the training data; None if it is too small to judge by."""
    held_out = HeldOut.cut(train, run.split, run.seed).sample(_MOST_QUERIES, run.seed)
    if len(held_out) >= _FEWEST_QUERIES:
        return held_out
    notice(
        f"Keeping the default settings: an inner hold-out has only {len(held_out)} queries to judge others by."
    )
    return None


def choose(
    kind: type[Model], given: GridPoint, inner: HeldOut | None, run: FitContext, trials: int
) -> Choice:
    """The best values found for the settings in the model's grid that were not given."""
    grid = {name: values for name, values in kind.grid.items() if name not in given}
    if inner is None or not grid or trials < 2:
        return Choice()
    with progress("Choosing settings", trials) as advance:

        def judge(settings: GridPoint) -> float:
            try:
                with (
                    showing(False),
                    warnings.catch_warnings(action="ignore", category=FactorloomWarning),
                ):
                    return inner.recall(
                        kind(**given, **settings).fit(inner.train, run), threads=run.threads
                    )
            except (TrainingError, InputError):  # It collapsed, or would not fit in memory.
                return -math.inf
            finally:
                advance()

        start = {name: kind.defaults[name] for name in grid}
        best, recall, fits = coordinate_search(start, grid, lambda batch: map(judge, batch), trials)
    return Choice(best, fits, recall) if math.isfinite(recall) else Choice(trials=fits)
