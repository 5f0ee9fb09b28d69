"""The curves in a click model's report: learning, calibration, ROC and lift."""

from typing import Any

import numpy as np
import polars as pl

from factorloom._click.scoring import ScoredRows
from factorloom._fm.training_record import TrainingRecord
from factorloom._metrics.clicks import cumulative_sums
from factorloom.evaluation._clicks.segments import Outcomes, by_segment, outcomes_of, rate_interval
from factorloom.evaluation._report.page import Chart, Plot
from factorloom.evaluation._report.style import (
    BLUE,
    GREY,
    INK,
    PALE_BLUE,
    axis,
    error_bars,
    interval_band,
)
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
    if len(scored.model.training.history) > 1:
        charts.append(_learning_curve(scored.model.training, loss_name, constant_loss))
    outcomes = outcomes_of(scored.model.target, scored.labels, scored.predictions)
    charts.append(_calibration(scored, outcomes))
    if figures.get("auc") is not None:
        sums = cumulative_sums(outcomes.observed, outcomes.expected, scored.weights)
        charts += [_roc(sums, figures["rows"]), _lift(sums, figures["rows"])]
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


def _calibration(scored: ScoredRows, outcomes: Outcomes) -> Chart:
    edges = np.quantile(outcomes.expected, np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1])
    bins = by_segment(scored, pl.Series(np.searchsorted(edges, outcomes.expected).astype(str)))
    bins = bins.sort("prediction")
    predicted = bins["prediction"].to_numpy()
    actual = bins["label"].to_numpy()
    points = {
        "error_y": error_bars(actual, bins.select("label_low", "label_high").to_numpy(), BLUE),
        "customdata": bins["rows"].to_numpy(),
        "hovertemplate": "%{y:.4g} for %{x:.4g}, over %{customdata:,} rows<extra></extra>",
    }
    span = [min(predicted.min(), actual.min()), max(predicted.max(), actual.max())]
    mean_label = [np.average(outcomes.observed, weights=scored.weights)]
    constant = {"mode": "markers", "marker": {"size": 9, "color": GREY}}
    lines = [
        _line("model", predicted, actual, _MODEL_LINE) | _WITH_MARKERS | points,
        _line("perfect", span, span, _PERFECT_LINE),
        _line(_CONSTANT, mean_label, mean_label, _CONSTANT_LINE) | constant,
    ]
    plot = _plot(
        lines, outcomes.expected_key.replace("_", " "), outcomes.observed_key.replace("_", " ")
    )
    note = f"{len(scored.labels):,} rows in {len(bins)} bins by prediction, with 95% intervals."
    return Chart("Calibration", plot, note)


def _roc(sums: np.ndarray, n_rows: int) -> Chart:
    thresholds = np.unique(np.linspace(0, sums.shape[1] - 1, _ROC_POINTS).astype(int))
    weights, positives, _ = sums[:, thresholds]
    negatives = weights - positives
    lines = [
        _line("model", negatives / negatives[-1], positives / positives[-1], _MODEL_LINE),
        _line(_CONSTANT, [0, 1], [0, 1], _CONSTANT_LINE),
    ]
    plot = _plot(lines, "share of negatives", "share of positives")
    return Chart(
        "ROC",
        plot,
        f"As the threshold falls, over {n_rows:,} rows. The AUC at the top has its interval.",
    )


def _lift(sums: np.ndarray, n_rows: int) -> Chart:
    weights, positives, _ = sums
    shares = np.arange(1, 101) / 100
    lift = np.interp(shares, weights / weights[-1], positives / positives[-1]) / shares
    rate = positives[-1] / weights[-1]
    low, high = rate_interval(np.minimum(lift * rate, 1), shares * n_rows)
    lines = [
        interval_band(100 * shares, low / rate, high / rate),
        _line("model", 100 * shares, lift, _MODEL_LINE),
        _line(_CONSTANT, [1, 100], [1, 1], _CONSTANT_LINE),
    ]
    plot = _plot(lines, "best-scored rows, %", "lift")
    note = (
        f"The rate among the best-scored rows, over the rate among all {n_rows:,}, in a 95% band."
    )
    return Chart("Lift", plot, note)


def _line(name: str, x: Any, y: Any, style: dict[str, Any]) -> dict[str, Any]:
    return {"type": "scatter", "name": name, "x": x, "y": y, "mode": "lines", "line": style}


def _plot(lines: list[dict[str, Any]], x_title: str, y_title: str) -> Plot:
    return Plot(lines, {"xaxis": axis(x_title), "yaxis": axis(y_title)})
