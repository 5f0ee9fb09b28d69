"""Deciding when to stop training, and which epoch to keep."""

import math

MIN_GAIN = 1e-4  # A smaller share of the loss is no clear gain.


class EarlyStopping:
    """Stops after `patience` epochs in which the loss has hardly fallen.

    For a score that should rise, pass its negative.
    """

    def __init__(self, patience: int, min_gain: float = MIN_GAIN) -> None:
        self._min_gain = min_gain
        self.epoch = 0
        self.best_epoch = 0
        self.best_loss = math.inf
        self._patience = patience
        self._last_clear_gain = 0

    def improved(self, loss: float) -> bool:
        """Record an epoch's validation loss, and return whether it is the best so far."""
        self.epoch += 1
        if not self.best_epoch or loss < self.best_loss - self._min_gain * abs(self.best_loss):
            self._last_clear_gain = self.epoch
        is_best = loss < self.best_loss
        if is_best:
            self.best_loss = loss
            self.best_epoch = self.epoch
        return is_best

    @property
    def done(self) -> bool:
        return self.epoch - self._last_clear_gain >= self._patience
