"""The Poisson loss, for counts. The tests add it to the library as a developer would."""

import math

import numpy as np

from factorloom._fm.losses.base import LabelledRows, Loss
from factorloom._fm.losses.links import Link
from factorloom._runtime.kernel import inline


class Log(Link):
    name = "log"

    def score_of(self, mean: float) -> float:
        return math.log(mean)

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores)


class Poisson(Loss):
    link = Log()
    measure = "poisson_loss"

    def values(self, scores: np.ndarray, rows: LabelledRows) -> np.ndarray:
        return np.exp(scores) - rows.labels * scores

    def curvature(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores)

    @staticmethod
    @inline
    def value_and_gradient(score: np.float32, label: np.float32) -> tuple[np.float32, np.float32]:
        mean = np.exp(score)
        return mean - label * score, mean - label


LOSS = Poisson()
