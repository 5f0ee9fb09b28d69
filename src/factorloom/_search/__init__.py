"""Choosing on validation data, for every job: one search, one early stop, and one cut of the latest rows."""

from factorloom._search.coordinate import Grid, GridPoint, coordinate_search
from factorloom._search.early_stopping import EarlyStopping
from factorloom._search.holdout import holdout_cut

__all__ = ["EarlyStopping", "Grid", "GridPoint", "coordinate_search", "holdout_cut"]
