"""How click data would be read, without training on it."""

from typing import Any

from factorloom._click.fit import with_model
from factorloom._fm.data.sources import Source
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import table_bytes
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._fm.registry import SOLVERS
from factorloom._fm.solvers import defaults
from factorloom._fm.training_data import TrainingData
from factorloom._runtime.threads import Workers


def preview(source: Source, roles: ClickColumns, threads: int | None) -> dict[str, Any]:
    """The label, each field's role and size, what is left out, and the size of the weights with default settings."""
    with Workers(threads) as workers:
        data = TrainingData(source, roles, None, 0, workers)
        encoder = data.encoder_builder.build_encoder(data.min_count, workers)
    target = data.target
    facts: dict[str, Any] = {"rows": data.size, "label": target.label, "task": target.task}
    if target.is_classification:
        facts |= {"positive_class": target.classes[1], "positive_share": target.mean}
    else:
        facts |= {"label_mean": target.mean, "label_deviation": target.deviation}
    usual = [with_model(TrainingSettings(solver=solver), source) for solver in SOLVERS]
    sizes = {str(each.model): defaults.n_factors(each, data) for each in usual}
    shapes = [
        Shape(model, encoder.n_features, encoder.n_fields, factors)
        for model, factors in sizes.items()
    ]
    return facts | {
        "features": encoder.n_features,
        "min_count": data.min_count,
        "dropped": {"rows with no weight or no impressions": data.n_weightless_rows}
        if data.n_weightless_rows
        else {},
        "left_out": data.encoder_builder.left_out,
        "fields": encoder.describe(),
        "models": [
            {
                "model": shape.model,
                "n_factors": shape.factors,
                "megabytes": table_bytes(shape) / 1e6,
            }
            for shape in shapes
        ],
    }
