"""Charts of what TenMF's settings do, and of what a fit learns."""

import dataclasses

import numpy as np

from factorloom.evaluation._places.summaries import Figures, measured, study_rows
from factorloom.evaluation._report.page import (
    BLUE,
    PINK,
    Chart,
    DataTable,
    Plot,
    Section,
    told_apart,
    whiskers,
)
from factorloom.evaluation._report.places.comparison import LABELS

# The title of each setting's chart, and of its axis.
_SETTINGS = {
    "slots": ("Width of a slot", "slots a day"),
    "n_factors": ("Rank", "factors"),
    "l2": ("Weight of the factors' size", "l2"),
    "social": ("Weight of the social graph", "social"),
    "spatial": ("Weight of the spatial graph", "spatial"),
    "temporal": ("Weight of the temporal graph", "temporal"),
    "solver": ("Solver", "solver"),
}
_NAME_LETTERS = 24
_NOTES = {"slots": "The test uses slots of the same width, so a wider slot has more right answers."}


def listed(settings: Figures) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())


def curves(study: Figures) -> Section:
    charts, rows = [], []
    for setting, curve in study["curves"].items():
        rows += [
            {"setting": setting, "value": row.pop(setting)} | row
            for row in study_rows(setting, curve)
        ]
        if points := measured(curve):
            title, axis = _SETTINGS[setting]
            plots = {label: _curve(points, measure, axis) for measure, label in LABELS.items()}
            charts.append(Chart(title, plots, _NOTES.get(setting, ""), 280))
    text = f"One setting of {study['model']} moves at a time, from: {listed(study['settings'])}. Intervals are 95%."
    return Section(
        "Studies",
        [*_filling_rows(charts), DataTable("Every point", rows, folded=len(charts) > 1)],
        text,
    )


def _filling_rows(charts: list[Chart]) -> list[Chart]:
    return [*charts[:-1], dataclasses.replace(charts[-1], wide=True)] if len(charts) % 2 else charts


def _curve(points: list[Figures], measure: str, axis: str) -> Plot:
    x, y = [str(point["value"]) for point in points], np.array([point[measure] for point in points])
    low, high = np.array(intervals := [point["intervals"][measure] for point in points]).T
    line = {
        "x": x,
        "y": y,
        "marker": {"color": BLUE, "size": 7},
        "hovertemplate": "%{x}: %{y:.4f}<extra></extra>",
    }
    if axis == "solver" or len(points) == 1:
        traces = [
            line
            | {
                "type": "bar",
                "width": 0.5,
                "marker": {"color": BLUE},
                "error_y": whiskers(y, intervals),
            }
        ]
    else:
        band = {
            "x": x + x[::-1],
            "y": np.r_[high, low[::-1]],
            "fill": "toself",
            "fillcolor": "rgba(36,88,179,0.12)",
        }
        traces = [band | {"mode": "none", "hoverinfo": "skip"}, line | {"mode": "lines+markers"}]
    up = {"title": {"text": LABELS[measure]}, "rangemode": "tozero"}
    return Plot(
        traces,
        {"xaxis": {"title": {"text": axis}, "type": "category"}, "yaxis": up, "showlegend": False},
    )


def convergence(fits: dict[str, Figures], study: Figures | None) -> Section:
    points = measured(study["curves"].get("solver", [])) if study else []
    solvers = {
        point["value"]: point["decomposition"] for point in points if "decomposition" in point
    }
    charts = []
    if solvers:
        plots = {"By sweep": _losses(solvers, timed=False), "By time": _losses(solvers, timed=True)}
        charts.append(
            Chart(
                "Loss by solver", plots, "All start from the same factors, whose loss is not shown."
            )
        )
    if fits and not (solvers and len(fits) == 1):
        shares = {
            name: fit | {"losses": np.divide(fit["losses"], fit["losses"][-1])}
            for name, fit in fits.items()
        }
        note = "Each has an objective of its own, so the loss is a multiple of its last value."
        charts.append(Chart("Loss by fit", _losses(shares, timed=False), note))
    return Section("Convergence", _filling_rows(charts))


def _losses(fits: dict[str, Figures], *, timed: bool) -> Plot:
    lines = [
        {"name": name, "y": fit["losses"][1:], **style}
        | ({"x": np.cumsum(fit["seconds"])} if timed else {"x0": 1})
        for (name, fit), style in zip(fits.items(), told_apart([BLUE] * len(fits)), strict=True)
    ]
    axes = {
        "xaxis": {"title": {"text": "seconds" if timed else "sweeps"}},
        "yaxis": {"title": {"text": "loss"}},
    }
    return Plot(
        lines, axes | {"showlegend": True, "hovermode": "closest" if timed else "x unified"}
    )


def profiles(fits: dict[str, Figures]) -> Section:
    plots = {name: _profiles(fit["components"]) for name, fit in fits.items() if fit["components"]}
    note = "Each is named by its top places and scaled to its own peak. Below the line, it counts against them."
    charts = [Chart("The strongest components", plots, note, 680, wide=True)] if plots else []
    return Section(
        "Hour profiles", charts, "A component ties some users to some places at some hours."
    )


def _profiles(components: list[Figures]) -> Plot:
    """One strip for each component, in order of the hour at which it peaks."""
    traces, names = [], []
    for row, component in enumerate(
        sorted(components, key=lambda each: -np.argmax(each["profile"]))
    ):
        profile = np.array(component["profile"])
        width, span = 24 / len(profile), 1 - min(profile.min(), 0)
        floor = row - 0.68 * min(profile.min(), 0) / span
        bars = {
            "type": "bar",
            "x": np.arange(len(profile)) * width,
            "y": 0.68 * profile / span,
            "base": floor,
        }
        bars |= {"offset": 0.04 * width, "width": 0.92 * width, "customdata": profile}
        bars["marker"] = {"color": np.where(profile < 0, PINK, BLUE)}
        traces.append(bars | {"hovertemplate": "hour %{x:.3~g}: %{customdata:.2f}<extra></extra>"})
        text = " · ".join(
            place if len(place) <= _NAME_LETTERS else place[:_NAME_LETTERS] + "…"
            for place in component["places"]
        )
        names.append(
            {
                "text": text,
                "x": 0,
                "y": row + 0.68,
                "xanchor": "left",
                "yanchor": "bottom",
                "showarrow": False,
            }
        )
    across = {"title": {"text": "hour of the day"}, "dtick": 3, "range": [0, 24], "showgrid": True}
    up = {"visible": False, "range": [-0.05, len(components)]}
    return Plot(
        traces,
        {
            "xaxis": across,
            "yaxis": up,
            "annotations": names,
            "showlegend": False,
            "barmode": "overlay",
        },
    )
