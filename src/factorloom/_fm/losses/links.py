"""Link functions, which relate a model's raw score to the mean label that it predicts."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

_SMALLEST_PROBABILITY = 1e-6


class Link(ABC):
    name: ClassVar[str]  # It is saved in the model file.
    # Whether labels are standardised for training, so that predictions must be scaled back.
    standardised: ClassVar[bool] = False

    @abstractmethod
    def score_of(self, mean: float) -> float:
        """Return the score that predicts this mean label."""

    @abstractmethod
    def inverse(self, scores: np.ndarray) -> np.ndarray:
        """Return the mean label that each score predicts."""

    def inverse_of_one(self, score: float) -> float:
        """Return the same for one score. Overriding this without NumPy speeds up `predict_row`."""
        return float(self.inverse(np.array(score)))


class Identity(Link):
    name = "identity"
    standardised = True

    def score_of(self, mean: float) -> float:
        return mean

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def inverse_of_one(self, score: float) -> float:
        return score


class Logit(Link):
    name = "logit"

    def score_of(self, mean: float) -> float:
        probability = _clip_probability(mean)
        return math.log(probability / (1 - probability))

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -scores))

    def inverse_of_one(self, score: float) -> float:
        if score < -700:  # math.exp raises on overflow.
            score = -700
        return 1 / (1 + math.exp(-score))


class Probit(Link):
    """SciPy is slow to import, so it is imported only when it is needed."""

    name = "probit"

    def score_of(self, mean: float) -> float:
        from scipy.special import ndtri

        return float(ndtri(_clip_probability(mean)))

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return ndtr(scores)

    def inverse_of_one(self, score: float) -> float:
        return math.erfc(-score / math.sqrt(2)) / 2


IDENTITY = Identity()
LOGIT = Logit()
PROBIT = Probit()


def _clip_probability(probability: float) -> float:
    return min(max(probability, _SMALLEST_PROBABILITY), 1 - _SMALLEST_PROBABILITY)
