"""Estimate the memory that a place model will need, without fitting it."""

from typing import Any

from factorloom._poi.data.preparation import counts
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.ranker.first_stage import EASE
from factorloom._poi.models.ranker.next_visit.replay import MAX_MOMENTS
from factorloom._poi.models.ranker.signals import usable_signals
from factorloom._poi.models.ranker.training import inner_hold_outs
from factorloom._poi.models.tenmf import TenMFModel
from factorloom.tensor._fit import bytes_to_fit

# These figures were fitted to the peak resident memory of whole processes.
_PROGRAM_BYTES = 300e6
_BYTES_PER_CHECKIN = 250
_CANDIDATES_PER_QUERY = 125
_BYTES_PER_SIGNAL_VALUE = 2.5
_BYTES_PER_NEXT_VISIT_EXAMPLE = 5000


def preview(visits: Visits) -> dict[str, Any]:
    """Return the density, the peak memory of a ranker's fit, and the size of TenMF's arrays."""
    defaults = TenMFModel.defaults
    shape = (visits.n_users, visits.n_places, *defaults["slots"])
    tenmf_bytes = bytes_to_fit(shape, defaults["n_factors"], defaults["solver"])
    sizes = {"ranker": _ranker_peak_bytes(visits, tenmf_bytes), "tenmf": tenmf_bytes}
    return {
        "has_dates": visits.time is not None,
        "density": counts(visits)["density"],
        "models": [
            {"model": name, "n_factors": defaults["n_factors"], "megabytes": size / 1e6}
            for name, size in sizes.items()
        ],
    }


def _ranker_peak_bytes(visits: Visits, tenmf_bytes: int) -> float:
    """Return the peak memory of a process that fits the ranker.

    The training examples are held throughout. Beside them there is either a first stage that is
    being fitted, or a copy of one hold-out's examples.
    """
    hold_outs = inner_hold_outs(visits, FitContext(split_kind(visits, None)))
    n_queries = [len(held_out) for held_out in hold_outs]
    values_per_query = min(_CANDIDATES_PER_QUERY, visits.n_places) * len(usable_signals(visits))
    bytes_per_query = values_per_query * _BYTES_PER_SIGNAL_VALUE

    example_bytes = bytes_per_query * sum(n_queries)
    if visits.time is not None:
        example_bytes += _BYTES_PER_NEXT_VISIT_EXAMPLE * min(len(visits) / 2, MAX_MOMENTS)

    first_stage_bytes = tenmf_bytes
    gram_size = min(visits.n_users, visits.n_places)
    if gram_size <= EASE.dense_limit:
        first_stage_bytes += 4 * gram_size**2
    copy_bytes = bytes_per_query * max(n_queries, default=0)

    data_bytes = _BYTES_PER_CHECKIN * len(visits)
    return _PROGRAM_BYTES + data_bytes + example_bytes + max(first_stage_bytes, copy_bytes)
