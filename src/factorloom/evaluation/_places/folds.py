"""One model on one fold: tuned and fitted on the training part alone, then scored."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from factorloom._metrics.ranking import MAIN
from factorloom._poi.data.splits import HeldOut
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext, Model
from factorloom._poi.models.tenmf import TenMFModel
from factorloom._poi.tuning import Choice, Settings, choose, inner_hold_out
from factorloom._runtime.messages import showing
from factorloom.errors import FactorloomWarning
from factorloom.evaluation._defaults import TRIALS
from factorloom.evaluation._ranking import Bootstrap, Scores, score_model

_COMPONENTS_SHOWN = 8
_PLACES_NAMED = 2


@dataclass(frozen=True)
class FoldResult:
    """What is kept of a fit. It holds no model, so it is small."""

    scores: Scores
    settings: Settings
    choice: Choice
    seconds: dict[str, float]  # To tune, to fit and to list.
    warnings: list[str]
    decomposition: dict[str, Any] | None  # For TenMF: its losses and its hour profiles.


@dataclass(frozen=True)
class Fold:
    """A hold-out, on which every model gets the same inner hold-out and the same number of trials."""

    held_out: HeldOut
    run: FitContext
    trials: int = TRIALS
    _choices: dict[tuple[type[Model], str], Choice] = field(default_factory=dict, init=False)

    @cached_property
    def _inner(self) -> HeldOut | None:
        return inner_hold_out(self.held_out.train, self.run) if self.trials > 1 else None

    def choose(self, kind: type[Model], given: Settings) -> Choice:
        """The model's best settings here. The search is made once, for a comparison and a study alike."""
        if kind.tunes_itself:
            return Choice()
        if (key := (kind, repr(given))) not in self._choices:
            self._choices[key] = choose(kind, given, self._inner, self.run, self.trials)
        return self._choices[key]

    def evaluate(self, kind: type[Model], **given: Any) -> FoldResult:
        """Search the settings in the model's grid that are not given, fit, and score."""
        clock = [time.perf_counter()]
        choice = self.choose(kind, given)
        clock.append(time.perf_counter())
        with quietly() as said:
            model = kind(**given, **choice.settings).fit(self.held_out.train, self.run)
        clock.append(time.perf_counter())
        scores = score_model(self.held_out, model, self.run.threads)
        seconds = dict(
            zip(
                ("tune", "fit", "list"),
                np.diff([*clock, time.perf_counter()]).tolist(),
                strict=True,
            )
        )
        return FoldResult(scores, model.settings, choice, seconds, said, _decomposition(model))


@contextmanager
def quietly() -> Iterator[list[str]]:
    """Show no notice and none of our warnings. The list holds those warnings afterwards."""
    said: list[str] = []
    with (
        showing(False),
        warnings.catch_warnings(record=True, action="always", category=FactorloomWarning) as caught,
    ):
        yield said
    said += [str(each.message) for each in caught if each.category is FactorloomWarning]


def lacking(visits: Visits) -> dict[str, str]:
    """The graphs that these check-ins cannot give, and why."""
    graphs = {} if len(visits.friends) else {"social": "there are no friendships"}
    return graphs | (
        {"spatial": "no place has coordinates"} if np.isnan(visits.place_coordinates).all() else {}
    )


def model_figures(results: Sequence[FoldResult], bootstrap: Bootstrap) -> dict[str, Any]:
    """A model's metrics over all hold-outs, its mean times, and what it chose and learnt on the last."""
    last, figures = results[-1], bootstrap.summary([result.scores for result in results])
    figures |= {
        f"{task}_seconds": float(np.mean([each.seconds[task] for each in results]))
        for task in last.seconds
    }
    recalls = bootstrap.by_cut(np.concatenate([result.scores[MAIN] for result in results])).tolist()
    figures["by_cut"] = [
        {MAIN: recall} | each.choice.figures()
        for recall, each in zip(recalls, results, strict=True)
    ]
    figures["settings"] = last.settings
    figures["warnings"] = list(dict.fromkeys(said for each in results for said in each.warnings))
    return figures | ({"decomposition": last.decomposition} if last.decomposition else {})


def _decomposition(model: Model) -> dict[str, Any] | None:
    """The loss after each sweep; and the strongest components, each with its profile over the day and its places."""
    if not isinstance(model, TenMFModel):
        return None
    member = model.blend.members[0]
    # A component's sign can move between its factors. Make its largest users and places positive: up is more visits.
    user_signs, signs = (
        np.sign((factor**3).sum(axis=0)) for factor in (member.users, member.places)
    )
    profiles = member.profiles[-1] * user_signs * signs
    strength = np.prod(
        [np.linalg.norm(factor, axis=0) for factor in (member.users, member.places, profiles)],
        axis=0,
    )
    components = []
    for component in np.argsort(-strength)[: min(_COMPONENTS_SHOWN, np.count_nonzero(strength))]:
        places, profile = (
            np.argsort(-member.places[:, component] * signs[component]),
            profiles[:, component],
        )
        labels = [model.visits.place_label(place) for place in places[:_PLACES_NAMED]]
        components.append({"places": labels, "profile": (profile / np.abs(profile).max()).tolist()})
    return {
        "losses": list(member.cp.losses),
        "seconds": list(member.cp.seconds),
        "components": components,
    }
