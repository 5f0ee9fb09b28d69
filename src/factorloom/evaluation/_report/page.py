"""The page that every report is made of: one HTML file that holds its own styles, scripts and data."""

import base64
import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from factorloom import __version__
from factorloom._runtime.files import PathLike, atomic_write

BLUE, ORANGE, GREEN, GREY = "#2458b3", "#d9701a", "#1b8a6b", "#98a2b3"
PALE_BLUE, PINK, INK = "#8fb4ec", "#b0418f", "#3a4455"
SHADES = [[0, "#f7f9fc"], [1, BLUE]]
_IN_THE_DARK = {
    BLUE: "#7aa7f0",
    PALE_BLUE: "#3f639f",
    GREEN: "#3cc39b",
    PINK: "#e888cc",
    INK: "#c5cddb",
    GREY: "#7d8899",
}
_IN_THE_DARK |= {
    "#f7f9fc": "#1f2836",
    "#eceff3": "#28313f",
    "#cfd5de": "#465267",
    "#5b6575": "#a3aebf",
    "#1d2430": "#e4e9f1",
}
_IN_THE_DARK |= {"#ffffff": "#1a212c", "#2b2a6b": "#8785e0"}
_LINE_STYLES = [
    ("solid", "circle"),
    ("dash", "square"),
    ("dot", "diamond"),
    ("dashdot", "x"),
    ("longdash", "triangle-up"),
]

_MARKUP = ("hovertemplate", "texttemplate")
_AXIS = {
    "automargin": True,
    "gridcolor": "#eceff3",
    "linecolor": "#cfd5de",
    "zeroline": False,
    "title": {"standoff": 8, "font": {"size": 12, "color": "#5b6575"}},
}
_THEME = {
    "autotypenumbers": "strict",
    "colorway": [BLUE],
    "paper_bgcolor": "#ffffff",
    "plot_bgcolor": "#ffffff",
    "font": {
        "family": "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif",
        "size": 12,
        "color": "#1d2430",
    },
    "hoverlabel": {
        "bgcolor": "#ffffff",
        "bordercolor": "#cfd5de",
        "font": {"color": "#1d2430"},
        "namelength": -1,
    },
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
    "modebar": {"orientation": "v"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


@dataclass(frozen=True)
class Plot:
    """Plotly's traces and layout, as plain values or NumPy arrays.

    Every text is shown as it is written, except templates: keep users' text out of those.
    """

    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    """One plot, or several by name with a button for each. Two charts that are not `wide` share a row."""

    title: str
    plots: Plot | Mapping[str, Plot]
    note: str = ""
    height: int = 340
    wide: bool = False

    @property
    def views(self) -> dict[str, Any]:
        plots = {"": self.plots} if isinstance(self.plots, Plot) else self.plots
        return {
            name: _inert({"data": plot.traces, "layout": plot.layout})
            for name, plot in plots.items()
        }


@dataclass(frozen=True)
class DataTable:
    """Records, whose keys are the headings. A `folded` table opens on a click."""

    title: str
    records: Sequence[Mapping[str, Any]]
    note: str = ""
    wide: bool = True
    folded: bool = False

    @property
    def columns(self) -> dict[str, bool]:
        """Each heading, and whether its column holds numbers."""
        names = dict.fromkeys(name for record in self.records for name in record)
        return {
            name: not any(isinstance(record.get(name), str) for record in self.records)
            for name in names
        }


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Chart | DataTable]
    text: str = ""


@dataclass(frozen=True)
class Page:
    """`lead` is the finding in a sentence, and `facts` are the few figures shown large beneath it."""

    title: str
    subject: str
    lead: str
    facts: Mapping[str, Any]
    sections: Sequence[Section]

    def write(self, path: PathLike) -> None:
        """Write the page. Sections with no block are left out."""
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "assets"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        templates.filters["cell"] = _cell
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        text = templates.get_template("page.html").render(
            page=self,
            sections=[section for section in self.sections if section.blocks],
            theme=_THEME,
            plotly=base64.b64encode(
                (files(__package__) / "assets" / "vendor" / "plotly.js.gz").read_bytes()
            ).decode(),
            dark=_IN_THE_DARK,
            version=__version__,
        )
        with atomic_write(path) as file:
            file.write(text.encode(errors="replace"))


def told_apart(colours: Sequence[str]) -> list[dict[str, Any]]:
    """A style for each line. A colour has one meaning, so lines that share one differ in their dashes and marks."""
    styles = [
        _LINE_STYLES[colours[:at].count(colour) % len(_LINE_STYLES)]
        for at, colour in enumerate(colours)
    ]
    return [
        {
            "mode": "lines+markers",
            "line": {"color": colour, "dash": dash},
            "marker": {"size": 5, "symbol": symbol},
        }
        for colour, (dash, symbol) in zip(colours, styles, strict=True)
    ]


def whiskers(values: Any, intervals: Any) -> dict[str, Any]:
    low, high = np.array(intervals).T
    return {
        "array": high - values,
        "arrayminus": values - low,
        "color": INK,
        "thickness": 1,
        "width": 2,
    }


def _inert(value: Any) -> Any:
    """Values that JSON can hold, with texts that Plotly will not read as its own markup."""
    match value:
        case np.ndarray() | np.generic():
            return _inert(value.tolist())
        case Mapping():
            return {key: item if key in _MARKUP else _inert(item) for key, item in value.items()}
        case list() | tuple():
            return [_inert(item) for item in value]
        case str():
            return html.escape(value, quote=False)
        case float():
            return float(f"{value:.9g}") if math.isfinite(value) else None
    return value


def _cell(value: Any) -> str:
    match value:
        case None:
            return "–"
        case int() | np.integer():
            return f"{value:,}"
        case float() | np.floating():
            return (
                f"{value:.4f}" if 1e-3 <= abs(float(value)) < 10 or value == 0 else f"{value:,.6g}"
            )
    return str(value)
