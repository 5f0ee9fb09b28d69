"""The report of a click model on labelled rows."""

import numpy as np

from factorloom._click.explain.contributions import field_interactions, has_fields
from factorloom._click.explain.crosses import occurring_crosses
from factorloom._click.explain.importance import MAX_FIELDS
from factorloom._click.measures import Measure
from factorloom._click.scoring import ScoredRows
from factorloom._fm.data.rows import EncodedRows
from factorloom.evaluation._clicks.figures import NDCG, confusion_matrix
from factorloom.evaluation._report.click_curves import accuracy_charts
from factorloom.evaluation._report.click_segments import (
    segment_blocks,
    worst_segment_tables,
)
from factorloom.evaluation._report.page import Block, Chart, DataTable, Page, Plot, Section
from factorloom.evaluation._report.style import BLUE, OFF_WHITE, axis
from factorloom.evaluation._scores import Figures

_FIELDS_SHOWN = 40
_CROSSES_SHOWN = 15
_MIN_CROSS_ROWS = 10
_OTHER_FACTS = {"auc": "AUC", "accuracy": "accuracy", NDCG: "NDCG@10"}

# Limits on the sample in which pairs of values are examined.
_MAX_PAIR_ROWS = 4000
_MAX_PAIRS = 10**7


def click_page(figures: Figures, scored: ScoredRows, subject: str) -> Page:
    """Draw the figures of a click model, and the curves behind them."""
    measure = scored.measure
    loss = figures[measure.key]
    constant_loss = measure.of(scored.labels, scored.constant, scored.weights)

    facts = {measure.name: loss, f"{measure.name} of the {measure.constant}": constant_loss}
    facts |= {name: figures[key] for key, name in _OTHER_FACTS.items() if key in figures}
    facts |= {"rows": figures["rows"], "model": scored.model.name}

    worst = worst_segment_tables(scored)
    drift = (
        [DataTable("Far from the training rows", figures["drift"])] if "drift" in figures else []
    )
    colours = "Throughout, blue is the model, orange is what happened, and grey is the "
    colours += f"{measure.constant}."
    sections = [
        Section("Drift", drift),
        Section("Where it does worst", [*worst, *segment_blocks(scored, figures)], colours),
        Section("Classes", _classes(scored, figures)),
        Section("What it uses", _explanations(scored, measure.name)),
        Section("Accuracy", accuracy_charts(scored, figures, measure.name, constant_loss)),
    ]
    lead = _lead(loss, constant_loss, worst, measure)
    return Page("A click model evaluated", subject, lead, facts, sections)


def _classes(scored: ScoredRows, figures: Figures) -> list[Block]:
    if "classes" not in figures:
        return []
    confusion = confusion_matrix(scored)
    totals = confusion.sum(axis=1, keepdims=True)
    names = [str(label) for label in scored.model.target.classes]
    heatmap = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": confusion / np.where(totals > 0, totals, np.nan),
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, OFF_WHITE], [1, BLUE]],
        "hovertemplate": "%{y} taken for %{x}: %{z:.1%}<extra></extra>",
    }
    style = {"type": "category", "dtick": 1, "showgrid": False}
    layout = {
        "xaxis": axis("likeliest class", **style),
        "yaxis": axis("true class", autorange="reversed", **style),
    }
    note = "The share of each class's rows for which each class is the likeliest."
    height = max(380, 160 + 16 * len(names))
    return [
        Chart("Confusion", Plot([heatmap], layout), note, height, wide=True),
        DataTable("Each class", figures["classes"]),
    ]


def _lead(loss: float, constant_loss: float, worst: list[DataTable], measure: Measure) -> str:
    gain = 1 - loss / constant_loss if constant_loss > 1e-9 else 0
    direction = "below" if gain > 0 else "above"
    lead = (
        f"The {measure.name} is {loss:.4f}, which is {abs(gain):.1%} {direction} "
        f"the {constant_loss:.4f} of always predicting these rows' {measure.constant}."
    )
    if worst:
        segment = worst[0].records[0]
        lead += (
            f" It does worst for {segment['segment']}: "
            f"{segment[measure.name]:.4f} over {segment['rows']:,} rows."
        )
    return lead


def _explanations(scored: ScoredRows, loss_name: str) -> list[Block]:
    """Field importance, crosses and interactions. Fields are left out if there are too many."""
    has_few_fields = has_fields(scored.model) and scored.model.encoder.n_fields <= MAX_FIELDS
    if scored.model.target.is_multiclass:  # Each class has crosses of its own.
        return [_importance(scored, loss_name)] if has_few_fields else []
    rows = _rows_for_pairs(scored)
    crosses = _crosses(scored, rows)
    if not has_few_fields:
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
