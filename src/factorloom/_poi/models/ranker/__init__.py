"""The default recommender: several simple models propose places, and a factorization machine orders them."""

from factorloom._poi.models.ranker.model import Ranker

__all__ = ["Ranker"]
