"""FTRL-Proximal (McMahan et al. 2013) for the linear weights.

It shares AdaGrad's accumulator and L2 penalties. A feature's *dual* is the paper's z.
"""

from typing import Any

import numpy as np

from factorloom._fm.kernels.active import (
    LINEAR,
    LINEAR_SQUARES,
    RARITY,
    ZERO,
    ActiveRow,
    UpdateRule,
)
from factorloom._runtime.kernel import inline
from factorloom._runtime.simd import as_written, load


@inline
def proximal_steps(
    active: ActiveRow,
    count: int,
    features: np.ndarray,
    start: int,
    loss_gradient: float,
    rule: UpdateRule,
    l1: float,
    duals: Any,
) -> None:
    """Replace the linear weights that AdaGrad left in `active.tails` by FTRL's.

    The table still holds the weights and accumulators from before the step.
    """
    if duals is None:  # This is decided at compile time.
        return
    for token in range(count):
        as_written()
        feature = features[np.uint64(start + token)]
        address = active.addresses[token]
        # These are 1 / the step size, before and after this example's gradient is accumulated.
        before = np.sqrt(load(address, active.tail + LINEAR_SQUARES, 1)) / rule.rate
        after = np.sqrt(active.tails[token, LINEAR_SQUARES]) / rule.rate
        weight = load(address, active.tail + LINEAR, 1)
        penalty = active.tails[token, RARITY] * rule.prior + rule.l2
        gradient = loss_gradient * active.values[token]
        dual = duals[feature] + gradient + (min(penalty, after) - after + before) * weight
        duals[feature] = dual
        active.tails[token, LINEAR] = (max(-dual - l1, ZERO) - max(dual - l1, ZERO)) / after
