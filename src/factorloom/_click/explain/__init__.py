"""What a model has learned, and why it scores a row as it does."""

from factorloom._click.explain.crosses import strongest_crosses
from factorloom._click.explain.embeddings import embedding_frames
from factorloom._click.explain.terms import Explainer

__all__ = ["Explainer", "embedding_frames", "strongest_crosses"]
