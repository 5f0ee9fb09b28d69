"""A model of libffm or xLearn as one of ours, which scores the same sparse rows alike."""

import numpy as np

from factorloom._click.interop.peer_files import PeerModel, read_peer_model
from factorloom._fm.data.rows import ALL_ONES
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_parser import MAX_FIELD
from factorloom._fm.data.sparse_sources import SparseBatch
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import MAX_FACTORS
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import warn
from factorloom.errors import InputError

_ROWS_AT_ONCE = 4096


def import_model(
    path: PathLike,
    task: str | None = None,
    normalise: bool | None = None,
    data: Source | None = None,
) -> FittedModel:
    """`task` and `normalise` say what the file does not. `data` shows which field each feature is in."""
    peer = read_peer_model(path)
    if task not in (None, "classification", "regression"):
        raise InputError(f"`task` takes classification or regression, not {task!r}")
    for flag, asked, stored in (
        ("`task`", task, peer.task),
        ("`normalise`", normalise, peer.normalised),
    ):
        if None not in (asked, stored) and asked != stored:
            raise InputError(f"{path} itself says {stored!r} for {flag}; drop the flag")
    if task is None and peer.task is None:
        warn(
            "The file does not record its task: taking classification. If it was not, pass `task='regression'`"
        )
    linear = (
        peer.n_factors == 0
    )  # xLearn never scales the rows of its linear model, whatever it is asked.
    if normalise is None and peer.normalised is None and not linear:
        warn(
            "The file does not record whether rows were normalised: taking yes, as xLearn does; see `normalise=False`"
        )
    task, normalised = (
        task or peer.task or "classification",
        not linear and False not in (normalise, peer.normalised),
    )
    weights = _weights(peer, path)
    shape, field_aware = weights.shape, peer.is_field_aware
    encoder = SparseEncoder(
        np.arange(shape.features, dtype=np.uint64),
        _fields_in(data, shape) if data and field_aware else np.zeros(shape.features, np.uint16),
        np.arange(shape.fields if field_aware else 0, dtype=np.uint16),
        ALL_ONES,
        "none"
        if not normalised
        else "unit-squared"
        if peer.n_factors and not field_aware
        else "unit",
    )
    classes, link = ((0, 1), "logit") if task == "classification" else ((), "identity")
    training = {"settings": {"imported_from": peer.tool, "normalised": normalised}}
    return FittedModel(
        encoder, Target(task, "label", classes), [weights], link, training, has_optimiser=False
    )


def _weights(peer: PeerModel, path: PathLike) -> Weights:
    shape = Shape(
        peer.model,
        len(peer.linear),
        peer.factors.shape[1] if peer.is_field_aware else 1,
        peer.n_factors,
    )
    if shape.factors > MAX_FACTORS or shape.fields > MAX_FIELD:
        raise InputError(
            f"{path} is past the limit of {MAX_FACTORS:,} factors or of {MAX_FIELD:,} fields"
        )
    weights = Weights.zeros(shape, 1.0)
    weights.bias[0], weights.linear[:] = peer.bias, peer.linear
    for start in range(0, shape.features, _ROWS_AT_ONCE):
        part = peer.factors[(rows := slice(start, start + _ROWS_AT_ONCE))]
        weights.factors[rows] = (
            part.reshape(*part.shape[:2], -1)[:, :, : shape.factors]
            if peer.is_field_aware
            else part
        )
        if not (np.isfinite(weights.table[rows]).all() and np.isfinite(weights.bias[0])):
            raise InputError(
                f"{path} holds a weight that is not finite: its training diverged, or it is damaged"
            )
    return weights


def _fields_in(data: Source, shape: Shape) -> np.ndarray:
    if not (data.is_sparse and data.has_fields):
        raise InputError(f"`data` takes libffm text, which {data.name} is not")
    fields = np.zeros(shape.features, np.uint16)
    for batch in data.batches([], "Reading"):
        assert isinstance(batch, SparseBatch)
        ids, own = batch.tokens.features, batch.tokens.token_fields()
        known = (ids < shape.features) & (own < shape.fields)
        fields[ids[known]] = own[known]
    return fields
