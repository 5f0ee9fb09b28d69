"""The default place model: simple models propose candidates, and an FM ranks them.

The ranker has two heads. One lists new places for an hour of the day, from the fit's check-ins:
see `first_stage`, `pairs` and `training`. The other, in `next_visit`, says where a user goes next,
from the live counts. `model` joins the two.
"""

from factorloom._poi.models.ranker.model import Ranker

__all__ = ["Ranker"]
