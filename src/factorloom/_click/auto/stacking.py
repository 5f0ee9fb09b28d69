"""Choosing the weights of a blend from its members' scores on the validation rows."""

import numpy as np
from scipy.optimize import minimize

from factorloom._fm.data.rows import Examples
from factorloom._fm.losses import get_loss
from factorloom._fm.solvers.epochs import loss_sums

# Two normal priors keep the weights near their expected values, and their sum near 1. On few rows,
# an even blend beats the member that happens to score best.
_WEIGHT_PRECISION = 200.0
_SUM_PRECISION = 1000.0
_MIN_WEIGHT = 0.01


def validation_loss(scores: np.ndarray, valid: Examples, loss: str) -> float:
    total, weight = loss_sums(scores, valid, loss)
    return total / weight if weight else 0.0


def stack(scores: np.ndarray, valid: Examples, loss: str, prior: np.ndarray) -> np.ndarray:
    """Return the most probable non-negative weights for `scores`, which are rows × members.

    `prior` is proportional to the weights that are expected before any rows are seen.
    """
    expected = prior / prior.sum()
    noise_variance = 1.0
    if get_loss(loss).link.standardised:  # Divided by the noise, this loss is a log likelihood.
        noise_variance = max(2 * validation_loss(scores @ expected, valid, loss), 1e-6)
    scale = 1 / (noise_variance * valid.row_weights().mean(dtype=np.float64))

    def value_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        blended = scores @ weights
        deviations = weights - expected
        excess = weights.sum() - 1
        total_loss, _ = loss_sums(blended, valid, loss)
        penalty = (_WEIGHT_PRECISION * deviations @ deviations + _SUM_PRECISION * excess**2) / 2
        loss_gradient = scale * get_loss(loss).gradients(blended, valid) @ scores
        gradient = loss_gradient + _WEIGHT_PRECISION * deviations + _SUM_PRECISION * excess
        return scale * total_loss + penalty, gradient

    bounds = [(0, None)] * len(expected)
    weights = minimize(value_and_gradient, expected, jac=True, bounds=bounds, method="L-BFGS-B").x
    kept = np.where(weights >= min(_MIN_WEIGHT, weights.max()), weights, 0)
    if not kept.any():
        return expected
    return kept * (weights.sum() / kept.sum())
