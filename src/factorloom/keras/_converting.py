"""Converting between fitted estimators and Keras layers."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from factorloom._click.estimators import estimator_for
from factorloom._click.estimators.inputs import open_features
from factorloom._click.estimators.saved_params import record_parameters
from factorloom._fm.data.rows import ALL_ONES, EncodedRows, join_rows
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.memory import require_memory
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom.errors import InputError, TrainingError
from factorloom.keras._layers import FFMLayer, FMLayer

_LAYERS: dict[str | None, type[FMLayer | FFMLayer]] = {"FMLayer": FMLayer, "FFMLayer": FFMLayer}
_BYTES_PER_TOKEN = 13  # a feature, a field, a value and a mask


def encode(model: Any, X: Any) -> dict[str, np.ndarray]:
    """Encode raw rows as a layer's input, with a fitted estimator's encoder.

    The keys of the result depend only on the model, and not on the rows.
    """
    fitted = _fitted_model(model)
    with Workers(model.threads) as workers:
        source = Source(open_features(model, X))
        batches = [rows for _, rows in fitted.encode(source, (), workers)]
    no_rows = EncodedRows(np.zeros(1, np.int64), ALL_ONES)
    rows = join_rows(batches or [no_rows])

    encoder = fitted.encoder
    if not isinstance(encoder, TableEncoder):
        return _padded(rows, encoder.n_fields) | {"scales": rows.row_scales()[:, None]}
    if encoder.multi_valued.any():
        return _padded(rows, encoder.n_fields)
    return {"features": rows.features.astype(np.int32).reshape(rows.size, encoder.n_fields)}


def from_model(model: Any, *, weights: bool = True, **arguments: Any) -> FMLayer | FFMLayer:
    """Return the layer of a fitted FM or FFM. It outputs a logit, or a regressor's value.

    With `weights=False`, the layer has the same shape but is untrained. `arguments` are passed to
    the layer.
    """
    fitted = _fitted_model(model)
    layer_class = _layer_class(fitted)
    trained = fitted.members[0]
    shape = trained.shape
    mean, deviation = _label_scale(fitted)
    arguments.setdefault("bounds", fitted.target.bounds)
    layer = layer_class(
        shape.features,
        shape.fields,
        shape.factors,
        cross_scale=deviation * trained.cross_scale,
        **arguments,
    )
    if weights:
        layer.bias.assign(mean + deviation * trained.bias[:1])
        layer.linear.assign(deviation * trained.linear)
        layer.factors.assign(trained.factors[:].reshape(shape.features, -1))
    else:
        layer.bias.assign(np.full(1, mean, np.float32))
    return layer


def to_model(layer: FMLayer | FFMLayer, like: Any) -> Any:
    """Return a new estimator with a layer's weights, and the encoder and labels of `like`."""
    template = _fitted_model(like)
    _check_layer(layer, template)
    model = FittedModel(
        encoder=template.encoder,
        target=template.target,
        members=[_weights_of(layer, template)],
        link=template.link,
        training=TrainingRecord(
            columns=template.training.columns, settings={"imported_from": "Keras"}
        ),
        has_optimiser=False,
    )
    parameters = like.get_params() | {"n_factors": layer.n_factors}
    record_parameters(model, parameters, template.training.settings.get("seed", 0))
    return estimator_for(model)


def _padded(rows: EncodedRows, n_fields: int) -> dict[str, np.ndarray]:
    """Return rows of different lengths as arrays, padded with tokens whose value is 0."""
    longest = int(rows.lengths.max(initial=1))
    require_memory(
        _BYTES_PER_TOKEN * rows.size * longest,
        f"{rows.size:,} rows padded to {longest:,} tokens",
        "encode them in parts",
    )
    is_token = np.arange(longest) < rows.lengths[:, None]
    features = np.zeros(is_token.shape, np.int32)
    fields = np.zeros(is_token.shape, np.int32)
    values = np.zeros(is_token.shape, np.float32)
    features[is_token] = rows.features
    fields[is_token] = np.minimum(rows.token_fields(), n_fields - 1)  # libsvm rows are one field.
    values[is_token] = rows.token_values()
    return {"features": features, "fields": fields, "values": values}


def _fitted_model(estimator: Any) -> FittedModel:
    if not hasattr(estimator, "predict_row"):
        given = type(estimator).__name__
        raise InputError(f"expected a fitted click estimator, such as FFMClassifier, not {given}")
    check_is_fitted(estimator)
    return estimator._model


def _layer_class(model: FittedModel) -> type[FMLayer | FFMLayer]:
    """Return the class of layer that can hold a model, or raise an error if none can."""
    if model.target.is_multiclass:
        raise InputError("a model of three or more classes has no Keras layer")
    is_from_gibbs = len(model.members) > 1 or model.link == "probit"
    if is_from_gibbs or model.architecture.keras_layer not in _LAYERS:
        raise InputError(
            "only an fm or ffm with factors, and not from Gibbs sampling, has a Keras layer"
        )
    if model.encoder.offset:
        raise InputError(Message("a model with an `offset` or an `exposure` has no Keras layer"))
    return _LAYERS[model.architecture.keras_layer]


def _check_layer(layer: FMLayer | FFMLayer, model: FittedModel) -> None:
    layer_class = _layer_class(model)
    shape = model.members[0].shape
    if (
        type(layer) is not layer_class
        or layer.n_features != shape.features
        or layer.n_fields != shape.fields
    ):
        raise InputError(
            f"the model needs an {layer_class.__name__} of {shape.features:,} features "
            f"and {shape.fields:,} fields"
        )


def _weights_of(layer: FMLayer | FFMLayer, template: FittedModel) -> Weights:
    """Return a layer's weights in the layout and on the label scale of `template`."""
    bias = layer.bias.numpy()
    linear = layer.linear.numpy()
    factors = layer.factors.numpy()
    if not all(np.isfinite(array).all() for array in (bias, linear, factors)):
        raise TrainingError("the layer holds a weight that is not finite: its training diverged")
    mean, deviation = _label_scale(template)
    shape = template.members[0].shape._replace(factors=layer.n_factors)
    weights = Weights.zeros(shape, layer.cross_scale / deviation)
    weights.bias[:1] = (bias - mean) / deviation
    weights.linear[:] = linear / deviation
    weights.factors[:] = factors.reshape(weights.factors.shape)
    return weights


def _label_scale(model: FittedModel) -> tuple[float, float]:
    """Return the mean and the standard deviation by which the model's labels were standardised."""
    if model.link == "identity":
        return model.target.mean, model.target.deviation
    return (math.log(model.target.unit) if model.link == "log" else 0.0), 1.0
