"""Making a model smaller for prediction, by quantising its factors and pruning its features."""

import dataclasses

import numpy as np

from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.quantised_weights import QuantisedWeights
from factorloom._runtime.parameters import check_number
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

_FEATURES_PER_CHUNK = 8192


def shrink_model(model: FittedModel, bits: int, min_count: int | None) -> FittedModel:
    """Return a model that cannot be trained further. A pruned value is treated as unseen."""
    if bits not in (8, 16):
        raise InputError(Message("`bits` takes 8 or 16, not {bits!r}", bits=bits))
    if not model.architecture.can_be_quantised:
        raise InputError(
            f"{model.name} cannot be shrunk: "
            "its pairs are found by hashing its features' exact keys"
        )
    is_kept = ~_is_redundant(model)
    if min_count is not None:
        is_kept &= _is_frequent(model, min_count)
    is_kept |= ~model.encoder.removable()
    if not is_kept.any():
        raise InputError(Message("no feature would be left; lower `min_count`"))

    features = np.flatnonzero(is_kept)
    members: list = [
        QuantisedWeights.from_weights(member, features, int(bits)) for member in model.members
    ]
    record = dataclasses.replace(model.training, history=[]).with_settings({"bits": int(bits)})
    return FittedModel(
        encoder=model.encoder.keep_features(is_kept),
        target=model.target,
        members=members,
        link=model.link,
        training=record,
        has_optimiser=False,
    )


def _is_frequent(model: FittedModel, min_count: int) -> np.ndarray:
    check_number("min_count", min_count, 1, 2**31)
    counts = model.members[0].counts
    if not counts.any():
        raise InputError(
            Message(
                "`min_count` needs the counts in the optimiser's state, "
                "which this model does not have"
            )
        )
    return counts.round() >= min_count


def _is_redundant(model: FittedModel) -> np.ndarray:
    """Return which features have the same weights as their fallback, and so can go for free.

    An L1 penalty leaves such features, and so does a blend that pools rare values.
    """
    n_features = model.encoder.n_features
    if not isinstance(model.encoder, TableEncoder):
        return np.zeros(n_features, bool)  # Every sparse feature counts in its row's norm.
    fallbacks = model.encoder.fallback_features()
    is_same = model.encoder.acts_as_fallback()
    n_chunks = 1 + n_features // _FEATURES_PER_CHUNK
    for member in model.members:
        is_same &= member.linear == member.linear[fallbacks]
        for features in np.array_split(np.flatnonzero(is_same), n_chunks):
            equal = member.factors[features] == member.factors[fallbacks[features]]
            is_same[features] = equal.all(axis=tuple(range(1, equal.ndim)))
    return is_same
