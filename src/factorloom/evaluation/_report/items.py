"""The reports of item models: of a comparison, and of one model beside the baselines."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from factorloom.evaluation._questions import Question
from factorloom.evaluation._report.method import INTERVALS, method_section
from factorloom.evaluation._report.page import (
    Block,
    Chart,
    DataTable,
    Page,
    Plot,
    Section,
    estimate_of,
    with_headings,
)
from factorloom.evaluation._report.standings import MODEL_AXIS, StandingsCharts
from factorloom.evaluation._report.style import BLUE, FEWEST_QUERIES, GREY, axis, error_bars
from factorloom.evaluation._scores import CUTOFFS, LIST_METRICS, RECALL, Figures, metric_label
from factorloom.evaluation._summaries import (
    EVALUATION_BASELINES,
    Standings,
    compared_standings,
    count_queries,
    evaluated_standings,
    format_settings,
    item_verdict,
)

_RANKING = "Every item is ranked, and one that is unknown to a model counts as a miss."
_REPLAY = (
    "Each basket is predicted from the user's earlier events. Where there is a calendar, the "
    "models also take in everybody's earlier events, in steps. Acc@k is the share of lists with a "
    "right item among the first k, and MRR@10 the mean of 1 / rank of the first, or 0 for a miss."
)


def comparison_page(figures: Figures, subject: str) -> Page:
    """Draw a comparison of item models, with a section for each question."""
    standings = compared_standings(figures)
    baselines = figures["baselines"]
    sections = _question_sections(standings, baselines)
    protocol = _REPLAY if figures["split"] == "next" else _RANKING
    text = f"Held out: {figures['held_out']}. {protocol}"
    sections.append(method_section(figures, text, _settings_rows(figures, standings)))

    facts = {name: figures[name] for name in ("events", "users", "items", "split")}
    facts["test queries"] = sum(map(count_queries, standings.values()))
    return Page("Item models compared", subject, _lead(standings, baselines), facts, sections)


def evaluation_page(figures: Figures, about: Figures, subject: str) -> Page:
    """Draw one model beside the baselines. `about` is the model's own description."""
    standings = evaluated_standings(figures)
    first_question, first_standings = next(iter(standings.items()))
    part = first_question.part_of(figures)
    facts = {metric_label(metric): estimate_of(part, metric) for metric in first_question.metrics}
    facts["Queries"] = part["queries"]

    lead = _lead(standings, EVALUATION_BASELINES)
    sections = _question_sections(standings, EVALUATION_BASELINES)
    is_replay = "by_history" not in figures
    if not is_replay:
        lead = f"{_recall_sentence(figures)} {lead}"
        charts = _charts(first_question, first_standings, EVALUATION_BASELINES)
        sections += [_length_section(charts, figures), _group_section(figures)]
    sections.append(_evaluation_method(figures, about, _REPLAY if is_replay else _RANKING))
    return Page("Item recommender", subject, lead, facts, sections)


def _charts(
    question: Question, standings: Standings, baselines: Collection[str]
) -> StandingsCharts:
    def colour_of(label: str) -> str:
        return GREY if label in baselines else BLUE

    return StandingsCharts(question, standings, colour_of, legend="Baselines are grey.")


def _question_sections(
    standings: Mapping[Question, Standings], baselines: Collection[str]
) -> list[Section]:
    return [
        _charts(question, models, baselines).section() for question, models in standings.items()
    ]


def _lead(standings: Mapping[Question, Standings], baselines: Collection[str]) -> str:
    return " ".join(
        f"For {question.title}, {item_verdict(question, models, baselines)}"
        for question, models in standings.items()
    )


def _recall_sentence(figures: Figures) -> str:
    low, high = figures["intervals"][RECALL]
    return (
        f"The first ten items hold {figures[RECALL]:.1%} of what each known user went on to like "
        f"(95% interval {low:.1%} to {high:.1%})."
    )


def _settings_rows(figures: Figures, standings: Mapping[Question, Standings]) -> list[Figures]:
    """A row for each model, or for each question where a baseline chose its settings for each."""
    rows = []
    for label, model in figures["models"].items():
        if "settings_by_question" not in model:
            settings = format_settings(model["settings"])
            rows.append({"model": label, "question": "all", "settings": settings})
            continue
        for question in standings:
            settings = format_settings(model["settings_by_question"][question.key])
            rows.append({"model": label, "question": question.title, "settings": settings})
    return rows


def _length_section(charts: StandingsCharts, figures: Figures) -> Section:
    plots = {metric_label(name): charts.by_length(name, "items listed") for name in LIST_METRICS}
    rows = []
    for k in CUTOFFS:
        rows.append(
            {"k": k}
            | {metric_label(name): estimate_of(figures, f"{name}@{k}") for name in LIST_METRICS}
        )
    note = "Coverage is the share of the items that are in some list."
    blocks: list[Block] = [
        Chart("By length of list", plots, charts.whiskers),
        DataTable("The model's figures", rows, note, wide=False),
    ]
    return Section("Length of list", blocks, f"For {charts.question.title}.")


def _group_section(figures: Figures) -> Section:
    by_history = _group_bars(figures["by_history"], "items that the user liked in training")
    by_popularity = _group_bars(figures["by_popularity"], "users who liked the item in training")
    note = (
        "Whiskers are 95% intervals over users. A group's count is in brackets, and one of under "
        f"{FEWEST_QUERIES} is not drawn."
    )
    charts = [
        Chart("By the user's history", by_history, note),
        Chart(
            "By the item's popularity",
            by_popularity,
            f"{note} Here each held-out event counts once. Items with 0 are new.",
        ),
    ]
    return Section("Who and what", charts)


def _group_bars(groups: Sequence[Figures], y_title: str) -> Plot:
    def bars(name: str, key: str, colour: str) -> Figures:
        values = np.array(
            [one[key] if one["count"] >= FEWEST_QUERIES else np.nan for one in groups]
        )
        return {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": values,
            "y": [f"{group['likes']} ({group['count']:,})" for group in groups],
            "marker": {"color": colour},
            "error_x": error_bars(values, [group["intervals"][key] for group in groups]),
        }

    layout = {"xaxis": axis("Recall@10"), "yaxis": axis(y_title) | MODEL_AXIS}
    return Plot([bars("model", RECALL, BLUE), bars("popular", "popular", GREY)], layout)


def _evaluation_method(figures: Figures, about: Figures, protocol: str) -> Section:
    row_counts = {name: value for name, value in figures.items() if type(value) is int}
    training = {name: value for name, value in about.items() if isinstance(value, int | str)}
    tables = [
        _name_value_table("Held-out rows", row_counts),
        _name_value_table("Training data", training),
        _name_value_table("Settings", about["settings"]),
    ]
    if "validation" in about:
        title = "NDCG@10 on the hold-out that chose the settings"
        tables.append(DataTable(title, about["validation"], wide=False))
    tuning = "The baselines chose their settings on a hold-out of the model's training events."
    return Section("Method", tables, f"{protocol} {INTERVALS} {tuning}")


def _name_value_table(title: str, values: Figures) -> DataTable:
    records = [{"name": name, "value": value} for name, value in with_headings(values).items()]
    return DataTable(title, records, wide=False)
