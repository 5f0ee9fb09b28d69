"""How labels enter the sampler, whose conditionals take normal noise around the scores."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from factorloom._fm.data.rows import Examples
from factorloom._fm.losses.base import Loss

_NOISE_RATE = 1.0  # twice the rate of the gamma prior on the noise's precision
_MAX_NEWTON_STEP = 1.0  # A row far from its label would otherwise ask for a huge move.
_MIN_CURVATURE = 1e-9


class Noise(NamedTuple):
    """For one sweep, a row acts as a normal observation of its score plus its residual."""

    residuals: np.ndarray
    weights: np.ndarray  # Each row's precision is its weight times `precision`.
    precision: float


class Likelihood(ABC):
    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        # A weight counts as that many copies of its row. Small weights are scaled up to a mean
        # of 1, so that they do not make the data seem smaller than it is.
        self._weights = examples.row_weights().astype(np.float64)
        self._weights /= min(1.0, self._weights.mean())

    @abstractmethod
    def draw(self, scores: np.ndarray, random: np.random.Generator) -> Noise: ...


class NormalLikelihood(Likelihood):
    def draw(self, scores: np.ndarray, random: np.random.Generator) -> Noise:
        residuals = self.examples.labels - scores
        rate = _NOISE_RATE + (self._weights * residuals**2).sum()
        precision = random.gamma((1 + self._weights.sum()) / 2, 2 / rate)
        return Noise(residuals, self._weights, precision)


class ProbitLikelihood(Likelihood):
    """Each row has a latent normal score on the side of its class."""

    def __init__(self, examples: Examples) -> None:
        super().__init__(_split_by_class(examples))

    def draw(self, scores: np.ndarray, random: np.random.Generator) -> Noise:
        """Draw standard normal noise, truncated so that it puts each score on its class's side."""
        signs = 2.0 * self.examples.labels - 1
        margins = np.maximum(signs * scores, -30)
        probabilities = ndtr(margins)
        uniform = np.maximum(random.random(len(signs)), 1e-30)
        draws = -ndtri(probabilities * uniform)
        if self.examples.weights.size:
            # A weighted row stands for several, so it gets the mean and variance of their average.
            means = np.exp(-(margins**2) / 2) / (math.sqrt(2 * math.pi) * probabilities)
            draws = means + (draws - means) / np.maximum(np.sqrt(self._weights), 1e-6)
        return Noise(signs * draws, self._weights, 1.0)


class QuadraticLikelihood(Likelihood):
    """Any other loss, which is taken to be a parabola around the present scores.

    The draws are then only near the posterior, as in iteratively reweighted least squares.
    """

    def __init__(self, examples: Examples, loss: Loss, has_dispersion: bool) -> None:
        super().__init__(examples)
        self._unweighted = examples._replace(weights=examples.weights[:0])
        self._loss = loss
        self._has_dispersion = has_dispersion

    def draw(self, scores: np.ndarray, random: np.random.Generator) -> Noise:
        gradients = self._loss.gradients(scores, self._unweighted)
        curvature = self._loss.curvature(scores)
        precision = 1.0
        if self._has_dispersion:  # Pearson's estimate
            squares = _NOISE_RATE + (self._weights * gradients**2).sum()
            precision = (_NOISE_RATE + (self._weights * curvature).sum()) / squares
        curvature = np.maximum(curvature, np.abs(gradients) / _MAX_NEWTON_STEP + _MIN_CURVATURE)
        return Noise(-gradients / curvature, self._weights * curvature, precision)


def _split_by_class(examples: Examples) -> Examples:
    """Turn each row of clicks among impressions into a positive row and a negative one."""
    if np.isin(examples.labels, (0, 1)).all():
        return examples
    class_shares = np.stack([1 - examples.labels, examples.labels])
    labels, rows = np.nonzero(class_shares)
    weights = examples.row_weights()[rows] * class_shares[labels, rows]
    return Examples(examples.rows.take(rows), labels.astype(np.float32), weights)
