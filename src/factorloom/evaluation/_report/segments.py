"""Where a click model does worst, and its figures along one column."""

from typing import Any

import polars as pl

from factorloom._click.evaluation import ScoredRows
from factorloom._tables import try_numbers
from factorloom.evaluation._report.page import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    DataTable,
    Plot,
    whiskers,
)

_WORST_SHOWN, _SEGMENTS_SHOWN, _LEAST_ROWS = 10, 50, 30


def worst_segments(scored: ScoredRows, loss: str, base: str) -> list[DataTable]:
    """They are ranked by the low end of their intervals, so that a few unlucky rows do not lead."""
    sources = {f"Worst values of any field, in {scored.sample.size:,} rows": scored.by_value()}
    if scored.segments is not None:
        named = scored.by_segment().with_columns(
            segment=pl.lit(f"{scored.segments.name}=") + pl.col("segment")
        )
        sources = {f"Worst values of {scored.segments.name}": named} | sources
    note = f"Of {_LEAST_ROWS} rows or more, by the least {loss} that their 95% intervals allow."
    tables = []
    for title, figures in sources.items():
        worst = figures.filter(pl.col("rows") >= _LEAST_ROWS).sort(
            "loss_low", descending=True, maintain_order=True
        )
        tables.append(
            DataTable(
                title,
                [_record(each, loss, base) for each in worst.head(_WORST_SHOWN).to_dicts()],
                note,
            )
        )
    return [table for table in tables if table.records]


def by_column(scored: ScoredRows, metrics: dict[str, Any], loss: str) -> list[Chart | DataTable]:
    if scored.segments is None:
        return []
    figures = (
        scored.by_segment()
        .sort("rows", descending=True, maintain_order=True)
        .head(_SEGMENTS_SHOWN)
        .fill_nan(None)
    )
    if (numbers := try_numbers(figures["segment"])).null_count() <= 1:
        figures = figures[numbers.arg_sort(nulls_last=True)]
    rates = [
        _dots(figures, "label", "what happened", ORANGE),
        _dots(figures, "prediction", "model", BLUE),
    ]
    losses = [
        _dots(figures, "loss", "model", BLUE),
        _dots(figures, "base_loss", "constant prediction", GREY),
    ]
    plots = {
        "Label and prediction": _over_counts(figures, rates, "mean"),
        loss.replace("log", "Log"): _over_counts(figures, losses, loss),
    }
    grouped, by = metrics.get("grouped_auc"), metrics["by"]
    note = (
        f"The largest {figures.height} of {len(metrics['segments']):,}. Whiskers are 95% intervals."
    )
    note += "" if grouped is None else f" Within segments, the AUC averages {grouped:.4f}."
    records = [
        {name.replace("_", " "): value for name, value in each.items()}
        for each in metrics["segments"][:_SEGMENTS_SHOWN]
    ]
    table = DataTable(
        f"Figures by {by}", records, "Calibration is prediction over label.", folded=True
    )
    return [Chart(f"By {by}", plots, note, 420, wide=True), table]


def _record(figures: dict[str, Any], loss: str, base: str) -> dict[str, Any]:
    return {
        "segment": figures["segment"],
        "rows": figures["rows"],
        loss: figures["loss"],
        "interval": f"{figures['loss_low']:.4g} to {figures['loss_high']:.4g}",
        f"{base}'s {loss}": figures["base_loss"],
        "mean prediction": figures["prediction"],
        "mean label": figures["label"],
        "label's interval": f"{figures['label_low']:.3g} to {figures['label_high']:.3g}",
    }


def _dots(figures: pl.DataFrame, measure: str, name: str, colour: str) -> dict[str, Any]:
    values = figures[measure].to_numpy()
    dots = {
        "name": name,
        "x": figures["segment"].to_list(),
        "y": values,
        "mode": "markers",
        "marker": {"color": colour, "size": 8},
    }
    if f"{measure}_low" not in figures:
        return dots | {"marker": {"color": colour, "size": 8, "symbol": "diamond"}}
    return dots | {
        "error_y": whiskers(values, figures[f"{measure}_low", f"{measure}_high"].to_numpy())
        | {"color": colour}
    }


def _over_counts(figures: pl.DataFrame, dots: list[dict[str, Any]], title: str) -> Plot:
    counts = {
        "type": "bar",
        "name": "rows",
        "x": dots[0]["x"],
        "y": figures["rows"].to_numpy(),
        "yaxis": "y2",
    }
    counts |= {"marker": {"color": INK}, "showlegend": False}
    axes = {
        "xaxis": {"type": "category", "anchor": "y2"},
        "yaxis": {"title": {"text": title}, "domain": [0.27, 1]},
        "yaxis2": {"title": {"text": "rows"}, "domain": [0, 0.2], "nticks": 3},
    }
    return Plot([*dots, counts], axes | {"hovermode": "x unified"})
