"""pyttb's sparse CP-ALS."""

import numpy as np
import pyttb


def sweep(cells: str, rank: int, sweeps: int) -> None:
    """Fit the tensor that `tenmf-paper` fits. A line that starts with `Iter` is printed after each sweep."""
    indices, counts = np.unique(np.load(cells), axis=0, return_counts=True)
    tensor = pyttb.sptensor(
        indices, (counts / (1 + counts))[:, None], tuple((indices.max(axis=0) + 1).tolist())
    )
    pyttb.cp_als(tensor, rank, stoptol=0, maxiters=sweeps)
