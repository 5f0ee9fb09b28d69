"""Judging a model on labelled rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._click.model import ClickModel
from factorloom._click.sources import Source
from factorloom._click.target import LabelReader, guess_label
from factorloom._metrics.clicks import auc, log_loss, rmse
from factorloom.errors import InputError


@dataclass(frozen=True)
class Judged:
    """The labels and predictions of a file. The rows themselves were streamed, and are gone."""

    model: ClickModel
    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray | None

    def measures(self) -> dict[str, Any]:
        scored = self.labels, self.predictions, self.weights
        if self.model.target.is_classification:
            return {"rows": len(self.labels), "log_loss": log_loss(*scored), "auc": auc(*scored)}
        return {"rows": len(self.labels), "rmse": rmse(*scored)}


def judge(model: ClickModel, source: Source, label: str | None = None, threads: int | None = None) -> Judged:
    reader = label_reader(model, source, label)
    parts = [
        (*reader.read(batch), outputs.mean(axis=0)) for batch, outputs in model.predict(source, reader.columns, threads)
    ]
    if not parts:
        raise InputError(f"{source.name} has no rows")
    labels, weights, predictions = zip(*parts, strict=True)
    joined = None if weights[0] is None else np.concatenate(weights)
    if joined is not None and not joined.any():
        raise InputError(f"{source.name}: every row's weight is zero")
    return Judged(model, np.concatenate(labels), np.concatenate(predictions), joined)


def label_reader(model: ClickModel, source: Source, label: str | None) -> LabelReader:
    """The labels are in the named column, or the one trained on, or else the only one that the model does not use."""
    label, used = label or model.target.label, model.encoder.columns_in(source)
    if source.is_sparse:
        label = "label"
    elif label == "label" and not source.find(label) and len(source.table.columns) == len(used) + 1:
        label = guess_label(source, used)
    return LabelReader(source, dataclasses.replace(model.target, label=label))
