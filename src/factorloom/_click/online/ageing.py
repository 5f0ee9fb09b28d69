"""Forgetting: old rows count for less, and stale values are evicted. Time is counted in rows."""

import dataclasses

import numpy as np

from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import STARTING_SQUARES, Weights

_IDLE_HALF_LIVES = 10  # A value that is not seen for this long is evicted.


def decay_accumulators(weights: Weights, factor: float) -> None:
    """Scale down AdaGrad's accumulators. The weights stay, but later rows move them further."""
    linear_start, factor_start = STARTING_SQUARES
    _decay_towards(weights.squares, np.array(STARTING_SQUARES, np.float32), factor)
    _decay_towards(weights.bias[1:], linear_start, factor)
    _decay_towards(weights.shared[1], factor_start, factor)
    weights.rarity[:] = np.minimum(weights.rarity / np.float32(max(factor, 1e-9)), 1)
    weights.feature_state.pop("duals", None)  # FTRL derives them again from the new step sizes.


def _decay_towards(accumulators: np.ndarray, start: np.ndarray | float, factor: float) -> None:
    accumulators[:] = start + factor * (accumulators - start)


def evict_features(model: FittedModel, last_batch_rows: int) -> FittedModel:
    """Return the model without the features that `half_life` and `max_features` rule out."""
    max_features = model.training.settings.get("max_features")
    half_life = model.training.settings.get("half_life")
    if not (max_features or half_life):
        return model
    weights = model.members[0]
    is_removable = model.encoder.removable()
    idle_rows = np.maximum((model.training.rows or 0) - weights.feature_state["last_seen"], 0)
    is_kept = ~is_removable | (idle_rows <= _IDLE_HALF_LIVES * (half_life or np.inf))

    is_candidate = is_kept & is_removable
    if max_features and np.count_nonzero(is_candidate) > max_features:
        n_excess = np.count_nonzero(is_candidate) - max_features
        # A feature is worth its count, discounted by how many batches ago it was last seen.
        worth = weights.counts / (1 + idle_rows / max(last_batch_rows, max_features)) ** 2
        by_worth = np.argsort(np.where(is_candidate, worth, np.inf), kind="stable")
        is_kept[by_worth[:n_excess]] = False

    if is_kept.all() or not is_kept.any():
        return model
    encoder = model.encoder.keep_features(is_kept)
    members = [head.subset(np.flatnonzero(is_kept)) for head in model.members]
    return dataclasses.replace(model, encoder=encoder, members=members)
