"""A map of the check-ins. It has no background, because tiles would need a network."""

from typing import Any

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._poi.live.places import LivePlaces
from factorloom._poi.params import MIN_VISITORS
from factorloom.evaluation._report.page import Chart, Plot
from factorloom.evaluation._report.style import INDIGO, axis

_MAX_PLACES = 3000

# The share of the places that the first view may leave out at each edge.
_OUTLIER_SHARE = 0.02

# Colours around the clock, from midnight to midnight.
_HOUR_COLOURS = [[0, INDIGO], [0.25, "#2a9fd0"], [0.5, "#e6b422"], [0.75, "#d1463a"], [1, INDIGO]]


def place_map(visits: Visits) -> list[Chart]:
    """A chart of the busiest places, or none if no place can be shown."""
    n_checkins = np.bincount(visits.place, minlength=visits.n_places)
    mappable = _mappable_places(visits)
    shown = mappable[np.argsort(-n_checkins[mappable], kind="stable")[:_MAX_PLACES]]
    if not len(shown):
        return []

    lat, lon = visits.place_coordinates[shown].T
    spans_date_line = np.ptp(lon % 360) < min(np.ptp(lon) - 1, 180)
    if spans_date_line:
        lon = lon % 360
    dots = {
        "mode": "markers",
        "x": lon.round(5),
        "y": lat.round(5),
        "text": [
            f"{visits.place_label(place)}: {n_checkins[place]:,} check-ins" for place in shown
        ],
        "hovertemplate": "%{text}<br>mostly near hour %{marker.color:.0f}<extra></extra>",
        "marker": _markers(n_checkins[shown], _usual_hours(visits)[shown]),
    }
    views = {
        "Most places": Plot([dots], _layout(lat, lon, _OUTLIER_SHARE)),
        "All": Plot([dots], _layout(lat, lon, outlier_share=0)),
    }
    which = "Each place"
    if len(shown) < len(mappable):
        which = f"Each of the {len(shown):,} busiest places"
    note = (
        f"{which} is sized by its check-ins and coloured by their usual hour. "
        "With a mouse, drag to zoom. Private places are left off."
    )
    return [Chart("Where they check in", views, note, height=560, wide=True)]


def _mappable_places(visits: Visits) -> np.ndarray:
    """The places that have a position and are not private, since a report is passed around."""
    n_visitors = np.bincount(visits.counts.indices, minlength=visits.n_places)
    is_shared = LivePlaces(visits).shared(n_visitors, MIN_VISITORS, slice(visits.n_places))
    has_position = ~np.isnan(visits.place_coordinates).any(axis=1)
    return np.flatnonzero(is_shared & has_position)


def _usual_hours(visits: Visits) -> np.ndarray:
    """The circular mean of each place's times of day, in hours."""
    angle = visits.minute * (2 * np.pi / 1440)
    sines = np.bincount(visits.place, np.sin(angle), visits.n_places)
    cosines = np.bincount(visits.place, np.cos(angle), visits.n_places)
    return np.arctan2(sines, cosines) * (12 / np.pi) % 24


def _markers(n_checkins: np.ndarray, hours: np.ndarray) -> dict[str, Any]:
    return {
        "size": (3 + 19 * np.sqrt(n_checkins / n_checkins.max())).round(1),
        "color": hours.round(1),
        "colorscale": _HOUR_COLOURS,
        "cmin": 0,
        "cmax": 24,
        "opacity": 0.7,
        "line": {"width": 0},
        "colorbar": axis("hour", dtick=6, thickness=10, len=0.6, outlinewidth=0),
    }


def _layout(lat: np.ndarray, lon: np.ndarray, outlier_share: float) -> dict[str, Any]:
    def degree_axis(title: str, degrees: np.ndarray) -> dict[str, Any]:
        low, high = np.quantile(degrees, [outlier_share, 1 - outlier_share])
        margin = 0.06 * (high - low) + 0.001
        return axis(title, range=[low - margin, high + margin], ticksuffix="°")

    # Away from the equator, a degree of latitude is longer than one of longitude.
    aspect = 1 / max(np.cos(np.radians(np.median(lat))), 0.1)
    return {
        "xaxis": degree_axis("longitude", lon),
        "yaxis": degree_axis("latitude", lat) | {"scaleanchor": "x", "scaleratio": aspect},
    }
