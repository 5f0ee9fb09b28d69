"""Choosing the weights of a blend from its members' scores on the validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from factorloom._fm.data.rows import Examples
from factorloom._fm.losses import get_loss
from factorloom._fm.solvers.epochs import loss_sums

# Two normal priors keep the weights near their expected values, and their sum near 1. On few rows,
# a blend of all the good members beats the one that happens to score best.
_WEIGHT_PRECISION = 100.0
_SUM_PRECISION = 300.0
# A member's expected weight falls with the standard errors by which it trails the best one.
_TOLERATED_ERRORS = 2.0
_MIN_WEIGHT = 0.02


@dataclass(frozen=True)
class Stacker:
    """A blend's score is the constant model's, plus a weighted sum of the members' gaps from it."""

    valid: Examples
    loss: str
    constant: np.ndarray  # the scores of the constant model

    def blend(self, scores: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        pairs = zip(weights, scores, strict=True)
        return self.constant + sum(
            weight * (own - self.constant) for weight, own in pairs if weight
        )

    def mean_loss(self, scores: np.ndarray) -> float:
        total, weight = loss_sums(scores, self.valid, self.loss)
        return total / weight if weight else 0.0

    def weights(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """Return each member's weight. The blend trails no member by more than a standard error."""
        if len(scores) == 1:
            return np.ones(1)
        losses = [self.mean_loss(own) for own in scores]
        best = int(np.argmin(losses))
        errors = np.array([self._errors_behind(own, scores[best]) for own in scores])
        expected = 1 / (1 + (errors / _TOLERATED_ERRORS) ** 2)
        weights = self._most_probable(scores, expected / expected.sum())
        alone = np.eye(len(scores))[best]
        for share in (1, 0.5, 0.25):
            nearer = share * weights + (1 - share) * alone
            if self._errors_behind(self.blend(scores, nearer), scores[best]) <= 1:
                return nearer
        return alone

    def _errors_behind(self, scores: np.ndarray, other: np.ndarray) -> float:
        """Return by how many standard errors the loss of `scores` is above that of `other`."""
        loss = get_loss(self.loss)
        gaps = loss.values(scores, self.valid) - loss.values(other, self.valid)
        gaps *= loss.weights(self.valid)
        return float(gaps.mean() * len(gaps) ** 0.5 / (gaps.std() + 1e-30))

    def _most_probable(self, scores: Sequence[np.ndarray], expected: np.ndarray) -> np.ndarray:
        loss = get_loss(self.loss)
        gaps = np.array([(own - self.constant).ravel() for own in scores])
        scale = 1 / self._dispersion(self.blend(scores, expected))

        def value_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            blended = self.constant + (weights @ gaps).reshape(self.constant.shape)
            deviations = weights - expected
            excess = weights.sum() - 1
            total_loss, _ = loss_sums(blended, self.valid, self.loss)
            penalty = (_WEIGHT_PRECISION * deviations @ deviations + _SUM_PRECISION * excess**2) / 2
            loss_gradient = scale * gaps @ loss.gradients(blended, self.valid).ravel()
            gradient = loss_gradient + _WEIGHT_PRECISION * deviations + _SUM_PRECISION * excess
            return scale * total_loss + penalty, gradient

        bounds = [(0, None)] * len(expected)
        found = minimize(value_and_gradient, expected, jac=True, bounds=bounds, method="L-BFGS-B").x
        kept = np.where(found >= min(_MIN_WEIGHT, found.max()), found, 0)
        return kept * (found.sum() / kept.sum()) if kept.any() else expected

    def _dispersion(self, scores: np.ndarray) -> float:
        """Return Pearson's estimate of what the total loss is divided by, as a log likelihood."""
        loss = get_loss(self.loss)
        curvature = self.valid.row_weights() @ loss.curvature(scores)
        squares = (loss.gradients(scores, self.valid) ** 2).sum()
        return float((squares + 1e-6) / (np.sum(curvature) + 1e-6))
