"""Place models side by side, on the same hold-outs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from factorloom._evaluation import PAPER_MODEL, studies
from factorloom._evaluation.place_protocol import Protocol
from factorloom._evaluation.place_scores import MAIN, Averager
from factorloom._evaluation.place_trials import Outcome, lacking, model_figures
from factorloom._poi.data.checkins import Visits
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
    return list({name.lower(): model_class(name.lower()) for name in names})


def compare(
    protocol: Protocol, names: Sequence[str] = (), against: str | None = None, *, with_studies: bool = False
) -> dict[str, Any]:
    """Tune, fit and score each named model on each hold-out; with no names, all those that suit the data.

    The result holds plain values, with the best model first. Gains are over `against`, or over the best baseline.
    """
    skipped = {} if names else _unsuited(protocol.held_outs[-1].train)
    names = [name for name in names or model_names() if name not in skipped]
    outcomes = _try_all(protocol, list(dict.fromkeys(names + [against] * (against is not None))), skipped)
    averager = Averager(protocol.held_outs, protocol.run.seed)
    models = {name: model_figures(each, averager) for name, each in outcomes.items()}
    models = dict(sorted(models.items(), key=lambda item: -item[1][MAIN]))
    best = next((name for name in models if name in BASELINES), None)
    if against := (against if against in models else best):
        scores = {name: [outcome.scores for outcome in each] for name, each in outcomes.items()}
        for name in models.keys() - {against}:
            models[name]["gain"] = asdict(averager.gain(scores[name], scores[against]))
    figures = protocol.figures() | {"best_baseline": best, "against": against, "models": models, "skipped": skipped}
    if with_studies:
        figures["study"] = studies.study(protocol, PAPER_MODEL, {}, studies.plan([*studies.STUDIES], PAPER_MODEL, {}))
    return figures


def _try_all(protocol: Protocol, names: Sequence[Any], skipped: dict[str, str]) -> dict[str, list[Outcome]]:
    """Each model's outcome on each hold-out. One that fails joins `skipped`, and loses no other's result."""
    outcomes = {}
    with progress("Comparing", len(names)) as advance:
        for position, name in enumerate(names, 1):
            advance(0, name)
            try:
                outcomes[name] = [bench.try_model(model_class(name)) for bench in protocol.benches]
            except (TrainingError, InputError) as error:
                skipped[name] = str(error)
                notice(f"{position}/{len(names)} {name} failed: {error}")
            else:
                seconds = sum(sum(outcome.seconds.values()) for outcome in outcomes[name])
                notice(f"{position}/{len(names)} {name}: {seconds:.1f} s")
            advance()
    if not outcomes:
        raise TrainingError("no model could be fitted: " + "; ".join(f"{name}: {why}" for name, why in skipped.items()))
    return outcomes


def _unsuited(visits: Visits) -> dict[str, str]:
    return {name: why for graph, why in lacking(visits).items() for name in _NEEDS[graph]}
