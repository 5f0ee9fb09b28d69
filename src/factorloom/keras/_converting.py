"""Between fitted estimators and layers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from factorloom._click.estimators import estimator_for
from factorloom._click.estimators.inputs import open_features
from factorloom._click.estimators.saved_params import remember
from factorloom._fm.data.rows import ALL_ONES, EncodedRows, join_rows
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.memory import require_memory
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError, TrainingError
from factorloom.keras._layers import FFMLayer, FMLayer

_LAYERS: dict[str | None, type[FMLayer | FFMLayer]] = {
    layer.__name__: layer for layer in (FMLayer, FFMLayer)
}


def encode(model: Any, X: Any) -> dict[str, np.ndarray]:
    """Raw rows as a layer's input, by a fitted estimator's encoder. The keys depend on the model alone."""
    fitted = _click_model(model)
    with Workers(model.threads) as workers:
        parts = [
            rows
            for _, rows in fitted.encode(
                Source(open_features(model, X, fitting=False)), (), workers
            )
        ]
    rows, encoder = (
        join_rows(parts or [EncodedRows(np.zeros(1, np.int64), ALL_ONES)]),
        fitted.encoder,
    )
    if isinstance(encoder, TableEncoder) and not encoder.multi_valued.any():
        return {"features": rows.features.astype(np.int32).reshape(rows.size, encoder.n_fields)}
    longest = int(rows.lengths.max(initial=1))
    require_memory(
        13 * rows.size * longest,
        f"{rows.size:,} rows padded to {longest:,} tokens",
        "encode them in parts",
    )
    used = np.arange(longest) < rows.lengths[:, None]
    inputs = {name: np.zeros(used.shape, np.int32) for name in ("features", "fields")}
    inputs["values"] = np.zeros(used.shape, np.float32)
    inputs["features"][used], inputs["values"][used] = rows.features, rows.token_values()
    inputs["fields"][used] = np.minimum(
        rows.token_fields(), encoder.n_fields - 1
    )  # libsvm rows are one field.
    return (
        inputs
        if isinstance(encoder, TableEncoder)
        else inputs | {"scales": rows.row_scales()[:, None]}
    )


def from_model(model: Any, *, weights: bool = True, **arguments: Any) -> FMLayer | FFMLayer:
    """The layer of a fitted FM or FFM. It gives a classifier's logit, or a regressor's value.

    With `weights=False` it has the same shape, but is untrained. `arguments` go to the layer.
    """
    fitted = _click_model(model)
    own, kind = _convertible(fitted)
    mean, deviation = _label_scale(fitted)
    shape, arguments = own.shape, {"bounds": fitted.target.bounds} | arguments
    layer = kind(
        shape.features,
        shape.fields,
        shape.factors,
        cross_scale=deviation * own.cross_scale,
        **arguments,
    )
    if weights:
        layer.linear.assign(deviation * own.linear)
        layer.factors.assign(own.factors[:].reshape(shape.features, -1))
    layer.bias.assign(mean + deviation * own.bias[:1] * weights)
    return layer


def to_model(layer: FMLayer | FFMLayer, like: Any) -> Any:
    """A new estimator with a layer's weights, and the encoder and labels of the estimator `like`."""
    fitted = _click_model(like)
    own, kind = _convertible(fitted)
    if type(layer) is not kind or (layer.n_features, layer.n_fields) != (
        own.shape.features,
        own.shape.fields,
    ):
        raise InputError(
            f"the model needs an {kind.__name__} of {own.shape.features:,} features and {own.shape.fields:,} fields"
        )
    bias, linear, factors = (
        variable.numpy() for variable in (layer.bias, layer.linear, layer.factors)
    )
    if not all(np.isfinite(array).all() for array in (bias, linear, factors)):
        raise TrainingError("the layer holds a weight that is not finite: its training diverged")
    mean, deviation = _label_scale(fitted)
    learnt = Weights.zeros(
        own.shape._replace(factors=layer.n_factors), layer.cross_scale / deviation
    )
    learnt.bias[:1], learnt.linear[:] = (bias - mean) / deviation, linear / deviation
    learnt.factors[:] = factors.reshape(learnt.factors.shape)
    training = TrainingRecord(columns=fitted.training.columns, settings={"imported_from": "Keras"})
    model = FittedModel(fitted.encoder, fitted.target, [learnt], fitted.link, training, False)
    remember(
        model,
        like.get_params() | {"n_factors": layer.n_factors},
        fitted.training.settings.get("seed", 0),
    )
    return estimator_for(model)


def _click_model(model: Any) -> FittedModel:
    if not hasattr(model, "predict_row"):
        raise InputError(
            f"expected a fitted click estimator, such as FFMClassifier, not {type(model).__name__}"
        )
    check_is_fitted(model)
    return model._model


def _convertible(model: FittedModel) -> tuple[Weights, type[FMLayer | FFMLayer]]:
    weights = model.members[0]
    if (
        model.architecture.keras_layer not in _LAYERS
        or len(model.members) > 1
        or model.link == "probit"
    ):
        raise InputError(
            "only an fm or ffm with factors, and not from Gibbs sampling, has a Keras layer"
        )
    if model.encoder.offset:
        raise InputError("a model with an `offset` has no Keras layer")
    return weights, _LAYERS[model.architecture.keras_layer]


def _label_scale(model: FittedModel) -> tuple[float, float]:
    """A regressor's own weights predict a standardised label."""
    return (model.target.mean, model.target.deviation) if model.link == "identity" else (0.0, 1.0)
