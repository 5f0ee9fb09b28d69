"""A running mean of the weights during training, which lacks the noise of the last few steps."""

import numpy as np

from factorloom._fm.models.heads import Heads

_UPDATES_PER_EPOCH = 4
_RECENCY = 3  # The weights after t updates count in proportion to about t to this power.


class RunningMean:
    """`heads` follow the trained ones. Only one thread may train."""

    def __init__(self, trained: Heads, epoch_rows: int) -> None:
        self.heads = [head.subset(np.arange(head.shape.features)) for head in trained]
        self._pairs = [
            pair
            for own, other in zip(self.heads, trained, strict=True)
            for pair in zip(own.arrays(), other.arrays(), strict=True)
        ]
        self._epoch_rows = epoch_rows
        self._rows = 0
        self._updates = 0

    def count(self, n_rows: int) -> None:
        """Note that more rows were learned, and update the mean if that is due."""
        self._rows += n_rows
        due = self._rows * _UPDATES_PER_EPOCH // self._epoch_rows
        if due == self._updates:
            return
        kept = np.prod([t / (t + _RECENCY + 1) for t in range(self._updates, due)])
        self._updates = due
        for mean, trained in self._pairs:
            mean -= trained
            mean *= np.float32(kept)
            mean += trained

    def replace_trained(self) -> None:
        for mean, trained in self._pairs:
            trained[...] = mean
