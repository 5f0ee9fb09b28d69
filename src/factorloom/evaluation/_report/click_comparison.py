"""The report of several click models on the same rows."""

import itertools

import numpy as np

from factorloom.evaluation._clicks.segments import MISSING_SEGMENT
from factorloom.evaluation._report.page import (
    Block,
    Chart,
    DataTable,
    Estimate,
    Page,
    Plot,
    Section,
    with_headings,
)
from factorloom.evaluation._report.style import BLUE, GREEN, INK, ORANGE, PINK, axis, error_bars
from factorloom.evaluation._scores import Figures

_SEGMENTS_SHOWN = 30
_COLOURS = (BLUE, ORANGE, GREEN, PINK)
_METHOD = (
    "A difference is a model's figure less that of {against}, on the same rows. Its 95% interval "
    "comes from the spread of the rows' own differences, and takes the rows to be independent."
)


def click_comparison_page(figures: Figures, subject: str) -> Page:
    key = figures["measure"]
    name = {"rmse": "RMSE"}.get(key, key.replace("_", " "))
    against = figures["against"]
    models = figures["models"]
    overall: list[Block] = [
        _differences(
            f"Difference in {name}",
            [row | {"segment": "all", "rows": figures["rows"]} for row in models],
            name,
        ),
        DataTable("Models", [_record(row) for row in models]),
    ]
    if "ranking" in figures:
        overall.append(
            DataTable(
                "Ranking within queries",
                [_record(row) for row in figures["ranking"]],
                "Higher is better.",
            )
        )

    segments: list[Block] = []
    if "segments" in figures:
        shown = figures["segments"][: _SEGMENTS_SHOWN * len(models)]
        n_segments = len(figures["segments"]) // len(models)
        note = (
            f"{len(shown) // len(models)} of {n_segments:,} segments. "
            "By chance alone, one in twenty seems to differ."
        )
        segments.append(_differences(f"By {figures['by']}", shown, name))
        segments.append(DataTable("Figures", [_record(row) for row in shown], note))

    sentences = [f"{against} has a {name} of {models[0][key]:.4f}."]
    sentences += [f"{row['model']} has {row[key]:.4f} ({row['verdict']})." for row in models[1:]]
    facts = {"rows": figures["rows"], "models": len(models)}
    sections = [
        Section("Overall", overall, _METHOD.format(against=against)),
        Section("Segments", segments),
    ]
    return Page("Click models compared", subject, " ".join(sentences), facts, sections)


def _record(row: Figures) -> Figures:
    """Put a difference and the two ends of its interval in one cell."""
    record = {name: value for name, value in row.items() if name not in ("low", "high")}
    if row.get("low") is not None:
        record["difference"] = Estimate(row["difference"], row["low"], row["high"])
    return with_headings(record)


def _differences(title: str, rows: list[Figures], loss_name: str) -> Chart:
    """A dot and its interval for each segment and each model but the first."""
    rows = [row for row in rows if row["low"] is not None]
    segments = list(dict.fromkeys(row["segment"] for row in rows))
    names = list(dict.fromkeys(row["model"] for row in rows))
    traces = []
    for number, (name, colour) in enumerate(zip(names, itertools.cycle(_COLOURS))):
        own = [row for row in rows if row["model"] == name]
        values = np.array([row["difference"] for row in own])
        shift = 0.6 * ((number + 0.5) / len(names) - 0.5)
        traces.append(
            {
                "name": name,
                "x": values,
                "y": [segments.index(row["segment"]) + shift for row in own],
                "mode": "markers",
                "marker": {"color": colour, "size": 8},
                "error_x": error_bars(values, [(row["low"], row["high"]) for row in own], colour),
                "hovertemplate": "%{x:.4f}",
                "showlegend": True,
            }
        )
    sizes = {row["segment"]: row["rows"] for row in rows}
    labels = [f"{MISSING_SEGMENT if one is None else one} ({sizes[one]:,})" for one in segments]
    layout = {
        "xaxis": axis(loss_name, rangemode="tozero", zeroline=True, zerolinecolor=INK),
        "yaxis": {
            "tickvals": list(range(len(segments))),
            "ticktext": labels,
            "range": [len(segments) - 0.5, -0.5],
            "zeroline": False,
        },
    }
    note = "Left of 0 beats the first model. Whiskers are 95% intervals. In brackets are rows."
    height = 170 + len(segments) * (14 + 10 * len(names))
    return Chart(title, Plot(traces, layout), note, height, wide=True)
