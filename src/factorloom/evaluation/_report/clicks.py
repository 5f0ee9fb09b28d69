"""The report of a click model on labelled rows."""

import numpy as np

from factorloom._click.explain.contributions import field_interactions, has_fields
from factorloom._click.explain.crosses import occurring_crosses
from factorloom._click.explain.importance import MAX_FIELDS
from factorloom._click.scoring import ScoredRows
from factorloom._fm.data.rows import EncodedRows
from factorloom._metrics.clicks import log_loss, rmse
from factorloom.evaluation._report.click_curves import accuracy_charts
from factorloom.evaluation._report.click_segments import (
    LossNames,
    segment_blocks,
    worst_segment_tables,
)
from factorloom.evaluation._report.page import Block, Chart, DataTable, Page, Plot, Section
from factorloom.evaluation._report.style import BLUE, OFF_WHITE, axis
from factorloom.evaluation._scores import Figures

_FIELDS_SHOWN = 40
_CROSSES_SHOWN = 15
_MIN_CROSS_ROWS = 10

# Limits on the sample in which pairs of values are examined.
_MAX_PAIR_ROWS = 4000
_MAX_PAIRS = 10**7


def click_page(figures: Figures, scored: ScoredRows, subject: str) -> Page:
    """Draw the figures of a click model, and the curves behind them."""
    is_classification = scored.model.target.is_classification
    names = LossNames("log loss", "base rate") if is_classification else LossNames("RMSE", "mean")
    loss = figures["log_loss" if is_classification else "rmse"]
    constant_loss = _constant_loss(scored, figures["mean_label"])

    facts = {names.loss: loss, f"{names.loss} of the {names.constant}": constant_loss}
    if is_classification:
        facts["AUC"] = figures["auc"]
    facts |= {"rows": figures["rows"], "model": scored.model.name}

    worst = worst_segment_tables(scored, names)
    drift = (
        [DataTable("Far from the training rows", figures["drift"])] if "drift" in figures else []
    )
    colours = (
        f"Throughout, blue is the model, orange is what happened, and grey is the {names.constant}."
    )
    sections = [
        Section("Drift", drift),
        Section("Where it does worst", [*worst, *segment_blocks(scored, figures, names)], colours),
        Section("What it uses", _explanations(scored, names.loss)),
        Section("Accuracy", accuracy_charts(scored, figures, names.loss, constant_loss)),
    ]
    lead = _lead(loss, constant_loss, worst, names)
    return Page("A click model evaluated", subject, lead, facts, sections)


def _constant_loss(scored: ScoredRows, mean_label: float) -> float:
    metric = log_loss if scored.model.target.is_classification else rmse
    return metric(scored.labels, np.full(len(scored.labels), mean_label), scored.weights)


def _lead(loss: float, constant_loss: float, worst: list[DataTable], names: LossNames) -> str:
    gain = 1 - loss / constant_loss if constant_loss > 1e-9 else 0
    direction = "below" if gain > 0 else "above"
    lead = (
        f"The {names.loss} is {loss:.4f}, which is {abs(gain):.1%} {direction} "
        f"the {constant_loss:.4f} of always predicting these rows' {names.constant}."
    )
    if worst:
        segment = worst[0].records[0]
        lead += (
            f" It does worst for {segment['segment']}: "
            f"{segment[names.loss]:.4f} over {segment['rows']:,} rows."
        )
    return lead


def _explanations(scored: ScoredRows, loss_name: str) -> list[Block]:
    """Field importance, crosses and interactions. Fields are left out if there are too many."""
    rows = _rows_for_pairs(scored)
    crosses = _crosses(scored, rows)
    if not has_fields(scored.model) or scored.model.encoder.n_fields > MAX_FIELDS:
        return list(crosses)
    return [_importance(scored, loss_name), *crosses, *_interactions(scored, rows)]


def _rows_for_pairs(scored: ScoredRows) -> EncodedRows:
    """Evenly spaced rows of the sample, few enough that all their pairs can be examined."""
    rows = scored.sample.rows
    longest = int(rows.lengths.max(initial=1))
    max_rows = min(_MAX_PAIR_ROWS, 1 + _MAX_PAIRS // longest**2)
    step = 1 + (rows.size - 1) // max_rows
    return rows.take(np.arange(0, rows.size, step))


def _importance(scored: ScoredRows, loss_name: str) -> Chart:
    table = scored.field_importance().head(_FIELDS_SHOWN)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": table["importance"].to_list(),
        "y": table["field"].to_list(),
        "marker": {"color": BLUE},
    }
    layout = {
        "xaxis": axis(f"rise in {loss_name}"),
        "yaxis": {"type": "category", "dtick": 1, "autorange": "reversed"},
    }
    note = (
        "When the field's value is withheld, and replaced by the average one, "
        f"over {scored.sample.size:,} rows."
    )
    height = max(260, 120 + 18 * table.height)
    return Chart("Field importance", Plot([bars], layout), note, height, wide=True)


def _crosses(scored: ScoredRows, rows: EncodedRows) -> list[DataTable]:
    min_rows = min(_MIN_CROSS_ROWS, max(1, rows.size // 50))
    crosses = occurring_crosses(scored.model, rows, _CROSSES_SHOWN, min_rows)
    if crosses.is_empty():
        return []
    records = crosses.rename({"contribution": "effect"}).to_dicts()
    note = (
        f"Among the pairs of values that meet in {rows.size:,} of these rows. "
        "The effect is what a pair adds to the score."
    )
    return [DataTable("Strongest crosses", records, note)]


def _interactions(scored: ScoredRows, rows: EncodedRows) -> list[Chart]:
    strengths = field_interactions(scored.model, rows)
    if not strengths.any():
        return []
    shown = np.argsort(-strengths.sum(axis=1), kind="stable")[:_FIELDS_SHOWN]
    names = [scored.model.encoder.field_names[field] for field in shown]
    heatmap = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": strengths[np.ix_(shown, shown)],
        "colorscale": [[0, OFF_WHITE], [1, BLUE]],
        "hovertemplate": "%{y} × %{x}: %{z:.3f}<extra></extra>",
    }
    fields = {"type": "category", "dtick": 1, "showgrid": False, "constrain": "domain"}
    plot = Plot([heatmap], {"xaxis": fields, "yaxis": fields | {"autorange": "reversed"}})
    note = (
        "The standard deviation of what each pair of fields adds to the score, "
        "over a sample of the rows."
    )
    height = max(380, 120 + 16 * len(names))
    return [Chart("Interactions of fields", plot, note, height, wide=True)]
