"""The segments in a click model's report: where it does worst, and its figures along one column."""

from typing import Any

import numpy as np
import polars as pl

from factorloom._click.scoring import ScoredRows
from factorloom._tables import try_numbers
from factorloom.evaluation._clicks.segments import (
    MISSING_SEGMENT,
    Z_95,
    by_feature,
    by_segment,
    in_order_of_size,
    outcomes_of,
)
from factorloom.evaluation._report.page import (
    Block,
    Chart,
    DataTable,
    Estimate,
    Plot,
    with_headings,
)
from factorloom.evaluation._report.style import BLUE, GREY, INK, ORANGE, axis, error_bars
from factorloom.evaluation._scores import Figures

_WORST_SHOWN = 10
_SEGMENTS_SHOWN = 50
_MIN_ROWS = 30


def estimate_in(row: Figures, column: str) -> Estimate:
    """Return a figure of a row of `segment_intervals`."""
    return Estimate(*np.array([row[column], row[f"{column}_low"], row[f"{column}_high"]], float))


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
    large = segments.filter(pl.col("rows") >= _MIN_ROWS)
    large = large.unique(["rows", "loss"], keep="first", maintain_order=True)  # The same rows.
    worst = large.sort("loss_low", descending=True, maintain_order=True).head(_WORST_SHOWN)
    records = [
        {
            "segment": row["segment"],
            "rows": row["rows"],
            measure.name: estimate_in(row, "loss"),
            f"constant's {measure.name}": row["base_loss"],
            outcomes.expected_key.replace("_", " "): row["prediction"],
            outcomes.observed_key.replace("_", " "): estimate_in(row, "label"),
        }
        for row in worst.iter_rows(named=True)
    ]
    note = (
        f"Of {_MIN_ROWS} rows or more, by the least {measure.name} that their 95% intervals allow. "
        "Those are in brackets."
    )
    return DataTable(title, records, note)


def segment_blocks(scored: ScoredRows, figures: Figures) -> list[Block]:
    """A chart and a table of the largest segments of the `by` column, if there is one."""
    if scored.segments is None:
        return []
    measure = scored.measure
    is_multiclass = scored.model.target.is_multiclass
    all_segments = by_segment(scored, scored.segments)
    segments = _largest(all_segments)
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
    extent = (
        f"{_SEGMENTS_SHOWN} of {n_segments:,} segments. " if n_segments > _SEGMENTS_SHOWN else ""
    )
    note = f"{extent}Whiskers are 95% intervals."
    if figures.get("grouped_auc") is not None:
        note += f" Within segments, the AUC averages {figures['grouped_auc']:.4f}."

    column = figures["by"]
    records = _records(scored, figures["segments"][:_SEGMENTS_SHOWN], all_segments)
    calibration = (
        f"{extent}In brackets are 95% intervals. "
        "Calibration is what the model expected over what happened."
    )
    return [
        Chart(f"By {column}", plots, note, height=420, wide=True),
        DataTable(f"Figures by {column}", records, calibration, folded=True),
    ]


def _records(scored: ScoredRows, figures: list[Figures], segments: pl.DataFrame) -> list[Figures]:
    """Give each segment's figures their intervals. One whose rows all weigh nothing has none."""
    outcomes = outcomes_of(scored.model.target, scored.labels[:0], scored.predictions[:0])
    names = [MISSING_SEGMENT if row["segment"] is None else row["segment"] for row in figures]
    shown = segments.filter(pl.col("segment").cast(pl.String).is_in(names))
    intervals = {row["segment"]: row for row in shown.iter_rows(named=True)}
    records = []
    for name, own in zip(names, figures, strict=True):
        record = own | {"segment": name}
        if name in intervals:
            record[outcomes.observed_key] = estimate_in(intervals[name], "label")
            record[scored.measure.key] = estimate_in(intervals[name], "loss")
            if record.get("auc") is not None:
                record["auc"] = auc_estimate(own["auc"], intervals[name])
        records.append(with_headings(record))
    return records


def auc_estimate(auc: float, segment: Figures) -> Estimate:
    """Hanley and McNeil's interval, from a row of `segment_intervals`."""
    positives = segment["effective_size"] * segment["label"]
    negatives = segment["effective_size"] - positives
    variance = (
        auc * (1 - auc)
        + max(positives - 1, 0) * (auc / (2 - auc) - auc**2)
        + max(negatives - 1, 0) * (2 * auc**2 / (1 + auc) - auc**2)
    ) / (positives * negatives)
    margin = Z_95 * max(variance, 0) ** 0.5
    return Estimate(auc, max(auc - margin, 0), min(auc + margin, 1))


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
