"""TenMF: a CP decomposition of user × place × time, with social, spatial and temporal graphs."""

from factorloom._poi.models.tenmf.model import BasicTenMF, PaperTenMF, SocialTenMF, SpatialTenMF, TenMFModel

__all__ = ["BasicTenMF", "PaperTenMF", "SocialTenMF", "SpatialTenMF", "TenMFModel"]
