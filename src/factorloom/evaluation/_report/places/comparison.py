"""The sections that show place models side by side."""

import numpy as np

from factorloom._poi.models.baselines import MODELS as BASELINES
from factorloom.evaluation._questions import NEW_PLACES
from factorloom.evaluation._report.page import (
    Block,
    Chart,
    DataTable,
    Estimate,
    Plot,
    Section,
    estimate_of,
)
from factorloom.evaluation._report.standings import MODEL_AXIS, StandingsCharts
from factorloom.evaluation._report.style import (
    BLUE,
    FEWEST_QUERIES,
    GREEN,
    GREY,
    INK,
    OFF_WHITE,
    ORANGE,
    axis,
)
from factorloom.evaluation._scores import CUTOFFS, NDCG, RECALL, Figures, metric_label
from factorloom.evaluation._summaries import Standings, compared_standings

HOUR_AXIS = axis("hour of the day", dtick=3, range=[-0.5, 23.5])
CHARTED_METRICS = (RECALL, "precision@10", NDCG)

_LEGEND = "Baselines are grey. Any TenMF is blue, any ranker orange, and any other model green."


def comparison_sections(figures: Figures) -> list[Section]:
    sections = []
    for question, standings in compared_standings(figures).items():
        charts = StandingsCharts(question, standings, _colour_of, _LEGEND)
        if question == NEW_PLACES:
            sections += [_overall_section(charts, figures["cuts"]), _hour_section(charts)]
        else:
            sections.append(charts.section())
    return sections


def _colour_of(label: str) -> str:
    if label in BASELINES:
        return GREY
    if label.startswith("tenmf"):
        return BLUE
    return ORANGE if label == "ranker" else GREEN


def _overall_section(charts: StandingsCharts, cuts: list[Figures]) -> Section:
    blocks: list[Block] = [
        *charts.accuracy_and_gains(),
        Chart(
            "Precision by length of list",
            charts.by_length("precision", "places listed"),
            charts.whiskers,
        ),
        Chart(
            "Recall by length of list", charts.by_length("recall", "places listed"), charts.whiskers
        ),
    ]
    if len(cuts) > 1:
        blocks.append(_cut_chart(charts, cuts))
    blocks += [charts.table(), _length_table(charts.standings)]
    return Section("Comparison", blocks, NEW_PLACES.description)


def _cut_chart(charts: StandingsCharts, cuts: list[Figures]) -> Chart:
    recalls = {}
    for label, model in charts.standings.items():
        recalls[label] = [estimate_of(cut, RECALL) for cut in model["by_cut"]]
    dates = [cut["trained_until"] for cut in cuts]
    plot = charts.lines(dates, recalls, axis("trained until", type="date"), metric_label(RECALL))
    counts = " and ".join(f"{cut['queries']:,}" for cut in cuts)
    note = f"Whiskers are 95% intervals over users. The cuts have {counts} queries."
    return Chart("Accuracy at each cut in time", plot, note, wide=True)


def _length_table(standings: Standings) -> DataTable:
    metrics = [f"precision@{k}" for k in CUTOFFS] + [f"recall@{k}" for k in CUTOFFS]
    rows = []
    for label, model in standings.items():
        rows.append({"model": label} | {metric: estimate_of(model, metric) for metric in metrics})
    return DataTable("Precision and recall at each length of list", rows, folded=True)


def _hour_section(charts: StandingsCharts) -> Section:
    slots = next(iter(charts.standings.values()))["by_slot"]
    hours, counts = slots["slot"], slots["queries"]
    lines = {}
    heatmaps = {}
    for metric in CHARTED_METRICS:
        name = metric_label(metric)
        values = {
            label: _by_hour(model["by_slot"], metric) for label, model in charts.standings.items()
        }
        lines[name] = _above_query_counts(
            charts.lines(hours, values, HOUR_AXIS, name), hours, counts
        )
        heatmaps[name] = _hour_heatmap(
            hours, {label: [one.value for one in values[label]] for label in values}
        )
    rows = [
        {"hour": f"{hour}:00", "queries": count} for hour, count in zip(hours, counts, strict=True)
    ]
    for label, model in charts.standings.items():
        for row, estimate in zip(rows, _by_hour(model["by_slot"], RECALL), strict=True):
            row[label] = estimate
    few = f"An hour with under {FEWEST_QUERIES} queries has no figure."
    blocks: list[Block] = [
        Chart("Accuracy by hour", lines, f"Whiskers are 95% intervals. {few}", 440, wide=True),
        Chart(
            "Every model by hour",
            heatmaps,
            f"The table below has the intervals. {few}",
            charts.height,
            wide=True,
        ),
        DataTable("Recall@10 by hour", rows, few, folded=True),
    ]
    return Section("By hour", blocks)


def _by_hour(slots: Figures, metric: str) -> list[Estimate]:
    columns = zip(slots["queries"], slots[metric], slots["intervals"][metric], strict=True)
    return [
        Estimate(value, *interval) if count >= FEWEST_QUERIES else Estimate(np.nan)
        for count, value, interval in columns
    ]


def _above_query_counts(plot: Plot, hours: list[int], counts: list[int]) -> Plot:
    bars = {"type": "bar", "name": "queries", "x": hours, "y": counts, "yaxis": "y2"}
    layout = dict(plot.layout)
    layout["xaxis"] = layout["xaxis"] | {"anchor": "y2"}
    layout["yaxis"] = layout["yaxis"] | {"domain": [0.27, 1]}
    layout["yaxis2"] = axis("queries", domain=[0, 0.2], nticks=3)
    return Plot([*plot.traces, bars | {"marker": {"color": INK}, "showlegend": False}], layout)


def _hour_heatmap(hours: list[int], values: dict[str, list[float]]) -> Plot:
    cells = np.full((len(values), 24), np.nan)
    cells[:, hours] = list(values.values())
    heatmap = {
        "type": "heatmap",
        "z": cells,
        "y": list(values),
        "xgap": 1,
        "ygap": 1,
        "zmin": 0,
        "colorscale": [[0, OFF_WHITE], [1, INK]],
        "colorbar": {"thickness": 10},
        "hovertemplate": "%{y} at %{x}:00: %{z:.4f}<extra></extra>",
    }
    return Plot([heatmap], {"xaxis": HOUR_AXIS | {"showgrid": False}, "yaxis": MODEL_AXIS})
