"""Figures as short tables and sentences, for the terminal and for reports alike."""

from collections.abc import Collection, Mapping

from factorloom._runtime import wording
from factorloom._runtime.wording import Message
from factorloom.evaluation._questions import (
    NEW_PLACES,
    PLACE_REPLAY_QUESTIONS,
    Question,
    compared_questions,
    evaluated_item_questions,
)
from factorloom.evaluation._scores import RECALL, Figures, metric_label

# The baselines that `evaluate` shows beside an item model, and the label of the model among them.
EVALUATION_BASELINES = ("popular", "trending", "frequent")
EVALUATED_MODEL = "model"

# Each model's figures on one question, by label, with the best first.
Standings = dict[str, Figures]

_LEFT_OUT_REASONS = {
    "skipped_unknown_users": "by users that the model has not seen",
    "skipped_revisits": "returns to a place that the user had visited, "
    "which only a test of the next place scores",
    "skipped_earlier": "no later than their user's last check-in in the model",
    "not_sampled": Message("replayed but not drawn for scoring (`sample=0` scores all)"),
}


def compared_standings(figures: Figures) -> dict[Question, Standings]:
    """The standings of a comparison, on each question that had a query."""
    standings = {}
    for question in compared_questions(figures):
        parts = {
            label: question.part_of(model) | {"fit_seconds": model["fit_seconds"]}
            for label, model in figures["models"].items()
        }
        if any(part["queries"] for part in parts.values()):
            standings[question] = _sort_by_main_metric(question, parts)
    return standings


def evaluated_standings(figures: Figures) -> dict[Question, Standings]:
    """The standings of one item model and its baselines, on each question that had a query."""
    standings = {}
    for question in evaluated_item_questions(figures):
        part = question.part_of(figures)
        if part["queries"]:
            parts = {EVALUATED_MODEL: part} | {name: part[name] for name in EVALUATION_BASELINES}
            standings[question] = _sort_by_main_metric(question, parts)
    return standings


def _sort_by_main_metric(question: Question, parts: Standings) -> Standings:
    return dict(sorted(parts.items(), key=lambda pair: -pair[1][question.main_metric]))


def count_queries(standings: Standings) -> int:
    return next(iter(standings.values()))["queries"]


def reference_model(standings: Standings) -> str | None:
    """The label of the model that the gains are measured over, if there are any."""
    return next((part["gain"]["against"] for part in standings.values() if "gain" in part), None)


def successful_points(curve: list[Figures]) -> list[Figures]:
    """The points of a study's curve whose fit did not fail."""
    return [point for point in curve if "failed" not in point]


# What the terminal shows


def experiment_summary(figures: Figures) -> Figures:
    """The main figures of a comparison or a study."""
    if figures["kind"] == "items":
        shown = {"split": figures["split"], "held_out": figures["held_out"]}
        shown |= _item_tables(compared_standings(figures), figures["baselines"])
    else:
        shown = _place_summary(figures)
    shown["remarks"] = remarks(figures)
    return {name: value for name, value in shown.items() if value}


def evaluation_summary(figures: Figures, kind: str, table: list[Figures]) -> Figures:
    """The main figures of one recommender. `table` holds the rows of the result's own table."""
    shown: Figures = {
        name: value for name, value in figures.items() if isinstance(value, str | int)
    }
    if "intervals" in figures:
        shown[f"{RECALL} 95% interval"] = format_interval(figures, RECALL)
        if kind == "items":
            shown[f"{RECALL} of popular items"] = figures["popular"][RECALL]
        shown["measures"] = table
    elif kind == "poi":
        shown["measures"] = _place_replay_rows(figures)
    if kind == "items":
        shown |= _item_tables(evaluated_standings(figures), EVALUATION_BASELINES)
    return shown


def _place_summary(figures: Figures) -> Figures:
    queries: int | str = sum(cut["queries"] for cut in figures["cuts"])
    if figures["split"] == "next":
        queries = f"{queries:,} of {figures['cuts'][0]['later_checkins']:,} later check-ins"
    shown = {
        "split": figures["split"],
        "queries": queries,
        "test_file": figures.get("test_file"),
        "verdict": place_verdict(figures),
    }
    if "models" in figures:
        for question, standings in compared_standings(figures).items():
            shown[question.title] = standings_rows(question, standings)
    study = figures.get("study")
    if study:
        shown["studied"] = {"model": study["model"]} | study["settings"]
        for setting, curve in study["curves"].items():
            shown[f"study of {setting}"] = study_rows(setting, curve)
    return shown


def _place_replay_rows(figures: Figures) -> list[Figures]:
    rows = []
    for question in PLACE_REPLAY_QUESTIONS:
        part = question.part_of(figures)
        if part["queries"]:
            heading = {"list": question.title, "queries": part["queries"]}
            rows.append(heading | _metric_cells(question, part))
    return rows


def _item_tables(standings: Mapping[Question, Standings], baselines: Collection[str]) -> Figures:
    shown: Figures = {}
    for question, models in standings.items():
        shown[question.title] = item_verdict(question, models, baselines)
        heading = f"{question.title}, {count_queries(models):,} queries"
        shown[heading] = standings_rows(question, models)
    return shown


# Tables


def standings_rows(question: Question, standings: Standings) -> list[Figures]:
    """A row for each model, with its metrics and its gain."""
    against = reference_model(standings)
    rows = []
    for label, part in standings.items():
        row = {"model": label} | _metric_cells(question, part)
        if against is not None:
            row[f"gain over {against}"] = _format_gain(part)
        rows.append(row)
    return rows


