"""`model="auto"`: several models are tried, and the best one or a blend is kept as one model."""

from factorloom._click.auto.selection import is_automatic, select_model

__all__ = ["is_automatic", "select_model"]
