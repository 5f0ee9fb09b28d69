"""Charts of place models side by side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from factorloom._metrics.ranking import CUTOFFS, MAIN
from factorloom._poi.models.baselines import MODELS as BASELINES
from factorloom.evaluation._defaults import PAPER_MODEL
from factorloom.evaluation._places.summaries import Figures, comparison_rows
from factorloom.evaluation._report.page import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    SHADES,
    Chart,
    DataTable,
    Plot,
    Section,
    told_apart,
    whiskers,
)

HOUR_AXIS = {"title": {"text": "hour of the day"}, "dtick": 3, "range": [-0.5, 23.5]}
LABELS = {MAIN: "Recall@10", "precision@10": "Precision@10", "ndcg@10": "NDCG@10"}
_MODEL_AXIS = {
    "type": "category",
    "autorange": "reversed",
    "dtick": 1,
    "showgrid": False,
    "ticklabelstandoff": 4,
}
_LEADERS = 5


def overall(figures: Figures) -> Section:
    models = figures["models"]
    labels = LABELS | {"coverage@10": "Coverage@10", "fit_seconds": "Fit time"}
    paired = gains(models, figures["against"], LABELS[MAIN])
    blocks: list[Chart | DataTable] = [accuracy(models, labels, wide=not paired), *paired]
    blocks += [_by_length(models, "precision"), _by_length(models, "recall"), *_by_cut(figures)]
    lengths = [f"{measure}@{k}" for measure in ("precision", "recall") for k in CUTOFFS]
    rows = [
        {"model": name} | {measure: model[measure] for measure in lengths}
        for name, model in models.items()
    ]
    blocks += [
        DataTable("All models", comparison_rows(figures)),
        DataTable("Precision and recall at each length of list", rows, folded=True),
    ]
    return Section(
        "Comparison",
        blocks,
        "How often each model lists a place that the user then visits for the first time.",
    )


def accuracy(models: Figures, labels: dict[str, str], *, wide: bool) -> Chart:
    bars = {label: _bars(models, measure, label) for measure, label in labels.items()}
    note = "Baselines are grey, TenMF blue, the ranker orange and others green. Whiskers are 95% intervals over users."
    return Chart("Accuracy", bars, note, _height(models), wide)


def by_hour(figures: Figures) -> Section:
    models = figures["models"]
    hours = next(iter(models.values()))["by_slot"]["slot"]
    lines, grids = {}, {}
    for measure, label in LABELS.items():
        lines[label] = _lines(
            models, hours, lambda model, name=measure: model["by_slot"][name], HOUR_AXIS, label
        )
        cells = np.full((len(models), 24), np.nan)
        cells[:, hours] = [model["by_slot"][measure] for model in models.values()]
        grid = {"type": "heatmap", "z": cells, "y": list(models), "xgap": 1, "ygap": 1, "zmin": 0}
        grid |= {"colorscale": [SHADES[0], [1, INK]], "colorbar": {"thickness": 10}}
        grid["hovertemplate"] = "%{y} at %{x}:00: %{z:.4f}<extra></extra>"
        grids[label] = Plot(
            [grid], {"xaxis": HOUR_AXIS | {"showgrid": False}, "yaxis": _MODEL_AXIS}
        )
    blocks = [
        Chart("Accuracy by hour", lines, "Hours with few queries are noisy.", 380, wide=True),
        Chart("Every model by hour", grids, height=_height(models), wide=True),
    ]
    return Section("By hour", blocks)


def _height(models: Figures) -> int:
    return max(200, 70 + 21 * len(models))


def _colour(name: str) -> str:
    return (
        GREY
        if name in BASELINES
        else BLUE
        if name.startswith("tenmf")
        else ORANGE
        if name == "ranker"
        else GREEN
    )


def _bars(models: Figures, measure: str, label: str) -> Plot:
    values = [model[measure] for model in models.values()]
    bars: dict[str, Any] = {"type": "bar", "orientation": "h", "y": list(models), "x": values}
    bars |= {
        "marker": {"color": list(map(_colour, models))},
        "hovertemplate": "%{y}: %{x:.4f}<extra></extra>",
    }
    if all(measure in model["intervals"] for model in models.values()):
        bars["error_x"] = whiskers(
            values, [model["intervals"][measure] for model in models.values()]
        )
    title = "seconds for one fit" if measure == "fit_seconds" else label
    return Plot(
        [bars], {"xaxis": {"title": {"text": title}, "rangemode": "tozero"}, "yaxis": _MODEL_AXIS}
    )


def gains(models: Figures, against: str | None, label: str) -> list[Chart]:
    level = {"relative": 0.0, "relative_interval": (0.0, 0.0)}
    gains = {name: model.get("gain", level) for name, model in models.items()}
    if (
        against is None
        or len(gains) < 2
        or any(gain["relative"] is None for gain in gains.values())
    ):
        return []
    values = [gain["relative"] for gain in gains.values()]
    dots: dict[str, Any] = {
        "mode": "markers",
        "y": list(gains),
        "x": values,
        "hovertemplate": "%{y}: %{x:+.1%}<extra></extra>",
    }
    dots["marker"] = {"color": list(map(_colour, gains)), "size": 9}
    dots["error_x"] = whiskers(values, [gain["relative_interval"] for gain in gains.values()])
    axis = {
        "title": {"text": f"gain in {label}"},
        "tickformat": "+.0%",
        "zeroline": True,
        "zerolinecolor": INK,
    }
    plot = Plot([dots], {"xaxis": axis, "yaxis": _MODEL_AXIS | {"showgrid": True}})
    note = "Paired by query. Where the 95% interval crosses zero, the difference may be chance."
    return [Chart(f"Gain over {against}", plot, note, _height(models) + 34)]


def _lines(
    models: Figures, x: Sequence[Any], values: Callable[..., Any], axis: dict[str, Any], label: str
) -> Plot:
    """A line for each of the leading models, and for the paper's."""
    shown = [name for rank, name in enumerate(models) if rank < _LEADERS or name == PAPER_MODEL]
    lines = [
        {"name": name, "x": x, "y": values(models[name]), **style}
        for name, style in zip(shown, told_apart(list(map(_colour, shown))), strict=True)
    ]
    up = {"title": {"text": label}, "rangemode": "tozero", "hoverformat": ".4f"}
    return Plot(lines, {"xaxis": axis, "yaxis": up, "hovermode": "x unified", "showlegend": True})


def _by_length(models: Figures, measure: str) -> Chart:
    axis, label = {"title": {"text": "places listed"}, "tickvals": CUTOFFS}, measure.capitalize()
    plot = _lines(
        models, CUTOFFS, lambda model: [model[f"{measure}@{k}"] for k in CUTOFFS], axis, label
    )
    return Chart(f"{label} by length of list", plot)


def _by_cut(figures: Figures) -> list[Chart]:
    if len(figures["cuts"]) < 2:
        return []
    ends, axis = (
        [cut["trained_until"] for cut in figures["cuts"]],
        {"title": {"text": "trained until"}, "type": "date"},
    )
    plot = _lines(
        figures["models"],
        ends,
        lambda model: [cut[MAIN] for cut in model["by_cut"]],
        axis,
        LABELS[MAIN],
    )
    return [Chart("Accuracy at each cut in time", plot, wide=True)]