def study_rows(setting: str, curve: list[Figures]) -> list[Figures]:
    """A row for each value of the setting. It has no metrics if the fit failed."""
    rows = []
    for point in curve:
        row: Figures = {setting: str(point["value"])}
        if "failed" not in point:
            row |= _metric_cells(NEW_PLACES, point)
        if "to_common_loss" in point:
            row["loss"] = point["decomposition"]["losses"][-1]
            row["sweeps to common loss"] = point["to_common_loss"]["sweeps"]
        rows.append(row)
    return rows


def remarks(figures: Figures) -> list[Figures]:
    """A row for each model or value that was skipped, failed or gave a warning."""
    study = figures.get("study", {})
    skipped = figures.get("skipped", {}) | study.get("skipped", {})
    rows = [{"about": name, "remark": f"not run: {reason}"} for name, reason in skipped.items()]

    fits = dict(figures.get("models", {}))
    for setting, curve in study.get("curves", {}).items():
        fits |= {f"{setting} {point['value']}": point for point in curve}
    for name, fit in fits.items():
        messages = [fit["failed"]] if "failed" in fit else fit["warnings"]
        rows += [{"about": name, "remark": message} for message in messages]
    return rows


def _metric_cells(question: Question, part: Figures) -> Figures:
    cells: Figures = {}
    for metric in question.metrics:
        cells[metric] = part[metric]
        if metric == question.main_metric:
            cells["95% interval"] = format_interval(part, metric)
    if "fit_seconds" in part:
        cells["fit seconds"] = round(part["fit_seconds"], 4)
    return cells


def format_interval(part: Figures, metric: str) -> str:
    low, high = part["intervals"][metric]
    return f"{low:.4f} to {high:.4f}"


def format_settings(settings: Figures) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())


def _format_gain(part: Figures) -> str | None:
    if not _has_relative_gain(part):
        return None
    low, high = part["gain"]["relative_interval"]
    return f"{part['gain']['relative']:+.1%} ({low:+.1%} to {high:+.1%})"


def _has_relative_gain(part: Figures) -> bool:
    return "gain" in part and part["gain"]["relative"] is not None


# Sentences


def place_verdict(figures: Figures) -> str:
    """Say which place model did best, and whether it is clearly ahead.

    For a study alone, say which values did.
    """
    if "models" not in figures:
        curves = figures["study"]["curves"]
        return " ".join(_curve_verdict(*pair) for pair in curves.items()).strip()
    question, standings = next(iter(compared_standings(figures).items()))
    label, best = next(iter(standings.items()))
    metric = question.main_metric
    opening = f"{label} has the best {metric_label(metric)}, {best[metric]:.4f}"
    return opening + _gain_clause(best, figures["best_baseline"])


def item_verdict(question: Question, standings: Standings, baselines: Collection[str]) -> str:
    """Say how the user's best model does beside the baselines, even if it loses to them."""
    metric = question.main_metric
    best_baseline = max(baselines, key=lambda name: standings[name][metric], default=None)
    label = next((label for label in standings if label not in baselines), next(iter(standings)))
    part = standings[label]
    subject = "the model" if label == EVALUATED_MODEL else label
    opening = f"{subject} has {metric_label(metric)} {part[metric]:.4f}"
    return opening + _gain_clause(part, best_baseline)


def _gain_clause(part: Figures, best_baseline: str | None) -> str:
    """End a sentence about a model with its gain, if it has one."""
    if not _has_relative_gain(part):
        return "."
    gain = part["gain"]
    low, high = gain["relative_interval"]
    direction = "above" if gain["relative"] >= 0 else "below"
    reference = gain["against"]
    if reference == best_baseline:
        reference += ", the best baseline"
    interval = f"95% interval {low:+.1%} to {high:+.1%}"
    if low <= 0 <= high:
        difference = "lead" if gain["relative"] > 0 else "gap"
        interval += f", so the {difference} may be chance"
    return f": {abs(gain['relative']):.1%} {direction} {reference} ({interval})."


def _curve_verdict(setting: str, curve: list[Figures]) -> str:
    points = sorted(successful_points(curve), key=lambda point: point[RECALL])
    if not points:
        return ""
    worst = f"{points[0][RECALL]:.4f} at {points[0]['value']}"
    best = f"{points[-1][RECALL]:.4f} at {points[-1]['value']}"
    return f"Over {setting}, Recall@10 runs from {worst} to {best}."


def left_out_checkins(row_counts: Mapping[str, int]) -> str:
    """Say how many test rows a place model was not scored on, and why. It may be empty."""
    sentences: list[str] = []
    counts = {
        reason: row_counts[key] for key, reason in _LEFT_OUT_REASONS.items() if row_counts.get(key)
    }
    if counts:
        total = sum(counts.values())
        n_rows = row_counts["rows"]
        opening = f"Left out {total:,} of {n_rows:,} rows ({total / n_rows:.0%}): "
        causes = [f"{count:,} " + reason for reason, count in counts.items()]
        sentences.append(opening + wording.join("; ", causes) + ".")
    n_missed = row_counts["missed_unknown_places"]
    if n_missed:
        sentences.append(f"Scored rows at places that nobody had visited: {n_missed:,}.")
    return wording.join(" ", sentences)
