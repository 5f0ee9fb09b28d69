"""The curves in a click model's report: learning, calibration, ROC and lift."""

from typing import Any

import numpy as np

from factorloom._click.scoring import ScoredRows
from factorloom._fm.training_record import TrainingRecord
from factorloom._metrics.clicks import cumulative_sums
from factorloom.evaluation._clicks.segments import Outcomes, outcomes_of
from factorloom.evaluation._report.page import Chart, Plot
from factorloom.evaluation._report.style import BLUE, GREY, INK, PALE_BLUE, axis
from factorloom.evaluation._scores import Figures

_ROC_POINTS = 200
_CALIBRATION_BINS = 15

_CONSTANT = "constant prediction"
_MODEL_LINE = {"color": BLUE, "width": 2}
_TRAINING_LINE = {"color": PALE_BLUE, "width": 2}
_CONSTANT_LINE = {"color": GREY, "dash": "dash", "width": 2}
_PERFECT_LINE = {"color": INK, "dash": "dot", "width": 1}
_WITH_MARKERS = {"mode": "lines+markers", "marker": {"size": 5}}


def accuracy_charts(
    scored: ScoredRows, figures: Figures, loss_name: str, constant_loss: float
) -> list[Chart]:
    """The curves that suit the model. ROC and lift need both classes."""
    charts = []
    if scored.model.training.history:
        charts.append(_learning_curve(scored.model.training, loss_name, constant_loss))
    outcomes = outcomes_of(scored.model.target, scored.labels, scored.predictions)
    sums = cumulative_sums(outcomes.observed, outcomes.expected, scored.weights)
    charts.append(_calibration(sums, outcomes))
    if figures.get("auc") is not None:
        charts += [_roc(sums), _lift(sums)]
    return charts


def _learning_curve(training: TrainingRecord, loss_name: str, constant_loss: float) -> Chart:
    epochs = [epoch.epoch for epoch in training.history]
    train_losses = [epoch.train_loss for epoch in training.history]
    valid_losses = [epoch.valid_loss for epoch in training.history]
    lines = []
    if train_losses[0] is not None:
        lines.append(_line("training", epochs, train_losses, _TRAINING_LINE) | _WITH_MARKERS)
    if valid_losses[0] is not None:
        lines.append(_line("validation", epochs, valid_losses, _MODEL_LINE) | _WITH_MARKERS)
    if training.validation is not None and training.validation.measure == "softmax_loss":
        loss_name = "softmax loss"
    else:
        ends = [epochs[0], epochs[-1]]
        lines.append(_line(_CONSTANT, ends, [constant_loss, constant_loss], _CONSTANT_LINE))
    note = (
        f"From the fit, which kept epoch {training.best_epoch}. "
        "The constant is measured on these rows."
    )
    return Chart("Learning curve", _plot(lines, "epoch", loss_name), note)


def _calibration(sums: np.ndarray, outcomes: Outcomes) -> Chart:
    weights, labels, _ = sums
    edges = np.searchsorted(weights, np.linspace(0, weights[-1], _CALIBRATION_BINS + 1))
    bin_weights, bin_labels, bin_predictions = np.diff(sums[:, np.unique(edges)])
    predicted = bin_predictions / bin_weights
    actual = bin_labels / bin_weights
    span = [min(predicted.min(), actual.min()), max(predicted.max(), actual.max())]
    mean_label = [labels[-1] / weights[-1]]
    constant = {"mode": "markers", "marker": {"size": 9, "color": GREY}}
    lines = [
        _line("model", predicted, actual, _MODEL_LINE) | _WITH_MARKERS,
        _line("perfect", span, span, _PERFECT_LINE),
        _line(_CONSTANT, mean_label, mean_label, _CONSTANT_LINE) | constant,
    ]
    plot = _plot(
        lines, outcomes.expected_key.replace("_", " "), outcomes.observed_key.replace("_", " ")
    )
    return Chart("Calibration", plot, "Rows in equal bins, by prediction.")


def _roc(sums: np.ndarray) -> Chart:
    thresholds = np.unique(np.linspace(0, sums.shape[1] - 1, _ROC_POINTS).astype(int))
    weights, positives, _ = sums[:, thresholds]
    negatives = weights - positives
    lines = [
        _line("model", negatives / negatives[-1], positives / positives[-1], _MODEL_LINE),
        _line(_CONSTANT, [0, 1], [0, 1], _CONSTANT_LINE),
    ]
    plot = _plot(lines, "share of negatives", "share of positives")
    return Chart("ROC", plot, "As the threshold falls.")


def _lift(sums: np.ndarray) -> Chart:
    weights, positives, _ = sums
    shares = np.arange(1, 101) / 100
    lift = np.interp(shares, weights / weights[-1], positives / positives[-1]) / shares
    lines = [
        _line("model", 100 * shares, lift, _MODEL_LINE),
        _line(_CONSTANT, [1, 100], [1, 1], _CONSTANT_LINE),
    ]
    plot = _plot(lines, "best-scored rows, %", "lift")
    return Chart("Lift", plot, "The rate among the best-scored rows, over the rate among all.")


def _line(name: str, x: Any, y: Any, style: dict[str, Any]) -> dict[str, Any]:
    return {"type": "scatter", "name": name, "x": x, "y": y, "mode": "lines", "line": style}


def _plot(lines: list[dict[str, Any]], x_title: str, y_title: str) -> Plot:
    return Plot(lines, {"xaxis": axis(x_title), "yaxis": axis(y_title)})
