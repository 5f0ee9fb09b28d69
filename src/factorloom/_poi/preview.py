"""What a fit to some check-ins will need, without fitting."""

from typing import Any

from factorloom._poi.checkins import Visits
from factorloom._poi.preparation import counts
from factorloom._poi.tenmf import TenMFModel
from factorloom.tensor._fit import bytes_to_fit


def preview(visits: Visits) -> dict[str, Any]:
    """The density, and the working memory of TenMF at its default rank, which is most of the ranker's too."""
    usual = TenMFModel.defaults
    size = bytes_to_fit((visits.n_users, visits.n_places, *usual["slots"]), usual["n_factors"], usual["solver"])
    return {
        "has_dates": visits.time is not None,
        "density": counts(visits)["density"],
        "models": [{"model": "tenmf", "n_factors": usual["n_factors"], "megabytes": size / 1e6}],
    }
