"""Which rows are held out."""

import numpy as np


def holdout_cut(ranks: np.ndarray, share: float) -> float:
    """Rows ranked above this are held out: about `share` of them, by time, position or a random draw."""
    return float(np.quantile(ranks, 1 - share, method="lower"))
