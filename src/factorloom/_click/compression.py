"""A smaller model, for prediction alone: fewer bits for each weight, and fewer features."""

import dataclasses

import numpy as np

from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.coded_weights import CodedWeights
from factorloom._runtime.parameters import check_number
from factorloom.errors import InputError

_FEATURES_AT_ONCE = 8192


def shrunk(model: FittedModel, bits: int, min_count: int | None) -> FittedModel:
    """A value that is pruned is then treated as an unseen one."""
    if bits not in (8, 16):
        raise InputError(f"`bits` takes 8 or 16, not {bits!r}")
    if not model.architecture.can_be_rounded:
        raise InputError(
            f"{model.name} cannot be shrunk: its pairs are found by hashing its features' exact keys"
        )
    kept = ~_redundant(model)
    if min_count is not None:
        check_number("min_count", min_count, 1, 2**31)
        if not (uses := model.members[0].counts).any():
            raise InputError(
                "`min_count` needs the counts in the optimiser's state, which this model does not have"
            )
        kept &= uses.round() >= min_count
    kept |= ~model.encoder.removable()
    if not kept.any():
        raise InputError("no feature would be left; lower `min_count`")
    members: list = [
        CodedWeights.rounded(member, np.flatnonzero(kept), int(bits)) for member in model.members
    ]
    training = dataclasses.replace(model.training, history=[]).with_settings({"bits": int(bits)})
    return FittedModel(
        model.encoder.keep_features(kept), model.target, members, model.link, training, False
    )


def _redundant(model: FittedModel) -> np.ndarray:
    """The features whose loss would change no prediction: an L1 penalty and a blend's pooling leave such."""
    encoder, same = model.encoder, np.ones(model.encoder.n_features, bool)
    stand_ins = encoder.fallback_features() if isinstance(encoder, TableEncoder) else None
    if stand_ins is None:  # An unknown token would no longer count in its row's norm.
        return ~same
    for member in model.members:
        same &= member.linear == member.linear[stand_ins]
        for part in np.array_split(np.flatnonzero(same), 1 + len(same) // _FEATURES_AT_ONCE):
            equal = member.factors[part] == member.factors[stand_ins[part]]
            same[part] = equal.all(axis=tuple(range(1, equal.ndim)))
    return same
