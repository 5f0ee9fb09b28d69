"""The report of a click model on labelled rows."""

from typing import Any

import numpy as np

from factorloom._click.evaluation import ScoredRows
from factorloom._metrics.clicks import best_first, log_loss, rmse
from factorloom._runtime.files import PathLike
from factorloom.evaluation._report.page import (
    BLUE,
    GREY,
    INK,
    PALE_BLUE,
    SHADES,
    Chart,
    DataTable,
    Page,
    Plot,
    Section,
)
from factorloom.evaluation._report.segments import by_column, worst_segments

_POINTS, _BINS = 200, 15
_FIELDS_SHOWN, _CROSSES_SHOWN = 40, 15
_CONSTANT = "constant prediction"


def write_report(path: PathLike, metrics: dict[str, Any], scored: ScoredRows, subject: str) -> None:
    """Draw the metrics of a result, and the curves behind them."""
    classifies = scored.model.target.is_classification
    measure, name, key = (
        (log_loss, "log loss", "log_loss") if classifies else (rmse, "RMSE", "rmse")
    )
    constant = measure(
        scored.labels, np.full(len(scored.labels), metrics["mean_label"]), scored.weights
    )
    sums = best_first(scored.labels, scored.predictions, scored.weights)
    accuracy = [*_learning(scored.model.training, name, constant), _calibration(sums)]
    accuracy += [_roc(sums), _lift(sums)] if metrics.get("auc") is not None else []
    base = "base rate" if classifies else "mean"
    gain = 1 - metrics[key] / constant if constant > 1e-9 else 0
    lead = (
        f"The {name} is {metrics[key]:.4f}, which is {abs(gain):.1%} {'below' if gain > 0 else 'above'} "
        f"the {constant:.4f} of always predicting these rows' {base}."
    )
    facts = {name: metrics[key], f"{name} of the {base}": constant}
    facts |= {"AUC": metrics["auc"]} if classifies else {}
    facts |= {"rows": metrics["rows"], "model": scored.model.name}
    worst = worst_segments(scored, name, base)
    if worst and worst[0].records:
        first = worst[0].records[0]
        lead += (
            f" It does worst for {first['segment']}: {first[name]:.4f} over {first['rows']:,} rows."
        )
    drift = metrics.get("drift")
    colours = f"Throughout, blue is the model, orange is what happened, and grey is the {base}."
    sections = [
        Section("Drift", [DataTable("Far from the training rows", drift)] if drift else []),
        Section("Where it does worst", [*worst, *by_column(scored, metrics, name)], colours),
        Section(
            "What it uses", [*_importance(scored, name), *_crosses(scored), *_interactions(scored)]
        ),
        Section("Accuracy", accuracy),
    ]
    Page("A click model evaluated", subject, lead, facts, sections).write(path)


def _line(name: str, x: Any, y: Any, colour: str = BLUE, mode: str = "lines") -> dict[str, Any]:
    style = {
        "color": colour,
        "dash": {GREY: "dash", INK: "dot"}.get(colour, "solid"),
        "width": 1 if colour == INK else 2,
    }
    return {
        "type": "scatter",
        "name": name,
        "x": x,
        "y": y,
        "mode": mode,
        "line": style,
        "marker": {"size": 5},
    }


def _plot(lines: list[dict[str, Any]], x: str, y: str) -> Plot:
    return Plot(lines, {"xaxis": {"title": {"text": x}}, "yaxis": {"title": {"text": y}}})


def _learning(training: dict[str, Any], name: str, constant: float) -> list[Chart]:
    if not (history := training.get("history")):
        return []
    epochs, ranks = (
        [each["epoch"] for each in history],
        "valid_softmax_loss" in training.get("validation", {}),
    )
    lines = [
        _line(part, epochs, [each[key] for each in history], colour, "lines+markers")
        for part, key, colour in (
            ("training", "train_loss", PALE_BLUE),
            ("validation", "valid_loss", BLUE),
        )
        if history[0][key] is not None
    ]
    lines += [] if ranks else [_line(_CONSTANT, [epochs[0], epochs[-1]], [constant] * 2, GREY)]
    note = f"From the fit, which kept epoch {training['best_epoch']}. The constant is measured on these rows."
    return [Chart("Learning curve", _plot(lines, "epoch", "softmax loss" if ranks else name), note)]


