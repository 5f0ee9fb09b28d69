"""FTRL-Proximal (McMahan et al. 2013) for the linear weights. It shares AdaGrad's accumulator and L2 penalties."""

from typing import Any

import numpy as np

from factorloom._fm.kernels.active import LINEAR, LINEAR_SQUARES, RARITY, ZERO, Active, Rule
from factorloom._runtime.kernel import inline
from factorloom._runtime.simd import as_written, load


@inline
def proximal_steps(
    active: Active,
    count: int,
    features: np.ndarray,
    start: int,
    slope: float,
    rule: Rule,
    l1: float,
    duals: Any,
) -> None:
    """Replace the linear weights that AdaGrad planned. The table still holds those from before the step."""
    if duals is None:  # Settled at compile time.
        return
    for token in range(count):
        as_written()
        feature, address = features[np.uint64(start + token)], active.addresses[token]
        before = np.sqrt(load(address, active.tail + LINEAR_SQUARES, 1)) / rule.rate
        after = np.sqrt(active.tails[token, LINEAR_SQUARES]) / rule.rate
        weight, penalty = (
            load(address, active.tail + LINEAR, 1),
            active.tails[token, RARITY] * rule.prior + rule.l2,
        )
        dual = (
            duals[feature]
            + slope * active.values[token]
            + (min(penalty, after) - after + before) * weight
        )
        duals[feature] = dual
        active.tails[token, LINEAR] = (max(-dual - l1, ZERO) - max(dual - l1, ZERO)) / after
