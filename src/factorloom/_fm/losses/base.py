"""What a loss must provide to the solvers."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

import numpy as np

from factorloom._fm.losses.links import Link


class LabelledRows(Protocol):
    """What a loss reads of a batch of `Examples`."""

    @property
    def labels(self) -> np.ndarray: ...
    def row_weights(self) -> np.ndarray: ...
    def group_starts(self) -> np.ndarray: ...


class Loss(ABC):
    """A loss's file holds a subclass, and an instance of it called `LOSS`.

    The NumPy methods serve validation and blending. The training pass calls `value_and_gradient`.
    """

    link: ClassVar[Link]
    measure: ClassVar[str]  # the name of the figure that `reported` gives
    # Whether a row's loss depends on the other rows of its group. If not, the loss is pointwise.
    is_grouped: ClassVar[bool] = False
    # About the largest second derivative by the score. It limits how far threads may drift apart.
    max_curvature: ClassVar[float] = 1.0
    default_prior: ClassVar[float] = 0.5  # the penalty on rare features
    # Whether a quick fit ends by shifting the bias until the mean prediction is the mean label.
    calibrates_bias: ClassVar[bool] = True
    # Whether negatives may be dropped, and made up for by adding a constant to the scores.
    allows_negative_sampling: ClassVar[bool] = False

    @abstractmethod
    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        """Return each row's loss, before it is weighted."""

    def weights(self, rows: LabelledRows) -> np.ndarray:
        """Return each row's weight in the total loss."""
        return rows.row_weights().astype(np.float64)

    def gradients(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        """Return the derivative of the total loss by each score.

        This default is right for a likelihood with its canonical link.
        """
        return self.weights(rows) * (self.link.inverse(scores) - rows.labels)

    @abstractmethod
    def curvature(self, scores: np.ndarray) -> np.ndarray:
        """Return the second derivative of a pointwise loss, where each score predicts its label."""

    @staticmethod
    def value_and_gradient(score: np.float32, label: np.float32) -> tuple[np.float32, np.float32]:
        """Return one row's loss and its derivative by the score.

        A pointwise loss sets this to an `inline` kernel, which is compiled into the training pass.
        """
        raise NotImplementedError

    def label_unit(self, mean: float, variance: float) -> float:
        """Return the unit in which labels of this mean and variance vary as the loss expects.

        Training divides them by it, so that cents and dollars give the same model.
        """
        return 1.0

    def reported(self, mean_loss: float, label_scale: float) -> float:
        """Convert a mean loss to the `measure` that users see. Labels were divided by the scale."""
        return mean_loss
