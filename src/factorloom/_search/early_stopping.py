"""Deciding when to stop training, and which epoch to keep."""

import math

MIN_GAIN = 1e-4  # A smaller share of the loss is no clear gain.
_WORTHWHILE_GAIN = 1e-3  # the share of the loss that costly epochs must promise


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


class StoppingByTrend(EarlyStopping):
    """For costly epochs, whose losses are measured on many rows and so have little noise.

    Stops after the first epoch that gains nothing, or as soon as the gains shrink so fast that all
    later ones together would not be worth their time.
    """

    def __init__(self) -> None:
        super().__init__(patience=1)
        self._losses: list[float] = []

    def improved(self, loss: float) -> bool:
        self._losses.append(loss)
        return super().improved(loss)

    @property
    def done(self) -> bool:
        if super().done or len(self._losses) < 3:
            return super().done
        first, second, third = self._losses[-3:]
        gain = second - third
        ratio = gain / (first - second)
        # If each gain is this share of the last, their sum is that of a geometric series.
        return ratio < 1 and gain * ratio / (1 - ratio) < _WORTHWHILE_GAIN * abs(third)