def _calibration(sums: np.ndarray) -> Chart:
    ends = np.unique(np.searchsorted(sums[0], np.linspace(0, sums[0, -1], _BINS + 1)))
    weight, labels, predictions = np.diff(sums[:, ends])
    predicted, actual, mean = predictions / weight, labels / weight, sums[1, -1] / sums[0, -1]
    span = [min(predicted.min(), actual.min()), max(predicted.max(), actual.max())]
    lines = [
        _line("model", predicted, actual, mode="lines+markers"),
        _line("perfect", span, span, INK),
    ]
    lines.append(
        _line(_CONSTANT, [mean], [mean], GREY, "markers") | {"marker": {"size": 9, "color": GREY}}
    )
    return Chart(
        "Calibration",
        _plot(lines, "mean prediction", "mean label"),
        "Rows in equal bins, by prediction.",
    )


def _roc(sums: np.ndarray) -> Chart:
    weight, positives, _ = sums[
        :, np.unique(np.linspace(0, sums.shape[1] - 1, _POINTS).astype(int))
    ]
    negatives = weight - positives
    lines = [
        _line("model", negatives / negatives[-1], positives / positives[-1]),
        _line(_CONSTANT, [0, 1], [0, 1], GREY),
    ]
    return Chart(
        "ROC", _plot(lines, "share of negatives", "share of positives"), "As the threshold falls."
    )


def _lift(sums: np.ndarray) -> Chart:
    shares = np.arange(1, 101) / 100
    lift = np.interp(shares, sums[0] / sums[0, -1], sums[1] / sums[1, -1]) / shares
    lines = [_line("model", 100 * shares, lift), _line(_CONSTANT, [1, 100], [1, 1], GREY)]
    note = "The rate among the best-scored rows, over the rate among all."
    return Chart("Lift", _plot(lines, "best-scored rows, %", "lift"), note)


def _importance(scored: ScoredRows, name: str) -> list[Chart]:
    if not scored.has_few_fields:
        return []
    fields, rises = scored.field_importance().head(_FIELDS_SHOWN)[:, :2]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rises.to_list(),
        "y": fields.to_list(),
        "marker": {"color": BLUE},
    }
    layout = {
        "xaxis": {"title": {"text": f"rise in {name}"}},
        "yaxis": {"type": "category", "dtick": 1, "autorange": "reversed"},
    }
    note = f"When the field's value is withheld, and replaced by the average one, over {scored.sample.size:,} rows."
    return [
        Chart(
            "Field importance",
            Plot([bars], layout),
            note,
            height=max(260, 120 + 18 * len(fields)),
            wide=True,
        )
    ]


def _interactions(scored: ScoredRows) -> list[Chart]:
    fields, strengths = scored.field_interactions()
    if not strengths.any():
        return []
    shown = np.argsort(-strengths.sum(axis=1), kind="stable")[:_FIELDS_SHOWN]
    names = [fields[field] for field in shown]
    cells = {"type": "heatmap", "x": names, "y": names, "z": strengths[np.ix_(shown, shown)]}
    cells |= {"colorscale": SHADES, "hovertemplate": "%{y} × %{x}: %{z:.3f}<extra></extra>"}
    axis = {"type": "category", "dtick": 1, "showgrid": False, "constrain": "domain"}
    plot = Plot([cells], {"xaxis": axis, "yaxis": axis | {"autorange": "reversed"}})
    note = "The standard deviation of what each pair of fields adds to the score, over a sample of the rows."
    return [
        Chart(
            "Interactions of fields", plot, note, height=max(380, 120 + 16 * len(names)), wide=True
        )
    ]


def _crosses(scored: ScoredRows) -> list[DataTable]:
    crosses, rows = scored.crosses(_CROSSES_SHOWN)
    note = f"Among the pairs of values that meet in {rows:,} of these rows. The effect is what a pair adds to the score."
    return (
        [
            DataTable(
                "Strongest crosses", crosses.rename({"contribution": "effect"}).to_dicts(), note
            )
        ]
        if crosses.height
        else []
    )
