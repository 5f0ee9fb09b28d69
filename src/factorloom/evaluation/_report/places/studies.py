"""The section that shows how accuracy follows each setting of a study."""

import dataclasses

import numpy as np

from factorloom.evaluation._report.page import Chart, DataTable, Plot, Section
from factorloom.evaluation._report.places.comparison import CHARTED_METRICS
from factorloom.evaluation._report.style import BLUE, axis, error_bars, interval_band
from factorloom.evaluation._scores import Figures, metric_label
from factorloom.evaluation._summaries import format_settings, study_rows, successful_points

_CHART_TITLES = {
    "slots": "Width of a slot",
    "n_factors": "Rank",
    "l2": "Weight of the factors' size",
    "social": "Weight of the social graph",
    "spatial": "Weight of the spatial graph",
    "temporal": "Weight of the temporal graph",
    "solver": "Solver",
}
_AXIS_TITLES = {"slots": "slots a day", "n_factors": "factors"}
_NOTES = {"slots": "The test uses slots of the same width, so a wider slot has more right answers."}


def study_section(study: Figures) -> Section:
    charts = []
    rows = []
    for setting, curve in study["curves"].items():
        for row in study_rows(setting, curve):
            value = row.pop(setting)
            rows.append({"setting": setting, "value": value, **row})
        points = successful_points(curve)
        if points:
            plots = {metric_label(name): _curve(points, setting, name) for name in CHARTED_METRICS}
            charts.append(Chart(_CHART_TITLES[setting], plots, _NOTES.get(setting, ""), height=280))
    table = DataTable("Every point", rows, folded=len(charts) > 1)
    text = (
        f"One setting of {study['model']} moves at a time, from: "
        f"{format_settings(study['settings'])}. Intervals are 95%, over users."
    )
    return Section("Studies", [*widen_odd_one(charts), table], text)


def widen_odd_one(charts: list[Chart]) -> list[Chart]:
    """Charts stand two to a row. If the last would stand alone, make it fill its row."""
    if len(charts) % 2 == 0:
        return charts
    return [*charts[:-1], dataclasses.replace(charts[-1], wide=True)]


def _curve(points: list[Figures], setting: str, metric: str) -> Plot:
    """A line in a band, or bars where the values have no order."""
    labels = [str(point["value"]) for point in points]
    values = np.array([point[metric] for point in points])
    intervals = np.array([point["intervals"][metric] for point in points])
    trace = {"x": labels, "y": values, "hovertemplate": "%{x}: %{y:.4f}<extra></extra>"}
    if setting == "solver" or len(points) == 1:
        bars = {"type": "bar", "width": 0.5, "marker": {"color": BLUE}}
        traces = [trace | bars | {"error_y": error_bars(values, intervals)}]
    else:
        band = interval_band(labels, *intervals.T)
        traces = [band, trace | {"mode": "lines+markers", "marker": {"color": BLUE, "size": 7}}]
    layout = {
        "xaxis": axis(_AXIS_TITLES.get(setting, setting), type="category"),
        "yaxis": axis(metric_label(metric), rangemode="tozero"),
        "showlegend": False,
    }
    return Plot(traces, layout)
