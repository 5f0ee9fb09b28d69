"""Learning one batch almost as well as a refit on all the rows would.

Near the starting weights, the loss of the earlier rows is roughly a parabola, whose curvature can
be read from AdaGrad's accumulators. So the batch is learned in several passes, and after each half
pass a proximal step pulls every weight back towards its start by that much. The last iterates are
averaged, which removes the noise of the final rows.
"""

from typing import Any

import numpy as np

from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import FACTOR_SQUARES, LINEAR, LINEAR_SQUARES, RARITY, UpdateRule
from factorloom._fm.kernels.hot_rows import HotRows
from factorloom._fm.models.passes import PassConstants, train_rows
from factorloom._fm.models.weights import Weights
from factorloom._runtime.kernel import bare_kernel

_PASSES = 4
_PULLS_PER_PASS = 2
_AVERAGED_ITERATES = 5

# These multiply the learning rates and the prior of the first fit.
_LINEAR_RATE_SCALE = 0.5
_FACTOR_RATE_SCALE = 2.0
_PRIOR_SCALE = 0.25
_MAX_FACTOR_RATE = 0.06
# A new feature has far to go, so its linear weight gets an extra rate, which falls as it is used.
_NEW_FEATURE_RATE = 0.025
_MAX_BOOST = 8
_USES_TO_HALVE_BOOST = 100
# The pull is a constant, plus an amount for each unit of the feature's accumulator.
_LINEAR_PULL = 5.5
_LINEAR_CURVATURE = 0.7
_FACTOR_PULL = 0.85
_FACTOR_CURVATURE = 1.5


def train_proximally(
    weights: Weights,
    buffers: tuple[Any, Any, HotRows],
    examples: Examples,
    constants: PassConstants,
    random: np.random.Generator,
) -> float:
    """Update the weights in place, and return the summed loss of the first pass."""
    constants = _adjust_rates(constants)
    features = _sorted_unique(examples.rows.features)
    start = weights.rows_of(features)
    start_bias = weights.bias[0]
    orders: list[np.ndarray] = []
    for _ in range(_PASSES):
        orders += np.array_split(random.permutation(examples.size), _PULLS_PER_PASS)

    table = weights.table
    mean_moves = np.zeros_like(start)
    bias_moves = []
    losses = []
    for iterate, order in enumerate(orders):
        losses.append(train_rows(*buffers, table, weights.bias, examples, order, constants))
        is_averaged = iterate >= len(orders) - _AVERAGED_ITERATES
        share = 1 / _AVERAGED_ITERATES if is_averaged else 0.0
        _pull_back(table, weights.tail, features, start, constants, mean_moves, share)
        bias_moves.append(weights.bias[0] - start_bias)

    n_weights = weights.tail + 1  # The factors and the linear weight, but not the accumulators.
    table[features, :n_weights] = (start + mean_moves)[:, :n_weights]
    weights.bias[0] = start_bias + np.mean(bias_moves[-_AVERAGED_ITERATES:])
    return sum(losses[:_PULLS_PER_PASS])


def _sorted_unique(features: np.ndarray) -> np.ndarray:
    features = np.sort(features)
    is_first = np.ones(len(features), bool)
    is_first[1:] = features[1:] != features[:-1]
    return features[is_first]


def _adjust_rates(constants: PassConstants) -> PassConstants:
    linear_rate = _LINEAR_RATE_SCALE * constants.linear.rate
    boost = min(float(_NEW_FEATURE_RATE / linear_rate), _MAX_BOOST)
    factor_rate = min(float(_FACTOR_RATE_SCALE * constants.factors.rate), _MAX_FACTOR_RATE)
    linear = UpdateRule(
        rate=np.float32(linear_rate),
        l2=constants.linear.l2,
        prior=np.float32(_PRIOR_SCALE * constants.linear.prior),
        boost=np.float32(boost),
        half_boost=np.float32(1 / _USES_TO_HALVE_BOOST),
    )
    factors = UpdateRule(
        rate=np.float32(factor_rate),
        l2=constants.factors.l2,
        prior=np.float32(_PRIOR_SCALE * constants.factors.prior),
    )
    return constants._replace(linear=linear, factors=factors)


@bare_kernel
def _pull_back(
    table: np.ndarray,
    tail: int,
    features: np.ndarray,
    start: np.ndarray,
    constants: PassConstants,
    mean_moves: np.ndarray,
    share: float,
) -> None:
    """Take a proximal step towards `start`, and add `share` of each remaining move to the mean.

    A row of `table` holds a feature's factors up to `tail`, and then its linear weight and state.
    """
    linear = tail + LINEAR
    rule = constants.linear
    for position in range(len(features)):
        row = table[features[position]]
        start_row = start[position]
        mean_move = mean_moves[position]

        rarity = row[tail + RARITY]
        boost = 1 + rule.boost * rarity / (rarity + rule.half_boost)
        step_size = rule.rate / np.sqrt(row[tail + LINEAR_SQUARES]) * boost
        pull = _LINEAR_PULL + _LINEAR_CURVATURE * start_row[tail + LINEAR_SQUARES]
        linear_move = (row[linear] - start_row[linear]) / (1 + step_size * pull / _PULLS_PER_PASS)
        row[linear] = start_row[linear] + linear_move
        mean_move[linear] += share * linear_move

        factor_step_size = constants.factors.rate / np.sqrt(row[tail + FACTOR_SQUARES])
        pull = _FACTOR_PULL + _FACTOR_CURVATURE * start_row[tail + FACTOR_SQUARES]
        kept = np.float32(1 / (1 + factor_step_size * pull / _PULLS_PER_PASS))
        for factor in range(np.uint64(tail)):
            move = (row[factor] - start_row[factor]) * kept
            row[factor] = start_row[factor] + move
            mean_move[factor] += np.float32(share) * move
