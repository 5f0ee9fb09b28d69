"""TenMF: a CP decomposition of user × place × time, with social, spatial and temporal graphs."""

from factorloom._poi.models.tenmf.model import (
    BasicTenMF,
    FullTenMF,
    PaperTenMF,
    SocialTenMF,
    SpatialTenMF,
    TenMFModel,
)

__all__ = ["BasicTenMF", "FullTenMF", "PaperTenMF", "SocialTenMF", "SpatialTenMF", "TenMFModel"]
