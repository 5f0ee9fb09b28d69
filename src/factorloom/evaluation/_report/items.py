"""The report on an item model."""

from collections.abc import Mapping, Sequence
from typing import Any

from factorloom._metrics.ranking import CUTOFFS, MAIN, METRICS
from factorloom._runtime.files import PathLike
from factorloom.evaluation._report.page import BLUE, GREY, Chart, DataTable, Page, Plot, Section

_LABELS = {"recall": "Recall", "precision": "Precision", "ndcg": "NDCG", "coverage": "Coverage"}


def write_report(
    path: PathLike, figures: Mapping[str, Any], about: Mapping[str, Any], subject: str
) -> None:
    """`about` is the model's own description."""
    low, high = figures["intervals"][MAIN]
    lead = (
        f"The first ten items hold {figures[MAIN]:.1%} of what each user went on to like (95% interval {low:.1%} to "
        f"{high:.1%}). The ten most popular hold {figures['popular'][MAIN]:.1%}."
    )
    facts = {f"{label}@10": figures[f"{name}@10"] for name, label in _LABELS.items()} | {
        "Queries": figures["queries"]
    }
    lengths = [
        {"k": k} | {_LABELS[name]: figures[f"{name}@{k}"] for name in METRICS} for k in CUTOFFS
    ]
    accuracy: list[Chart | DataTable] = [
        Chart(
            "By length of list", {label: _lines(figures, name) for name, label in _LABELS.items()}
        ),
        DataTable(
            "Figures",
            lengths,
            "Coverage is the share of the items that are in some list.",
            wide=False,
        ),
    ]
    groups = [
        Chart(
            "By the user's history",
            _bars(figures["by_history"], "items that the user liked in training"),
        ),
        Chart(
            "By the item's popularity",
            _bars(figures["by_popularity"], "users who liked the item in training"),
            "Here each held-out event counts once. Items with 0 are new.",
        ),
    ]
    method = [
        _pairs(
            "Held-out rows",
            {name: count for name, count in figures.items() if isinstance(count, int)},
        ),
        _pairs(
            "Training data",
            {name: count for name, count in about.items() if isinstance(count, int | str)},
        ),
        _pairs("Settings", about["settings"]),
    ]
    if "validation" in about:
        method.append(
            DataTable(
                "NDCG@10 on the hold-out that chose the settings", about["validation"], wide=False
            )
        )
    how = "All items that the user has not seen are ranked. Figures are means over the queries."
    sections = [
        Section("Accuracy", accuracy, how),
        Section("Who and what", groups),
        Section("Method", method),
    ]
    Page("Item recommender", subject, lead, facts, sections).write(path)


def _lines(figures: Mapping[str, Any], metric: str) -> Plot:
    traces = [
        {
            "name": name,
            "x": CUTOFFS,
            "y": [own[f"{metric}@{k}"] for k in CUTOFFS],
            "line": {"color": colour},
        }
        for name, own, colour in (("model", figures, BLUE), ("popular", figures["popular"], GREY))
    ]
    return Plot(
        traces,
        {
            "xaxis": {"title": {"text": "items listed"}, "dtick": 5},
            "yaxis": {"rangemode": "tozero"},
        },
    )


def _bars(groups: Sequence[Mapping[str, Any]], axis: str) -> Plot:
    shared = {"type": "bar", "x": [group["likes"] for group in groups]}
    traces = [
        shared | {"name": name, "y": [group[key] for group in groups], "marker": {"color": colour}}
        for name, key, colour in (("model", MAIN, BLUE), ("popular", "popular", GREY))
    ]
    return Plot(
        traces,
        {
            "xaxis": {"title": {"text": axis}, "type": "category"},
            "yaxis": {"title": {"text": "Recall@10"}},
        },
    )


def _pairs(title: str, values: Mapping[str, Any]) -> DataTable:
    return DataTable(
        title,
        [{"name": name.replace("_", " "), "value": value} for name, value in values.items()],
        wide=False,
    )
