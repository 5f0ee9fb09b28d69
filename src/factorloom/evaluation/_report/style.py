"""The colours of the reports, and the pieces of Plotly's layout that their charts share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

BLUE = "#2458b3"
PALE_BLUE = "#8fb4ec"
ORANGE = "#d9701a"
GREEN = "#1b8a6b"
PINK = "#b0418f"
INDIGO = "#2b2a6b"
GREY = "#98a2b3"
INK = "#3a4455"
OFF_WHITE = "#f7f9fc"

_PAPER = "#ffffff"
_TEXT = "#1d2430"
_SOFT_TEXT = "#5b6575"
_GRID = "#eceff3"
_BORDER = "#cfd5de"

# What each colour becomes when the reader's system is in dark mode.
DARK_COLOURS = {
    BLUE: "#7aa7f0",
    PALE_BLUE: "#3f639f",
    GREEN: "#3cc39b",
    PINK: "#e888cc",
    INDIGO: "#8785e0",
    GREY: "#7d8899",
    INK: "#c5cddb",
    OFF_WHITE: "#1f2836",
    _PAPER: "#1a212c",
    _TEXT: "#e4e9f1",
    _SOFT_TEXT: "#a3aebf",
    _GRID: "#28313f",
    _BORDER: "#465267",
}

_AXIS_THEME = {
    "automargin": True,
    "gridcolor": _GRID,
    "linecolor": _BORDER,
    "zeroline": False,
    "title": {"standoff": 8, "font": {"size": 12, "color": _SOFT_TEXT}},
}
THEME = {
    "autotypenumbers": "strict",
    "colorway": [BLUE],
    "paper_bgcolor": _PAPER,
    "plot_bgcolor": _PAPER,
    "font": {
        "family": "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif",
        "size": 12,
        "color": _TEXT,
    },
    "hoverlabel": {
        "bgcolor": _PAPER,
        "bordercolor": _BORDER,
        "font": {"color": _TEXT},
        "namelength": -1,
    },
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
    "modebar": {"orientation": "v"},
    "xaxis": _AXIS_THEME,
    "yaxis": _AXIS_THEME,
}

_DASHES_AND_SYMBOLS = [
    ("solid", "circle"),
    ("dash", "square"),
    ("dot", "diamond"),
    ("dashdot", "x"),
    ("longdash", "triangle-up"),
]

FEWEST_QUERIES = 30  # With fewer, even an interval is unreliable, so no figure is drawn.


def axis(title: str, **options: Any) -> dict[str, Any]:
    """A Plotly axis with a title."""
    return {"title": {"text": title}, **options}


def line_styles(colours: Sequence[str]) -> list[dict[str, Any]]:
    """A style for each line. Lines of one colour get different dashes and symbols."""
    styles = []
    for position, colour in enumerate(colours):
        n_earlier = colours[:position].count(colour)
        dash, symbol = _DASHES_AND_SYMBOLS[n_earlier % len(_DASHES_AND_SYMBOLS)]
        styles.append(
            {
                "mode": "lines+markers",
                "line": {"color": colour, "dash": dash},
                "marker": {"size": 5, "symbol": symbol},
            }
        )
    return styles


def error_bars(values: Any, intervals: Any, colour: str = INK) -> dict[str, Any]:
    """Plotly's error bars, from the values and a (low, high) pair for each."""
    low, high = np.array(intervals, float).T
    return {
        "array": high - values,
        "arrayminus": values - low,
        "color": colour,
        "thickness": 1,
        "width": 2,
    }


def interval_band(x: Any, low: Any, high: Any) -> dict[str, Any]:
    """A trace that shades the area between two lines."""
    return {
        "x": [*x, *x[::-1]],
        "y": np.concatenate([high, low[::-1]]),
        "mode": "none",
        "fill": "toself",
        "fillcolor": "rgba(36,88,179,0.12)",
        "hoverinfo": "skip",
        "showlegend": False,
    }
