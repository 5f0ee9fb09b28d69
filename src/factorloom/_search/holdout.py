"""Choosing which rows to hold out."""

import numpy as np


def holdout_cut(ranks: np.ndarray, share: float) -> float:
    """Return the rank above which about `share` of the rows lie, with ties kept together.

    The ranks may be times, positions or random numbers.
    """
    return float(np.quantile(ranks, 1 - share, method="lower"))
