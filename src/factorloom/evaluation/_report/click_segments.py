"""The segments in a click model's report: where it does worst, and its figures along one column."""

from typing import Any, NamedTuple

import polars as pl

from factorloom._click.scoring import ScoredRows
from factorloom._tables import try_numbers
from factorloom.evaluation._clicks.segments import by_feature, by_segment
from factorloom.evaluation._report.page import Block, Chart, DataTable, Plot, with_headings
from factorloom.evaluation._report.style import BLUE, GREY, INK, ORANGE, axis, error_bars
from factorloom.evaluation._scores import Figures

_WORST_SHOWN = 10
_SEGMENTS_SHOWN = 50
_MIN_ROWS = 30


class LossNames(NamedTuple):
    """What the report calls the model's loss, and the best constant prediction."""

    loss: str
    constant: str


def worst_segment_tables(scored: ScoredRows, names: LossNames) -> list[DataTable]:
    """The worst values of the `by` column, if there is one, and those of any field."""
    tables = []
    if scored.segments is not None:
        column = scored.segments.name
        segments = by_segment(scored, scored.segments)
        segments = segments.with_columns(segment=pl.lit(f"{column}=") + pl.col("segment"))
        tables.append(_worst_table(f"Worst values of {column}", segments, names))
    title = f"Worst values of any field, in {scored.sample.size:,} rows"
    tables.append(_worst_table(title, by_feature(scored), names))
    return [table for table in tables if table.records]


def _worst_table(title: str, segments: pl.DataFrame, names: LossNames) -> DataTable:
    """Segments are ranked by the low end of their intervals, so a few unlucky rows do not lead."""
    large = segments.filter(pl.col("rows") >= _MIN_ROWS)
    worst = large.sort("loss_low", descending=True, maintain_order=True).head(_WORST_SHOWN)
    records = [
        {
            "segment": row["segment"],
            "rows": row["rows"],
            names.loss: row["loss"],
            "interval": f"{row['loss_low']:.4g} to {row['loss_high']:.4g}",
            f"{names.constant}'s {names.loss}": row["base_loss"],
            "mean prediction": row["prediction"],
            "mean label": row["label"],
            "label's interval": f"{row['label_low']:.3g} to {row['label_high']:.3g}",
        }
        for row in worst.iter_rows(named=True)
    ]
    note = f"Of {_MIN_ROWS} rows or more, by the least {names.loss} that their 95% intervals allow."
    return DataTable(title, records, note)


def segment_blocks(scored: ScoredRows, figures: Figures, names: LossNames) -> list[Block]:
    """A chart and a table of the largest segments of the `by` column, if there is one."""
    if scored.segments is None:
        return []
    segments = _largest(by_segment(scored, scored.segments))
    means = [
        _dots(segments, "label", "what happened", ORANGE),
        _dots(segments, "prediction", "model", BLUE),
    ]
    losses = [
        _dots(segments, "loss", "model", BLUE),
        _dots(segments, "base_loss", "constant prediction", GREY),
    ]
    loss_button = names.loss[0].upper() + names.loss[1:]
    plots = {
        "Label and prediction": _above_row_counts(segments, means, "mean"),
        loss_button: _above_row_counts(segments, losses, names.loss),
    }
    n_segments = len(figures["segments"])
    note = f"The largest {segments.height} of {n_segments:,}. Whiskers are 95% intervals."
    if figures.get("grouped_auc") is not None:
        note += f" Within segments, the AUC averages {figures['grouped_auc']:.4f}."

    column = figures["by"]
    records = [with_headings(segment) for segment in figures["segments"][:_SEGMENTS_SHOWN]]
    calibration = "Calibration is prediction over label."
    return [
        Chart(f"By {column}", plots, note, height=420, wide=True),
        DataTable(f"Figures by {column}", records, calibration, folded=True),
    ]


def _largest(segments: pl.DataFrame) -> pl.DataFrame:
    """The segments with most rows. If their names are numbers, they are put in that order."""
    largest = segments.sort("rows", descending=True, maintain_order=True).head(_SEGMENTS_SHOWN)
    largest = largest.fill_nan(None)
    numbers = try_numbers(largest["segment"])
    are_numbers = numbers.null_count() <= 1  # One segment may hold the missing values.
    return largest[numbers.arg_sort(nulls_last=True)] if are_numbers else largest


def _dots(segments: pl.DataFrame, column: str, name: str, colour: str) -> dict[str, Any]:
    """Dots with error bars, or diamonds if the column has no interval."""
    values = segments[column].to_numpy()
    dots: dict[str, Any] = {
        "name": name,
        "x": segments["segment"].to_list(),
        "y": values,
        "mode": "markers",
        "marker": {"color": colour, "size": 8},
    }
    if f"{column}_low" in segments:
        intervals = segments.select(f"{column}_low", f"{column}_high").to_numpy()
        dots["error_y"] = error_bars(values, intervals, colour)
    else:
        dots["marker"]["symbol"] = "diamond"
    return dots


def _above_row_counts(segments: pl.DataFrame, dots: list[dict[str, Any]], title: str) -> Plot:
    row_counts = {
        "type": "bar",
        "name": "rows",
        "x": segments["segment"].to_list(),
        "y": segments["rows"].to_numpy(),
        "yaxis": "y2",
        "marker": {"color": INK},
        "showlegend": False,
    }
    layout = {
        "xaxis": {"type": "category", "anchor": "y2"},
        "yaxis": axis(title, domain=[0.27, 1]),
        "yaxis2": axis("rows", domain=[0, 0.2], nticks=3),
        "hovermode": "x unified",
    }
    return Plot([*dots, row_counts], layout)
