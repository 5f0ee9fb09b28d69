"""Old rows count for less, and values that are no longer seen give way to new ones. Time is counted in rows."""

import dataclasses

import numpy as np

from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import STARTING_SQUARES, Weights

_HALF_LIVES_UNSEEN = 10  # before a value is evicted


def fade(weights: Weights, share: float) -> None:
    """Keep this share of the evidence. The weights stay, but later rows move them further."""
    linear, factors = STARTING_SQUARES
    for squares, start in (
        (weights.squares, np.array(STARTING_SQUARES, np.float32)),
        (weights.bias[1:], linear),
        (weights.shared[1], factors),
    ):
        squares[:] = start + share * (squares - start)
    weights.rarity[:] = np.minimum(weights.rarity / np.float32(max(share, 1e-9)), 1)
    weights.feature_state.pop("duals", None)  # They are worked out again, for the new steps.


def evicted(model: FittedModel, clock: int, latest: int) -> FittedModel:
    """The model within its limits. `latest` is the size of the last batch, within which no value is staler."""
    weights, settings = model.members[0], model.training.settings
    limit, half_life = settings.get("max_features"), settings.get("half_life")
    if not (limit or half_life):
        return model
    removable, idle = (
        model.encoder.removable(),
        np.maximum(clock - weights.feature_state["last_seen"], 0),
    )
    kept = ~removable | (idle <= _HALF_LIVES_UNSEEN * (half_life or np.inf))
    if limit and (excess := np.count_nonzero(kept & removable) - limit) > 0:
        worth = weights.counts / (1 + idle / max(latest, limit)) ** 2
        kept[np.argsort(np.where(kept & removable, worth, np.inf), kind="stable")[:excess]] = False
    if kept.all() or not kept.any():
        return model
    return dataclasses.replace(
        model,
        encoder=model.encoder.keep_features(kept),
        members=[weights.subset(np.flatnonzero(kept))],
    )
