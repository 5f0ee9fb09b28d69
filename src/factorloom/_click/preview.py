"""Showing how click data would be read, without training on it."""

from typing import Any

from factorloom._click.model_choice import choose_model
from factorloom._fm.data.sources import Source
from factorloom._fm.model import Encoder
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import table_bytes
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._fm.registry import SOLVERS
from factorloom._fm.solvers import defaults
from factorloom._fm.training_data import TrainingData
from factorloom._runtime.threads import Workers


def preview(source: Source, columns: ClickColumns, threads: int | None) -> dict[str, Any]:
    """Return what `check` shows: the label, the fields, what is left out, and the models' sizes."""
    with Workers(threads) as workers:
        data = TrainingData(source, columns, valid=None, seed=0, workers=workers)
        encoder = data.build_encoder()
    target = data.target
    facts: dict[str, Any] = {"rows": data.size, "label": target.label, "task": target.task}
    if target.is_multiclass:
        facts["classes"] = list(target.classes)
    elif target.is_classification:
        facts |= {"positive_class": target.classes[1], "positive_share": target.mean}
    else:
        facts |= {"label_mean": target.mean, "label_deviation": target.deviation}
    dropped = {}
    if data.n_weightless_rows:
        dropped["rows with no weight or no impressions"] = data.n_weightless_rows
    return facts | {
        "features": encoder.n_features,
        "min_count": data.min_count,
        "dropped": dropped,
        "left_out": data.encoder_builder.left_out,
        "fields": encoder.describe(),
        "models": _default_model_sizes(data, encoder),
    }


def _default_model_sizes(data: TrainingData, encoder: Encoder) -> list[dict[str, Any]]:
    """Return the size of each model that some solver would train by default."""
    sizes = {}
    for solver in SOLVERS:
        settings = choose_model(TrainingSettings(solver=solver), data.source)
        model = str(settings.model)
        n_factors = defaults.n_factors(settings, data)
        n_bytes = table_bytes(Shape(model, encoder.n_features, encoder.n_fields, n_factors))
        n_bytes *= data.target.n_heads
        sizes[model] = {"model": model, "n_factors": n_factors, "megabytes": n_bytes / 1e6}
    return list(sizes.values())
