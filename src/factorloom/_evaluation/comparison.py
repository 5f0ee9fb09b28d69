"""Place models side by side, on the same hold-outs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from factorloom._evaluation import TRIALS
from factorloom._evaluation.place_scores import MAIN, Averager
from factorloom._evaluation.place_trials import Bench, Outcome
from factorloom._poi.baselines import MODELS as BASELINES
from factorloom._poi.checkins import Visits
from factorloom._poi.model import Run
from factorloom._poi.registry import model_class, model_names
from factorloom._poi.splits import HeldOut
from factorloom._runtime.messages import notice, progress
from factorloom.errors import InputError, TrainingError

_NEED_FRIENDS = ("tenmf-social", "friends", "friends-per-slot")
_NEED_COORDINATES = ("tenmf-spatial", "geo", "geo-per-slot", "geo-pfm", "geo-pfm-per-slot")


@dataclass(frozen=True, eq=False)
class Comparison:
    held_outs: Sequence[HeldOut]
    run: Run
    trials: int
    outcomes: dict[str, list[Outcome]]  # For each model, one for each hold-out.
    skipped: dict[str, str]  # Models that were not run, and why.

    def figures(self) -> dict[str, Any]:
        """Everything measured, as plain values, with the best model first."""
        averager = Averager(self.held_outs, self.run.seed)
        models = {name: model_figures(outcomes, averager) for name, outcomes in self.outcomes.items()}
        models = dict(sorted(models.items(), key=lambda item: -item[1][MAIN]))
        scores = {name: [outcome.scores for outcome in self.outcomes[name]] for name in models}
        if best := next((name for name in models if name in BASELINES), None):
            for name in models.keys() - {best}:
                models[name]["gain"] = asdict(averager.gain(scores[name], scores[best]))
        about = protocol(self.held_outs, self.run, self.trials)
        return about | {"best_baseline": best, "models": models, "skipped": self.skipped}


def checked_names(names: Sequence[str]) -> list[str]:
    """The names in lower case, once each; a wrong one is refused."""
    return list({name.lower(): model_class(name.lower()) for name in names})


def compare(held_outs: Sequence[HeldOut], names: Sequence[str], run: Run, trials: int = TRIALS) -> Comparison:
    """Tune, fit and score each named model on each hold-out. With no names, all those that suit the data."""
    skipped = {} if names else _unsuited(held_outs[-1].train)
    kinds = {name: model_class(name) for name in names or model_names() if name not in skipped}
    benches, outcomes = [Bench(held_out, run, trials) for held_out in held_outs], {}
    with progress("Comparing", len(kinds)) as advance:
        for position, (name, kind) in enumerate(kinds.items(), 1):
            advance(0, name)
            try:
                outcomes[name] = [bench.try_model(kind) for bench in benches]
                seconds = sum(sum(outcome.seconds.values()) for outcome in outcomes[name])
                notice(f"{position}/{len(kinds)} {name}: {seconds:.1f} s")
            except (TrainingError, InputError) as error:  # One model's failure must not lose the others' results.
                skipped[name] = str(error)
            advance()
    if not outcomes:
        raise TrainingError("no model could be fitted: " + "; ".join(f"{name}: {why}" for name, why in skipped.items()))
    return Comparison(held_outs, run, trials, outcomes, skipped)


def _unsuited(visits: Visits) -> dict[str, str]:
    skipped = {} if len(visits.friends) else dict.fromkeys(_NEED_FRIENDS, "there are no friendships")
    if np.isnan(visits.place_coordinates).all():
        skipped |= dict.fromkeys(_NEED_COORDINATES, "no place has coordinates")
    return skipped


def protocol(held_outs: Sequence[HeldOut], run: Run, trials: int) -> dict[str, Any]:
    """How the models were tested."""
    cuts = [
        {
            "trained_until": None
            if run.split != "future" or each.train.time is None
            else _moment(each.train.time.max()),
            "training_checkins": len(each.train),
            "test_users": len(np.unique(each.queries.user)),
            "queries": len(each),
        }
        for each in held_outs
    ]
    return {"split": run.split, "seed": run.seed, "trials": trials, "cuts": cuts}


def _moment(seconds: int) -> str:
    return str(np.datetime64(int(seconds), "s"))


def model_figures(outcomes: Sequence[Outcome], averager: Averager) -> dict[str, Any]:
    """A model's measures over all hold-outs, its mean times, and what it chose and learnt on the last."""
    last, figures = outcomes[-1], averager.summary([outcome.scores for outcome in outcomes])
    figures |= {f"{task}_seconds": float(np.mean([each.seconds[task] for each in outcomes])) for task in last.seconds}
    recalls = averager.by_cut(np.concatenate([outcome.scores[MAIN] for outcome in outcomes])).tolist()
    figures["by_cut"] = [
        {
            MAIN: recall,
            "chosen": each.choice.settings,
            "trials": each.choice.trials,
            f"inner_{MAIN}": each.choice.recall,
        }
        for recall, each in zip(recalls, outcomes, strict=True)
    ]
    figures |= {
        "settings": last.settings,
        "warnings": list(dict.fromkeys(said for each in outcomes for said in each.warnings)),
    }
    return figures | ({"decomposition": last.decomposition} if last.decomposition else {})
