"""The report of a click model on labelled rows."""

import math

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import field_interactions, has_fields
from factorloom._click.explain.crosses import occurring_crosses
from factorloom._click.explain.importance import MAX_FIELDS, field_importance
from factorloom._click.scoring import ScoredRows
from factorloom._fm.data.rows import EncodedRows
from factorloom.evaluation._clicks.figures import NDCG, confusion_matrix, ndcg_by_query
from factorloom.evaluation._clicks.segments import Z_95, by_segment, outcomes_of, rate_interval
from factorloom.evaluation._report.click_curves import accuracy_charts
from factorloom.evaluation._report.click_segments import (
    auc_estimate,
    estimate_in,
    segment_blocks,
    worst_segment_tables,
)
from factorloom.evaluation._report.page import (
    Block,
    Chart,
    DataTable,
    Estimate,
    Page,
    Plot,
    Section,
)
from factorloom.evaluation._report.style import BLUE, INK, OFF_WHITE, axis
from factorloom.evaluation._scores import Figures

_FIELDS_SHOWN = 40
_CROSSES_SHOWN = 15
_MIN_CROSS_ROWS = 10
_IN_BRACKETS = "In brackets are 95% intervals."

# Limits on the sample in which pairs of values are examined.
_MAX_PAIR_ROWS = 4000
_MAX_PAIRS = 10**7


def click_page(figures: Figures, scored: ScoredRows, subject: str) -> Page:
    """Draw the figures of a click model, and the curves behind them."""
    measure = scored.measure
    overall = by_segment(scored, pl.repeat("all", figures["rows"], eager=True)).row(0, named=True)
    constant_loss = overall["base_loss"]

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
    lead = " ".join(
        [
            _loss_sentence(scored, overall),
            _bias_sentence(scored, overall),
            _worst_sentence(scored, overall, worst),
        ]
    )
    return Page(
        "A click model evaluated", subject, lead, _facts(scored, figures, overall), sections
    )


def _facts(scored: ScoredRows, figures: Figures, overall: Figures) -> Figures:
    measure = scored.measure
    outcomes = outcomes_of(scored.model.target, scored.labels[:0], scored.predictions[:0])
    facts: Figures = {
        measure.name: estimate_in(overall, "loss"),
        f"{measure.name} of the {measure.constant}": overall["base_loss"],
    }
    if figures.get("auc") is not None:
        facts["AUC"] = auc_estimate(figures["auc"], overall)
    if figures.get(NDCG) is not None:
        ndcgs = ndcg_by_query(scored)
        margin = Z_95 * ndcgs.std() / math.sqrt(max(len(ndcgs) - 1, 1))
        facts["NDCG@10"] = Estimate(figures[NDCG], figures[NDCG] - margin, figures[NDCG] + margin)
        facts["queries"] = len(ndcgs)
    facts[outcomes.observed_key.replace("_", " ")] = estimate_in(overall, "label")
    facts[outcomes.expected_key.replace("_", " ")] = overall["prediction"]
    return facts | {"rows": figures["rows"], "model": scored.model.name}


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
    note = "The share of each class's rows for which each class is the likeliest. Counts are below."
    height = max(380, 160 + 16 * len(names))
    return [
        Chart("Confusion", Plot([heatmap], layout), note, height, wide=True),
        DataTable("Each class", _class_records(figures["classes"], confusion), _IN_BRACKETS),
    ]


def _class_records(classes: list[Figures], confusion: np.ndarray) -> list[Figures]:
    """Give each class's precision and recall its interval. The counts are weights, if any."""
    rows_a_weight = sum(own["rows"] for own in classes) / confusion.sum()
    records = []
    for own, n_listed in zip(classes, confusion.sum(axis=0) * rows_a_weight, strict=True):
        rates = {"precision": n_listed, "recall": own["rows"]}
        intervals = {
            name: Estimate(own[name], *rate_interval(own[name], size))
            for name, size in rates.items()
            if own[name] is not None
        }
        records.append(own | {"rows predicted": round(n_listed)} | intervals)
    return records


def _loss_sentence(scored: ScoredRows, overall: Figures) -> str:
    measure = scored.measure
    loss, constant_loss = overall["loss"], overall["base_loss"]
    gain = 1 - loss / constant_loss if constant_loss > 1e-9 else 0
    direction = "below" if gain > 0 else "above"
    return (
        f"The {measure.name} is {loss:.4f}, which is {abs(gain):.1%} {direction} "
        f"the {constant_loss:.4f} of always predicting these rows' {measure.constant}."
    )


def _bias_sentence(scored: ScoredRows, overall: Figures) -> str:
    """Say whether the model is calibrated: whether what it expects is what happened."""
    target = scored.model.target
    observed, low, high = estimate_in(overall, "label")
    expected = overall["prediction"]
    if target.group or math.isnan(low):
        return ""
    subject = "Its confidence is" if target.is_multiclass else "Its mean prediction is"
    reference = "its accuracy" if target.is_multiclass else "what happened"
    if low <= expected <= high:
        return f"{subject} within noise of {reference}."
    is_ratio = observed > 0 and expected > 0
    gap = f"{abs(expected / observed - 1):.1%}" if is_ratio else f"{abs(expected - observed):.4g}"
    return f"{subject} {gap} {'above' if expected > observed else 'below'} {reference}."


def _worst_sentence(scored: ScoredRows, overall: Figures, worst: list[DataTable]) -> str:
    """Name the worst segment of any table, if it is clearly worse than all the rows together."""
    if not worst:
        return ""
    name = scored.measure.name
    segment = max((table.records[0] for table in worst), key=lambda record: record[name].low)
    if segment[name].low <= overall["loss"]:
        return "No segment is clearly worse than the average."
    return (
        f"It does worst for {segment['segment']}: "
        f"{segment[name].value:.4f} over {segment['rows']:,} rows."
    )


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
    whole = field_importance(scored.model, scored.sample, with_errors=True)
    table = whole.head(_FIELDS_SHOWN)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": table["importance"].to_list(),
        "y": table["field"].to_list(),
        "marker": {"color": BLUE},
        "error_x": {"array": Z_95 * table["error"].to_numpy(), "color": INK, "thickness": 1},
    }
    layout = {
        "xaxis": axis(f"rise in {loss_name}"),
        "yaxis": {"type": "category", "dtick": 1, "autorange": "reversed"},
    }
    note = (
        "When the field's value is withheld, and replaced by the average one, "
        f"over {scored.sample.size:,} rows. Whiskers are 95% intervals."
    )
    if table.height < whole.height:
        note += f" These are the first {table.height} of {whole.height} fields."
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
        f"over {rows.size:,} of the rows. It is a property of the model, so it has no interval."
    )
    height = max(380, 120 + 16 * len(names))
    return [Chart("Interactions of fields", plot, note, height, wide=True)]
