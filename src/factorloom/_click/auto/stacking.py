"""The weights of a blend, from its members' scores on validation rows."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from factorloom._fm.data.rows import Examples
from factorloom._fm.solvers.epochs import loss_sums

# Precisions of normal priors. On few rows an even blend beats the member that happens to score best.
_EVEN, _SUM_OF_ONE = 200.0, 1000.0
_LEAST_WEIGHT = 0.01


def blend_loss(scores: np.ndarray, valid: Examples, loss: str) -> float:
    total, weight = loss_sums(scores, valid, loss)
    return total / weight if weight else 0.0


def stack(scores: np.ndarray, valid: Examples, loss: str, prior: np.ndarray) -> np.ndarray:
    """The most probable weights, none below 0, for scores that are rows × members. `prior` has those expected."""
    even = prior / prior.sum()
    # A squared loss is a log likelihood once it is divided by the noise.
    noise = max(2 * blend_loss(scores @ even, valid, loss), 1e-6) if loss == "squared" else 1.0
    per_row = 1 / (noise * valid.row_weights().mean(dtype=np.float64))

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        blended, uneven, excess = scores @ weights, weights - even, weights.sum() - 1
        value = (
            per_row * loss_sums(blended, valid, loss)[0]
            + (_EVEN * uneven @ uneven + _SUM_OF_ONE * excess**2) / 2
        )
        return value, per_row * slopes(
            blended, valid, loss
        ) @ scores + _EVEN * uneven + _SUM_OF_ONE * excess

    weights = minimize(
        objective, even, jac=True, bounds=[(0, None)] * len(even), method="L-BFGS-B"
    ).x
    kept = np.where(weights >= min(_LEAST_WEIGHT, weights.max()), weights, 0)
    return kept * (weights.sum() / kept.sum()) if kept.any() else even


def slopes(scores: np.ndarray, examples: Examples, loss: str) -> np.ndarray:
    """The gradient of the summed loss by each row's score."""
    labels, weights = examples.labels, examples.row_weights()
    if loss != "softmax":
        return weights * ((expit(scores) if loss == "logistic" else scores) - labels)
    starts, sizes = examples.group_starts()[:-1], np.diff(examples.group_starts())
    chances = np.exp(scores - np.repeat(np.logaddexp.reduceat(scores, starts), sizes))
    return np.repeat(np.add.reduceat(weights * labels, starts), sizes) * chances - weights * labels
