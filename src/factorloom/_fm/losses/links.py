"""Link functions, which relate a model's raw score to the mean label that it predicts."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

_SMALLEST_PROBABILITY = 1e-6
MAX_LOG_SCORE = 30.0  # Scores are clipped to ± this before `exp`, so that it cannot overflow.


class Link(ABC):
    name: ClassVar[str]  # It is saved in the model file.
    # Whether labels are standardised for training, so that predictions must be scaled back.
    standardised: ClassVar[bool] = False

    @abstractmethod
    def scores_of(self, means: np.ndarray) -> np.ndarray:
        """Return the scores that predict these mean labels."""

    def score_of(self, mean: float) -> float:
        return float(self.scores_of(np.array(mean, np.float64)))

    @abstractmethod
    def inverse(self, scores: np.ndarray) -> np.ndarray:
        """Return the mean label that each score predicts."""

    def inverse_of_one(self, score: float) -> float:
        """Return the same for one score. Overriding this without NumPy speeds up `predict_row`."""
        return float(self.inverse(np.array(score)))


class Identity(Link):
    name = "identity"
    standardised = True

    def scores_of(self, means: np.ndarray) -> np.ndarray:
        return means

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def inverse_of_one(self, score: float) -> float:
        return score


class Logit(Link):
    name = "logit"

    def scores_of(self, means: np.ndarray) -> np.ndarray:
        probabilities = _clip_probabilities(means)
        return np.log(probabilities / (1 - probabilities))

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -scores))

    def inverse_of_one(self, score: float) -> float:
        if score < -700:  # math.exp raises on overflow.
            score = -700
        return 1 / (1 + math.exp(-score))


class Probit(Link):
    """SciPy is slow to import, so it is imported only when it is needed."""

    name = "probit"

    def scores_of(self, means: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        return ndtri(_clip_probabilities(means))

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return ndtr(scores)

    def inverse_of_one(self, score: float) -> float:
        return math.erfc(-score / math.sqrt(2)) / 2


class Log(Link):
    name = "log"

    def scores_of(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, math.exp(-MAX_LOG_SCORE)))

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(scores, -MAX_LOG_SCORE, MAX_LOG_SCORE))

    def inverse_of_one(self, score: float) -> float:
        return math.exp(min(max(score, -MAX_LOG_SCORE), MAX_LOG_SCORE))


class ClassProbabilities(Link):
    """The last axis has a score, or a probability, for each class."""

    name = "softmax"

    def scores_of(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, _SMALLEST_PROBABILITY))

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)


IDENTITY = Identity()
LOGIT = Logit()
PROBIT = Probit()
LOG = Log()
SOFTMAX = ClassProbabilities()


def _clip_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return np.clip(probabilities, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
