"""The default model: several are tried on validation data, and the best, or a blend of them, is kept as one model."""

from factorloom._click.auto.selection import Selection, is_automatic

__all__ = ["Selection", "is_automatic"]
