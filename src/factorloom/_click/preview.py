"""How click data would be read, without training on it."""

from typing import Any

from factorloom._click import defaults
from factorloom._click.data.sources import Source
from factorloom._click.kernels.active import Shape
from factorloom._click.models.weights import table_bytes
from factorloom._click.params import Roles, Settings
from factorloom._click.training_data import TrainingData
from factorloom._runtime.threads import Workers


def preview(source: Source, roles: Roles, min_count: int | None, threads: int | None) -> dict[str, Any]:
    """The label, each field's role and size, what is left out, and the size of the weights with default settings."""
    asked = [Settings(model, min_count=min_count) for model in ("ffm", "fm")[not source.has_fields :]]
    with Workers(threads) as workers:
        corpus = TrainingData(source, roles, None, 0, workers)
        chosen = [defaults.first_choice(settings, corpus) for settings in asked]
        encoder, _ = corpus.survey.build(chosen[0].min_count or 1, workers)
    target = corpus.target
    facts: dict[str, Any] = {"rows": corpus.size, "label": target.label, "task": target.task}
    if target.is_classification:
        facts |= {"positive_class": target.classes[1], "positive_share": target.mean}
    else:
        facts |= {"label_mean": target.mean, "label_deviation": target.deviation}
    shapes = [Shape(str(each.model), encoder.n_features, encoder.n_fields, each.n_factors or 0) for each in chosen]
    return facts | {
        "features": encoder.n_features,
        "min_count": chosen[0].min_count,
        "dropped": {"rows with no weight or no impressions": corpus.weightless} if corpus.weightless else {},
        "left_out": corpus.survey.left_out,
        "fields": encoder.describe(),
        "models": [
            {"model": shape.model, "n_factors": shape.factors, "megabytes": table_bytes(shape) / 1e6}
            for shape in shapes
        ],
    }
