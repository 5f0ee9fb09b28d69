"""The segments in a click model's report: where it does worst, and its figures along one column."""

from typing import Any

import polars as pl

from factorloom._click.scoring import ScoredRows
from factorloom._tables import try_numbers
from factorloom.evaluation._clicks.segments import (
    by_feature,
    by_segment,
    in_order_of_size,
    outcomes_of,
)
from factorloom.evaluation._report.page import Block, Chart, DataTable, Plot, with_headings
from factorloom.evaluation._report.style import BLUE, GREY, INK, ORANGE, axis, error_bars
from factorloom.evaluation._scores import Figures

_WORST_SHOWN = 10
_SEGMENTS_SHOWN = 50
_MIN_ROWS = 30


def worst_segment_tables(scored: ScoredRows) -> list[DataTable]:
    """The worst values of the `by` column, if there is one, and those of any field."""
    tables = []
    if scored.segments is not None:
        column = scored.segments.name
        segments = by_segment(scored, scored.segments)
        segments = segments.with_columns(
            segment=pl.lit(f"{column}=") + pl.col("segment").cast(pl.String)
        )
        tables.append(_worst_table(f"Worst values of {column}", segments, scored))
    title = f"Worst values of any field, in {scored.sample.size:,} rows"
    tables.append(_worst_table(title, by_feature(scored), scored))
    return [table for table in tables if table.records]


def _worst_table(title: str, segments: pl.DataFrame, scored: ScoredRows) -> DataTable:
    """Segments are ranked by the low end of their intervals, so a few unlucky rows do not lead."""
    measure = scored.measure
    outcomes = outcomes_of(scored.model.target, scored.labels[:0], scored.predictions[:0])
    observed = outcomes.observed_key.replace("_", " ")
    interval = f"{observed.removeprefix('mean ')}'s interval"
    large = segments.filter(pl.col("rows") >= _MIN_ROWS)
    worst = large.sort("loss_low", descending=True, maintain_order=True).head(_WORST_SHOWN)
    records = [
        {
            "segment": row["segment"],
            "rows": row["rows"],
            measure.name: row["loss"],
            "interval": f"{row['loss_low']:.4g} to {row['loss_high']:.4g}",
            f"constant's {measure.name}": row["base_loss"],
            outcomes.expected_key.replace("_", " "): row["prediction"],
            observed: row["label"],
            interval: f"{row['label_low']:.3g} to {row['label_high']:.3g}",
        }
        for row in worst.iter_rows(named=True)
    ]
    note = (
        f"Of {_MIN_ROWS} rows or more, by the least {measure.name} that their 95% intervals allow."
    )
    return DataTable(title, records, note)


def segment_blocks(scored: ScoredRows, figures: Figures) -> list[Block]:
    """A chart and a table of the largest segments of the `by` column, if there is one."""
    if scored.segments is None:
        return []
    measure = scored.measure
    is_multiclass = scored.model.target.is_multiclass
    segments = _largest(by_segment(scored, scored.segments))
    means = [
        _dots(segments, "label", "what happened", ORANGE),
        _dots(segments, "prediction", "model", BLUE),
    ]
    losses = [
        _dots(segments, "loss", "model", BLUE),
        _dots(segments, "base_loss", "constant prediction", GREY),
    ]
    loss_button = measure.name[0].upper() + measure.name[1:]
    plots = {
        "Accuracy and confidence" if is_multiclass else "Label and prediction": _above_row_counts(
            segments, means, "mean"
        ),
        loss_button: _above_row_counts(segments, losses, measure.name),
    }
    n_segments = len(figures["segments"])
    note = f"The largest {segments.height} of {n_segments:,}. Whiskers are 95% intervals."
    if figures.get("grouped_auc") is not None:
        note += f" Within segments, the AUC averages {figures['grouped_auc']:.4f}."

    column = figures["by"]
    records = [with_headings(segment) for segment in figures["segments"][:_SEGMENTS_SHOWN]]
    calibration = "Calibration is what the model expected over what happened."
    return [
        Chart(f"By {column}", plots, note, height=420, wide=True),
        DataTable(f"Figures by {column}", records, calibration, folded=True),
    ]


def _largest(segments: pl.DataFrame) -> pl.DataFrame:
    """The segments with most rows. If their names are numbers, they are put in that order."""
    largest = in_order_of_size(segments).head(_SEGMENTS_SHOWN).fill_nan(None)
    if largest["segment"].dtype == pl.Enum:
        return largest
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
