"""TenMF: a CP decomposition of user × place × time, with social, spatial and temporal graphs.

A model fits one decomposition, called a member, for each number of time slots that it is given.
Its score is a weighted blend of the members' scores.
"""

from factorloom._poi.models.tenmf.model import (
    BasicTenMF,
    FullTenMF,
    PaperTenMF,
    SocialTenMF,
    SpatialTenMF,
    TenMFModel,
)
from factorloom._poi.models.tenmf.params import TenMFParams

__all__ = [
    "BasicTenMF",
    "FullTenMF",
    "PaperTenMF",
    "SocialTenMF",
    "SpatialTenMF",
    "TenMFModel",
    "TenMFParams",
]
