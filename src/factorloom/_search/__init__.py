"""Model selection for every job: a grid search, early stopping and a hold-out cut."""

from factorloom._search.coordinate import Grid, GridPoint, coordinate_search
from factorloom._search.early_stopping import EarlyStopping
from factorloom._search.holdout import holdout_cut

__all__ = ["EarlyStopping", "Grid", "GridPoint", "coordinate_search", "holdout_cut"]
