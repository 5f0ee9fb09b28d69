"""The search of `poi fit --tune`, by itself."""

from typing import Any

from factorloom._poi.data.splits import split_kind
from factorloom._poi.models.base import FitContext
from factorloom._poi.tuning import tuned
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom.evaluation._places.holdouts import read_visits
from factorloom.evaluation._places.models import PlaceModelSpec


@fork_safe
def tune(
    checkins: Any,
    model: str,
    *,
    split: str | None = None,
    random_state: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Find a place model's best settings on a hold-out of these check-ins.

    The result is ready for `Recommender(model, **result)`. The `settings` that are given are held,
    and are part of it. The other arguments are those of `compare`.
    """
    run = Run(random_state, threads)
    spec = PlaceModelSpec.named(model, settings)
    with showing(verbose):
        visits = read_visits(checkins)
        context = FitContext(split_kind(visits, split), run.random_state, run.threads)
        choice = tuned(spec.name, spec.settings, visits, context)
    return spec.settings | choice.settings
