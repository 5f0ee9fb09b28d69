"""The parts of a report, and how they become one HTML file with its own styles and scripts."""

import base64
import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np

from factorloom import __version__
from factorloom._runtime.files import PathLike, atomic_write
from factorloom.evaluation._report.style import DARK_COLOURS, THEME

# Plotly reads the texts under these keys as its own markup, so they must hold no user's text.
_TEMPLATE_KEYS = ("hovertemplate", "texttemplate")


class Estimate(NamedTuple):
    """A figure and its 95% interval. What is not known is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan


def estimate_of(figures: Mapping[str, Any], metric: str) -> Estimate:
    """Return a metric from figures that have their `intervals` beside them."""
    return Estimate(figures[metric], *figures["intervals"].get(metric, ()))


@dataclass(frozen=True)
class Plot:
    """Plotly's traces and layout, as plain values or NumPy arrays.

    Every text is shown as it is written, except in `hovertemplate` and `texttemplate`.
    """

    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    """One plot, or several by name with a button for each. Unless `wide`, it takes half a row."""

    title: str
    plots: Plot | Mapping[str, Plot]
    note: str = ""
    height: int = 340
    wide: bool = False

    @property
    def views(self) -> dict[str, Any]:
        """Each plot by name, as the page's script reads it."""
        plots = {"": self.plots} if isinstance(self.plots, Plot) else self.plots
        return {
            name: _to_safe_json({"data": plot.traces, "layout": plot.layout})
            for name, plot in plots.items()
        }


@dataclass(frozen=True)
class DataTable:
    """A table of records, whose keys are the headings. A `folded` table opens on a click."""

    title: str
    records: Sequence[Mapping[str, Any]]
    note: str = ""
    wide: bool = True
    folded: bool = False

    @property
    def columns(self) -> dict[str, bool]:
        """Each heading, and whether its column holds numbers."""
        is_numeric: dict[str, bool] = {}
        for record in self.records:
            for name, value in record.items():
                is_numeric[name] = is_numeric.get(name, True) and not isinstance(value, str)
        return is_numeric


Block = Chart | DataTable


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    text: str = ""


@dataclass(frozen=True)
class Page:
    """A report. `lead` states the finding, and `facts` are the few figures shown large below it."""

    title: str
    subject: str
    lead: str
    facts: Mapping[str, Any]
    sections: Sequence[Section]

    def write(self, path: PathLike) -> None:
        """Write the page, leaving out the sections that have no block."""
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "assets"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        templates.filters["cell"] = _format_cell
        templates.filters["interval"] = _format_interval
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        plotly = files(__package__) / "assets" / "vendor" / "plotly.js.gz"
        text = templates.get_template("page.html").render(
            page=self,
            sections=[section for section in self.sections if section.blocks],
            theme=THEME,
            plotly=base64.b64encode(plotly.read_bytes()).decode(),
            dark=DARK_COLOURS,
            version=__version__,
        )
        with atomic_write(path) as file:
            file.write(text.encode(errors="replace"))


def with_headings(record: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a record's JSON keys into headings, by putting spaces for underscores."""
    return {name.replace("_", " "): value for name, value in record.items()}


def _to_safe_json(value: Any) -> Any:
    """Convert to values that JSON can hold, and escape texts so that Plotly shows them as given."""
    match value:
        case np.ndarray() | np.generic():
            return _to_safe_json(value.tolist())
        case Mapping():
            return {
                key: item if key in _TEMPLATE_KEYS else _to_safe_json(item)
                for key, item in value.items()
            }
        case list() | tuple():
            return [_to_safe_json(item) for item in value]
        case str():
            return html.escape(value, quote=False)
        case float():
            return float(f"{value:.9g}") if math.isfinite(value) else None
    return value


def _format_cell(value: Any) -> str:
    match value:
        case Estimate():
            return _format_cell(value.value)
        case None:
            return "–"
        case int() | np.integer():
            return f"{value:,}"
        case float() | np.floating():
            return _format_number(float(value))
    return str(value)


def _format_interval(value: Any) -> str:
    if not isinstance(value, Estimate) or math.isnan(value.low + value.high):
        return ""
    return f"({_format_number(value.low)} to {_format_number(value.high)})"


def _format_number(number: float) -> str:
    """Four decimals suit most figures. No figure that a reader must compare has an exponent."""
    if math.isnan(number):
        return "–"
    if number == 0 or 1e-3 <= abs(number) < 10:
        return f"{number:.4f}"
    if 1e-9 <= abs(number) < 1e-3:
        return np.format_float_positional(number, 2, fractional=False)
    return f"{number:,.0f}" if 1e6 <= abs(number) < 1e15 else f"{number:,.6g}"
