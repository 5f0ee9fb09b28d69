"""When to stop training, and which epoch to keep."""

import math

_WORTH_GOING_ON = 1e-4  # a relative fall of the loss


class EarlyStopping:
    """Stops after `patience` epochs with no real gain. For a score that should rise, give its negative."""

    def __init__(self, patience: int) -> None:
        self.best_loss, self.best_epoch, self.epoch = math.inf, 0, 0
        self._patience, self._last_real_gain = patience, 0

    def improved(self, loss: float) -> bool:
        """Record an epoch's validation loss, and say whether it is the best so far."""
        self.epoch += 1
        if not self.best_epoch or loss < self.best_loss - _WORTH_GOING_ON * abs(self.best_loss):
            self._last_real_gain = self.epoch
        if gained := loss < self.best_loss:
            self.best_loss, self.best_epoch = loss, self.epoch
        return gained

    @property
    def done(self) -> bool:
        return self.epoch - self._last_real_gain >= self._patience
