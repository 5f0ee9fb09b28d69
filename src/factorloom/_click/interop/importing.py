"""Converting a model of libffm or xLearn into one of ours that gives the same predictions."""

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
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom.errors import InputError

_FEATURES_PER_CHUNK = 4096


def import_model(
    path: PathLike,
    task: str | None = None,
    normalise: bool | None = None,
    data: Source | None = None,
) -> FittedModel:
    """Read another tool's model file.

    `task` and `normalise` supply what the file does not record. `data` is libffm text that shows
    which field each feature is in.
    """
    peer = read_peer_model(path)
    if task not in (None, "classification", "regression"):
        raise InputError(
            Message("`task` takes classification or regression, not {task!r}", task=task)
        )
    _check_option(path, "task", given=task, stored=peer.task)
    _check_option(path, "normalise", given=normalise, stored=peer.normalised)
    task = _resolve_task(peer, task)
    normalised = _resolve_normalised(peer, normalise)

    weights = _copy_weights(peer, path)
    encoder = _make_encoder(peer, weights.shape, normalised, data)
    classes, link = ((0, 1), "logit") if task == "classification" else ((), "identity")
    training = TrainingRecord(settings={"imported_from": peer.tool, "normalised": normalised})
    return FittedModel(
        encoder, Target(task, "label", classes), [weights], link, training, has_optimiser=False
    )


def _check_option(path: PathLike, name: str, given: object, stored: object) -> None:
    if given is not None and stored is not None and given != stored:
        raise InputError(
            Message(
                "{path} itself says {stored!r} for `{name}`; drop the flag",
                path=path,
                stored=stored,
                name=name,
            )
        )


def _resolve_task(peer: PeerModel, task: str | None) -> str:
    if task is None and peer.task is None:
        warn(
            Message(
                "The file does not record its task: taking classification. "
                "If it was not, pass `task='regression'`"
            )
        )
    return task or peer.task or "classification"


def _resolve_normalised(peer: PeerModel, normalise: bool | None) -> bool:
    if peer.model == "linear":
        return False  # xLearn never normalises the rows of a linear model, even when asked to.
    if peer.normalised is not None:
        return peer.normalised
    if normalise is not None:
        return bool(normalise)
    warn(
        Message(
            "The file does not record whether rows were normalised: taking yes, as xLearn does; "
            "see `normalise=False`"
        )
    )
    return True


def _copy_weights(peer: PeerModel, path: PathLike) -> Weights:
    n_features = len(peer.linear)
    n_fields = peer.factors.shape[1] if peer.is_field_aware else 1
    if peer.n_factors > MAX_FACTORS or n_fields > MAX_FIELD:
        raise InputError(
            f"{path} is past the limit of {MAX_FACTORS:,} factors or of {MAX_FIELD:,} fields"
        )
    weights = Weights.zeros(Shape(peer.model, n_features, n_fields, peer.n_factors), 1.0)
    weights.bias[0] = peer.bias
    weights.linear[:] = peer.linear
    for start in range(0, n_features, _FEATURES_PER_CHUNK):
        chunk = slice(start, start + _FEATURES_PER_CHUNK)
        factors = peer.factors[chunk]
        if peer.is_field_aware:  # Join each vector's blocks, and drop its padding.
            factors = factors.reshape(len(factors), n_fields, -1)[:, :, : peer.n_factors]
        weights.factors[chunk] = factors
        if not (np.isfinite(weights.table[chunk]).all() and np.isfinite(weights.bias[0])):
            raise InputError(
                f"{path} holds a weight that is not finite: its training diverged, or it is damaged"
            )
    return weights


def _make_encoder(
    peer: PeerModel, shape: Shape, normalised: bool, data: Source | None
) -> SparseEncoder:
    """Return an encoder that keeps the tool's feature ids, and scales rows as the tool does."""
    if not normalised:
        norm = "none"
    elif peer.is_field_aware:
        norm = "unit"
    else:
        norm = "unit-squared"
    if data and peer.is_field_aware:
        feature_fields = _read_feature_fields(data, shape)
    else:
        feature_fields = np.zeros(shape.features, np.uint16)
    feature_ids = np.arange(shape.features, dtype=np.uint64)
    field_ids = np.arange(shape.fields if peer.is_field_aware else 0, dtype=np.uint16)
    return SparseEncoder(feature_ids, feature_fields, field_ids, ALL_ONES, norm=norm)


def _read_feature_fields(data: Source, shape: Shape) -> np.ndarray:
    """Return the field in which each feature appears, or 0 for a feature that does not."""
    if not (data.is_sparse and data.has_fields):
        raise InputError(Message("`data` takes libffm text, which {data} is not", data=data.name))
    feature_fields = np.zeros(shape.features, np.uint16)
    for batch in data.batches([], "Reading"):
        assert isinstance(batch, SparseBatch)
        features = batch.tokens.features
        fields = batch.tokens.token_fields()
        is_known = (features < shape.features) & (fields < shape.fields)
        feature_fields[features[is_known]] = fields[is_known]
    return feature_fields
