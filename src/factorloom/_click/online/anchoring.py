"""Learning a batch as a refit on all the rows would: in several passes, with the earlier rows standing in as a pull.

Near the starting weights, the earlier rows' loss is about a parabola whose curvature is in AdaGrad's accumulators. So
after each half pass, each weight is drawn back by that much. The later iterates are averaged, which removes the noise
of the last few rows.
"""

from typing import Any

import numpy as np

from factorloom._fm.data.rows import Examples
from factorloom._fm.kernels.active import FACTOR_SQUARES, LINEAR, LINEAR_SQUARES, RARITY, Rule
from factorloom._fm.kernels.hot_rows import HotRows
from factorloom._fm.models.passes import Step, train_rows
from factorloom._fm.models.weights import Weights
from factorloom._runtime.kernel import bare_kernel

_PASSES, _PARTS, _AVERAGED = 4, 2, 5  # the last of these counts parts
_LINEAR_RATE, _FACTOR_RATE, _PRIOR = (
    0.5,
    2.0,
    0.25,
)  # beside those of the fit; the last for each pass
_LONGEST_FACTOR_RATE = 0.06
_NEW_LINEAR_RATE, _USES_FOR_HALF = 0.025, 100  # added for a rare feature, which has far to go
_LINEAR_PULL, _FACTOR_PULL = 5.5, 0.85  # on a feature with no history
_LINEAR_CURVATURE, _FACTOR_CURVATURE = 0.7, 1.5  # and for each unit of its accumulator


def learn_anchored(
    weights: Weights,
    buffers: tuple[Any, Any, HotRows],
    examples: Examples,
    usual: Step,
    random: np.random.Generator,
) -> float:
    """In place. Gives the summed loss of the first pass."""
    step = _anchored_step(usual)
    features = np.sort(examples.rows.features)
    touched = features[np.append(True, features[1:] != features[:-1])[: len(features)]]
    start, bias = weights.rows_of(touched), weights.bias[0]
    moves, bias_moves, losses = np.zeros_like(start), [], []
    parts = [
        part
        for _ in range(_PASSES)
        for part in np.array_split(random.permutation(examples.size), _PARTS)
    ]
    for left, order in zip(range(len(parts), 0, -1), parts, strict=True):
        losses.append(train_rows(*buffers, weights.table, weights.bias, examples, order, step))
        _pull(
            weights.table,
            weights.tail,
            touched,
            start,
            step,
            moves,
            (left <= _AVERAGED) / _AVERAGED,
        )
        bias_moves.append(weights.bias[0] - bias)
    weights.table[touched, : weights.tail + 1] = (start + moves)[:, : weights.tail + 1]
    weights.bias[0] = bias + np.mean(bias_moves[-_AVERAGED:])
    return sum(losses[:_PARTS])


def _anchored_step(usual: Step) -> Step:
    linear, factors, rate = usual.linear, usual.factors, _LINEAR_RATE * usual.linear.rate
    rules = (
        [
            rate,
            linear.l2,
            _PRIOR * linear.prior,
            min(_NEW_LINEAR_RATE / rate, 8),
            1 / _USES_FOR_HALF,
        ],
        [
            min(_FACTOR_RATE * factors.rate, _LONGEST_FACTOR_RATE),
            factors.l2,
            _PRIOR * factors.prior,
        ],
    )
    linear, factors = (Rule(*np.array(rule, np.float32)) for rule in rules)
    return usual._replace(linear=linear, factors=factors)


@bare_kernel
def _pull(
    table: np.ndarray,
    tail: int,
    touched: np.ndarray,
    start: np.ndarray,
    step: Step,
    moves: np.ndarray,
    share: float,
) -> None:
    """A proximal step towards `start`. A share of what is left of each weight's move is added to `moves`."""
    for at in range(len(touched)):
        row, first, moved = table[touched[at]], start[at], moves[at]
        rarity, rule = row[tail + RARITY], step.linear
        length = (
            rule.rate
            / np.sqrt(row[tail + LINEAR_SQUARES])
            * (1 + rule.boost * rarity / (rarity + rule.half_boost))
        )
        move = (row[tail + LINEAR] - first[tail + LINEAR]) / (
            1 + length * (_LINEAR_PULL + _LINEAR_CURVATURE * first[tail + LINEAR_SQUARES]) / _PARTS
        )
        row[tail + LINEAR] = first[tail + LINEAR] + move
        moved[tail + LINEAR] += share * move
        length = step.factors.rate / np.sqrt(row[tail + FACTOR_SQUARES])
        kept = np.float32(
            1
            / (
                1
                + length
                * (_FACTOR_PULL + _FACTOR_CURVATURE * first[tail + FACTOR_SQUARES])
                / _PARTS
            )
        )
        for lane in range(np.uint64(tail)):
            left = (row[lane] - first[lane]) * kept
            row[lane] = first[lane] + left
            moved[lane] += np.float32(share) * left
