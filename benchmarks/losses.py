"""Losses of the peers' predictions, by scikit-learn."""

from typing import Any

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error


def loss_of(labels: Any, predictions: Any, *, regression: bool = False) -> float:
    """Log loss, or RMSE for regression. A model that diverged has an infinite loss."""
    if not np.isfinite(predictions).all():
        return float("inf")
    return float(
        (root_mean_squared_error if regression else log_loss)(np.asarray(labels), predictions)
    )
