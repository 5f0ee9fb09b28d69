"""The figures of a comparison or a study as short tables and sentences, for the terminal and the report alike."""

from typing import Any

from factorloom._metrics.ranking import MAIN
from factorloom.evaluation._places.replay import LISTS, MEASURES, MRR

Figures = dict[str, Any]


def brief(figures: Figures) -> Figures:
    """What a terminal shows."""
    shown = {"split": figures["split"], "queries": sum(cut["queries"] for cut in figures["cuts"])}
    shown |= {"test_file": figures.get("test_file"), "verdict": verdict(figures)}
    if figures["split"] == "next":
        shown["queries"] = "{queries:,} of {later_checkins:,} later check-ins".format(
            **figures["cuts"][0]
        )
        shown |= {title: replay_rows(figures, name) for name, title in LISTS.items()}
    elif "models" in figures:
        shown["models"] = comparison_rows(figures)
    if study := figures.get("study"):
        shown["studied"] = {"model": study["model"]} | study["settings"]
        shown |= {
            f"study of {setting}": study_rows(setting, curve)
            for setting, curve in study["curves"].items()
        }
    return {name: value for name, value in (shown | {"remarks": remarks(figures)}).items() if value}


def verdict(figures: Figures) -> str:
    """Which model did best, and whether it is clearly ahead; or, for a study alone, which values did."""
    if "models" not in figures:
        return " ".join(_best_value(*item) for item in figures["study"]["curves"].items()).strip()
    name, best = next(iter(figures["models"].items()))
    best, metric, label = (
        (best["any"], MRR, "MRR@10") if figures["split"] == "next" else (best, MAIN, "Recall@10")
    )
    lead = f"{name} has the best {label}, {best[metric]:.4f}"
    if "gain" not in best or best["gain"]["relative"] is None:
        return f"{lead}."
    low, high = best["gain"]["relative_interval"]
    rival = figures["against"] + ", the best baseline" * (
        figures["against"] == figures["best_baseline"]
    )
    doubt = "" if low > 0 else ", so the lead may be chance"
    return f"{lead}: {best['gain']['relative']:.1%} above {rival} (95% interval {low:+.1%} to {high:+.1%}{doubt})."


def measured(curve: list[Figures]) -> list[Figures]:
    """The points of a curve whose fit did not fail."""
    return [point for point in curve if "failed" not in point]


def _best_value(setting: str, curve: list[Figures]) -> str:
    if not (points := sorted(measured(curve), key=lambda point: point[MAIN])):
        return ""
    worst, best = (f"{point[MAIN]:.4f} at {point['value']}" for point in (points[0], points[-1]))
    return f"Over {setting}, Recall@10 runs from {worst} to {best}."


def comparison_rows(figures: Figures) -> list[Figures]:
    compared = any("gain" in model for model in figures["models"].values())
    return [
        {"model": name, **_measures(model)}
        | ({f"gain over {figures['against']}": _gain(model)} if compared else {})
        for name, model in figures["models"].items()
    ]


def replay_rows(figures: Figures, name: str) -> list[Figures]:
    """The models on one of a replay's lists, the best first; none if it had no query."""
    rows = [
        {
            "model": label,
            **replay_measures(model[name]),
            "fit seconds": round(model["fit_seconds"], 4),
        }
        | ({f"gain over {figures['against']}": _gain(model[name])} if figures["against"] else {})
        for label, model in figures["models"].items()
        if model[name]["queries"]
    ]
    return sorted(rows, key=lambda row: -row[MRR])


def replay_measures(part: Figures) -> Figures:
    interval = "{:.4f} to {:.4f}".format(*part["intervals"][MRR])
    return {name: part[name] for name in MEASURES} | {"95% interval": interval}


def left_out(figures: Figures) -> str:
    """How many test rows an evaluation did not score, and why."""
    whys = {
        "skipped_unknown_users": "by users that the model has not seen",
        "skipped_revisits": "returns to a place that the user had visited, which only a test of the next place scores",
        "skipped_earlier": "no later than their user's last check-in in the model",
        "not_sampled": "replayed but not drawn for scoring (`sample=0` scores all)",
    }
    counts = {why: figures[name] for name, why in whys.items() if figures.get(name)}
    total, causes = (
        sum(counts.values()),
        "; ".join(f"{count:,} {why}" for why, count in counts.items()),
    )
    said = (
        f"Left out {total:,} of {figures['rows']:,} rows ({total / figures['rows']:.0%}): {causes}."
        * bool(total)
    )
    if missed := figures["missed_unknown_places"]:
        said += f" Scored rows at places that nobody had visited: {missed:,}."
    return said.strip()


def study_rows(setting: str, curve: list[Figures]) -> list[Figures]:
    return [
        {setting: str(point["value"])} | ({} if "failed" in point else _measures(point))
        for point in curve
    ]


def remarks(figures: Figures) -> list[Figures]:
    """What was skipped, failed or warned of."""
    study, named = figures.get("study", {}), dict(figures.get("models", {}))
    for setting, curve in study.get("curves", {}).items():
        named |= {f"{setting} {point['value']}": point for point in curve}
    said = [
        (name, f"not run: {why}")
        for name, why in (figures.get("skipped", {}) | study.get("skipped", {})).items()
    ]
    said += [
        (name, text)
        for name, each in named.items()
        for text in each.get("warnings", [each.get("failed")])
    ]
    return [{"about": name, "remark": text} for name, text in said]


def _measures(model: Figures) -> Figures:
    row = {MAIN: model[MAIN], "95% interval": "{:.4f} to {:.4f}".format(*model["intervals"][MAIN])}
    row |= {name: model[name] for name in ("precision@10", "ndcg@10", "coverage@10")}
    row["fit seconds"] = round(model["fit_seconds"], 4)
    if race := model.get("to_common_loss"):
        row |= {
            "loss": model["decomposition"]["losses"][-1],
            "sweeps to common loss": race["sweeps"],
        }
    return row


def _gain(model: Figures) -> str | None:
    if "gain" not in model or (gain := model["gain"])["relative"] is None:
        return None
    return "{:+.1%} ({:+.1%} to {:+.1%})".format(gain["relative"], *gain["relative_interval"])
