"""pyttb's sparse CP-ALS."""

import numpy as np
import pyttb


def sweep(cells: str, rank: int, sweeps: int) -> None:
    """Fit the tensor that `tenmf-paper` fits. Each sweep prints a line that starts with `Iter`."""
    indices, counts = np.unique(np.load(cells), axis=0, return_counts=True)
    values = counts / (1 + counts)
    shape = tuple((indices.max(axis=0) + 1).tolist())
    pyttb.cp_als(pyttb.sptensor(indices, values[:, None], shape), rank, stoptol=0, maxiters=sweeps)
