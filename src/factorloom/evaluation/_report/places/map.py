"""A map of the check-ins. It has no background, which would need a network: the places draw the streets themselves."""

import numpy as np

from factorloom._poi.data.visits import Visits
from factorloom._poi.live.places import LivePlaces
from factorloom._poi.params import MIN_VISITORS
from factorloom.evaluation._report.page import Chart, Plot

MOST_PLACES = 3000
_OUTLIERS = 0.02  # The share of places that the first view may leave out at each edge.
_CLOCK = [[0, "#2b2a6b"], [0.25, "#2a9fd0"], [0.5, "#e6b422"], [0.75, "#d1463a"], [1, "#2b2a6b"]]


def place_map(visits: Visits) -> list[Chart]:
    """The busiest places, if any has a position. A report is passed around, so private places are left off."""
    counts = np.bincount(visits.place, minlength=visits.n_places)
    visitors = np.bincount(visits.counts.indices, minlength=visits.n_places)
    shared = LivePlaces(visits).shared(visitors, MIN_VISITORS, slice(visits.n_places))
    located = np.flatnonzero(shared & ~np.isnan(visits.place_coordinates).any(axis=1))
    if not len(shown := located[np.argsort(-counts[located], kind="stable")[:MOST_PLACES]]):
        return []
    lat, lon = visits.place_coordinates[shown].T
    if np.ptp(lon % 360) < min(np.ptp(lon) - 1, 180):  # They lie across the date line.
        lon = lon % 360
    dots = {
        "mode": "markers",
        "x": lon.round(5),
        "y": lat.round(5),
        "text": [f"{visits.place_label(place)}: {counts[place]:,} check-ins" for place in shown],
        "hovertemplate": "%{text}<br>mostly near hour %{marker.color:.0f}<extra></extra>",
        "marker": {
            "size": (3 + 19 * np.sqrt(counts[shown] / counts[shown[0]])).round(1),
            "color": _usual_hours(visits)[shown].round(1),
            **{"colorscale": _CLOCK, "cmin": 0, "cmax": 24, "opacity": 0.7, "line": {"width": 0}},
            "colorbar": {
                "title": {"text": "hour"},
                "dtick": 6,
                "thickness": 10,
                "len": 0.6,
                "outlinewidth": 0,
            },
        },
    }
    views = {"Most places": _view(dots, lat, lon, _OUTLIERS), "All": _view(dots, lat, lon, 0)}
    which = (
        "Each place" if len(shown) == len(located) else f"Each of the {len(shown):,} busiest places"
    )
    note = f"{which} is sized by its check-ins and coloured by their usual hour. Drag to zoom. "
    note += "Private places are left off."
    return [Chart("Where they check in", views, note, 560, wide=True)]


def _usual_hours(visits: Visits) -> np.ndarray:
    """The mean around the clock of each place's times."""
    angle = visits.minute * (2 * np.pi / 1440)
    sine, cosine = (
        np.bincount(visits.place, wave(angle), visits.n_places) for wave in (np.sin, np.cos)
    )
    return np.arctan2(sine, cosine) * (12 / np.pi) % 24


def _view(dots: dict[str, object], lat: np.ndarray, lon: np.ndarray, left_out: float) -> Plot:
    def axis(name: str, degrees: np.ndarray) -> dict[str, object]:
        low, high = np.quantile(degrees, [left_out, 1 - left_out])
        margin = 0.06 * (high - low) + 0.001
        return {"title": {"text": name}, "range": [low - margin, high + margin], "ticksuffix": "°"}

    stretch = {"scaleanchor": "x", "scaleratio": 1 / max(np.cos(np.radians(np.median(lat))), 0.1)}
    return Plot([dots], {"xaxis": axis("longitude", lon), "yaxis": axis("latitude", lat) | stretch})
