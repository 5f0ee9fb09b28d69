"""The page that every report is made of: one HTML file that holds its own styles, scripts and data."""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from factorloom import __version__
from factorloom._runtime.files import PathLike, atomic_write

BLUE, ORANGE, GREEN, GREY = "#2458b3", "#d9701a", "#1b8a6b", "#98a2b3"
COLOURS = (BLUE, ORANGE, GREEN, "#b0418f", "#4aa8d8", "#8a6d1d", "#6b4fbb", "#c23b3b")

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
    "colorway": COLOURS,
    "font": {"family": "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif", "size": 12, "color": "#1d2430"},
    "hoverlabel": {"bgcolor": "white", "bordercolor": "#cfd5de", "font": {"color": "#1d2430"}, "namelength": -1},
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
        return {name: _inert({"data": plot.traces, "layout": plot.layout}) for name, plot in plots.items()}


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
        return {name: not any(isinstance(record.get(name), str) for record in self.records) for name in names}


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
            loader=jinja2.PackageLoader(__package__, "assets"), autoescape=True, undefined=jinja2.StrictUndefined
        )
        templates.filters["cell"] = _cell
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        text = templates.get_template("page.html").render(
            page=self,
            sections=[section for section in self.sections if section.blocks],
            theme=_THEME,
            plotly=get_plotlyjs(),
            version=__version__,
        )
        with atomic_write(path) as file:
            file.write(text.encode(errors="replace"))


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
            return f"{value:.4f}" if 1e-3 <= abs(float(value)) < 10 or value == 0 else f"{value:,.6g}"
    return str(value)
