"""What a fit to some check-ins will need, without fitting."""

from typing import Any

from factorloom._poi.data.preparation import counts
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.ranker.first_stage import EASE
from factorloom._poi.models.ranker.next_visit.replay import MOST_MOMENTS
from factorloom._poi.models.ranker.signals import usable_signals
from factorloom._poi.models.ranker.training import inner_hold_outs
from factorloom._poi.models.tenmf import TenMFModel
from factorloom.tensor._fit import bytes_to_fit

# Fitted to the peak resident memory of whole processes.
_PROGRAM_BYTES = 300e6
_CHECKIN_BYTES = 250
_PAIRS_A_QUERY = 125  # The candidates that are kept to learn from.
_KEPT_BYTES, _PASSING_BYTES = (
    2.5,
    2.5,
)  # For each signal of a pair: of all the hold-outs, and of the one being joined.
_MOMENT_BYTES = 5000


def preview(visits: Visits) -> dict[str, Any]:
    """The density, the peak memory of a process that fits the ranker, and the size of TenMF's own working arrays."""
    usual = TenMFModel.defaults
    tenmf = bytes_to_fit(
        (visits.n_users, visits.n_places, *usual["slots"]), usual["n_factors"], usual["solver"]
    )
    sizes = {"ranker": _ranker_peak(visits, tenmf), "tenmf": tenmf}
    return {
        "has_dates": visits.time is not None,
        "density": counts(visits)["density"],
        "models": [
            {"model": name, "n_factors": usual["n_factors"], "megabytes": size / 1e6}
            for name, size in sizes.items()
        ],
    }


def _ranker_peak(visits: Visits, tenmf: int) -> float:
    """The examples of both heads are held throughout, beside a first stage or a hold-out's pairs being joined."""
    queries = [
        len(held_out) for held_out in inner_hold_outs(visits, FitContext(split_kind(visits, None)))
    ]
    signals = min(_PAIRS_A_QUERY, visits.n_places) * len(usable_signals(visits))
    side = min(visits.n_users, visits.n_places)
    first = tenmf + 4 * side**2 * (side <= EASE["dense_limit"])
    second = signals * _PASSING_BYTES * max(queries, default=0)
    moments = 0 if visits.time is None else min(len(visits) / 2, MOST_MOMENTS)
    examples = signals * _KEPT_BYTES * sum(queries) + _MOMENT_BYTES * moments
    return _PROGRAM_BYTES + _CHECKIN_BYTES * len(visits) + examples + max(first, second)
