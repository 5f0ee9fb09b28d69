"""The sections on TenMF's fits: how their losses fell, and the hour profiles that they learned."""

import numpy as np

from factorloom.evaluation._report.page import Chart, Plot, Section
from factorloom.evaluation._report.places.studies import widen_odd_one
from factorloom.evaluation._report.style import BLUE, PINK, axis, line_styles
from factorloom.evaluation._scores import RECALL, Figures
from factorloom.evaluation._summaries import successful_points

_MAX_NAME_LENGTH = 24

# The share of a component's strip that its bars fill. Its name stands in the rest.
_BAR_SHARE = 0.68


def decomposition_sections(figures: Figures) -> list[Section]:
    fits = _decompositions(figures["models"] if "models" in figures else _best_points(figures))
    solver_curve = figures.get("study", {}).get("curves", {}).get("solver", [])
    solvers = _decompositions({point["value"]: point for point in solver_curve})
    return [_convergence_section(fits, solvers), _profile_section(fits)]


def _decompositions(fits: dict[str, Figures]) -> dict[str, Figures]:
    return {name: fit["decomposition"] for name, fit in fits.items() if "decomposition" in fit}


def _best_points(figures: Figures) -> dict[str, Figures]:
    """The best fit on each curve of a study."""
    best_points = {}
    for setting, curve in figures["study"]["curves"].items():
        points = successful_points(curve)
        if points:
            best = max(points, key=lambda point: point[RECALL])
            best_points[f"{setting} {best['value']}"] = best
    return best_points


def _convergence_section(fits: dict[str, Figures], solvers: dict[str, Figures]) -> Section:
    charts = []
    if solvers:
        plots = {
            "By sweep": _loss_plot(solvers, by_time=False),
            "By time": _loss_plot(solvers, by_time=True),
        }
        note = "All start from the same factors, whose loss is not shown."
        charts.append(Chart("Loss by solver", plots, note))
    is_shown_already = bool(solvers) and len(fits) == 1
    if fits and not is_shown_already:
        relative = {
            name: {"losses": np.divide(fit["losses"], fit["losses"][-1])}
            for name, fit in fits.items()
        }
        note = "Each has an objective of its own, so the loss is a multiple of its last value."
        charts.append(Chart("Loss by fit", _loss_plot(relative, by_time=False), note))
    return Section("Convergence", widen_odd_one(charts))


def _loss_plot(fits: dict[str, Figures], *, by_time: bool) -> Plot:
    styles = line_styles([BLUE for _ in fits])
    lines = []
    for (name, fit), style in zip(fits.items(), styles, strict=True):
        losses = fit["losses"][1:]
        x = np.cumsum(fit["seconds"]) if by_time else np.arange(1, len(losses) + 1)
        lines.append({"name": name, "x": x, "y": losses, **style})
    layout = {
        "xaxis": axis("seconds" if by_time else "sweeps"),
        "yaxis": axis("loss"),
        "showlegend": True,
        "hovermode": "closest" if by_time else "x unified",
    }
    return Plot(lines, layout)


def _profile_section(fits: dict[str, Figures]) -> Section:
    plots = {name: _profiles(fit["components"]) for name, fit in fits.items() if fit["components"]}
    note = (
        "Each is named by its top places and scaled to its own peak. "
        "Below the line, it counts against them."
    )
    charts = [Chart("The strongest components", plots, note, 680, wide=True)] if plots else []
    text = "A component ties some users to some places at some hours."
    return Section("Hour profiles", charts, text)


def _profiles(components: list[Figures]) -> Plot:
    """One strip for each component, in order of the hour at which it peaks."""
    by_peak = sorted(components, key=lambda component: -np.argmax(component["profile"]))
    strips = []
    names = []
    for row, component in enumerate(by_peak):
        strips.append(_strip(np.array(component["profile"]), row))
        names.append(_strip_name(component["places"], row))
    layout = {
        "xaxis": axis("hour of the day", dtick=3, range=[0, 24], showgrid=True),
        "yaxis": {"visible": False, "range": [-0.05, len(components)]},
        "annotations": names,
        "showlegend": False,
        "barmode": "overlay",
    }
    return Plot(strips, layout)


def _strip(profile: np.ndarray, row: int) -> Figures:
    slot_hours = 24 / len(profile)
    depth = -min(profile.min(), 0)
    scale = _BAR_SHARE / (1 + depth)
    return {
        "type": "bar",
        "x": np.arange(len(profile)) * slot_hours,
        "y": scale * profile,
        "base": row + scale * depth,
        "offset": 0.04 * slot_hours,
        "width": 0.92 * slot_hours,
        "marker": {"color": np.where(profile < 0, PINK, BLUE)},
        "customdata": profile,
        "hovertemplate": "hour %{x:.3~g}: %{customdata:.2f}<extra></extra>",
    }


def _strip_name(places: list[str], row: int) -> Figures:
    return {
        "text": " · ".join(map(_shorten, places)),
        "x": 0,
        "y": row + _BAR_SHARE,
        "xanchor": "left",
        "yanchor": "bottom",
        "showarrow": False,
    }


def _shorten(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else name[:_MAX_NAME_LENGTH] + "…"
