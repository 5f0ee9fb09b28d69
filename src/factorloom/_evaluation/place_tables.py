"""The figures of a comparison or a study as short tables and sentences, for the terminal and the report alike."""

from typing import Any

from factorloom._evaluation.place_scores import MAIN

Figures = dict[str, Any]


def verdict(figures: Figures) -> str:
    """Which model did best, and whether it is clearly ahead of the best baseline."""
    (name, best), baseline = next(iter(figures["models"].items())), figures["best_baseline"]
    lead = f"{name} has the best Recall@10, {best[MAIN]:.4f}"
    if "gain" not in best or best["gain"]["relative"] is None:
        return f"{lead}."
    low, high = best["gain"]["relative_interval"]
    doubt = "" if low > 0 else ", so the lead may be chance"
    gain = f"{best['gain']['relative']:.1%} above {baseline}, the best baseline"
    return f"{lead}: {gain} (95% interval {low:+.1%} to {high:+.1%}{doubt})."


def comparison_rows(figures: Figures) -> list[Figures]:
    rows = []
    for name, model in figures["models"].items():
        row = {"model": name, **_measures(model)}
        if figures["best_baseline"] and len(figures["models"]) > 1:
            row[f"against {figures['best_baseline']}"] = _gain(model.get("gain"))
        rows.append(row)
    return rows


def study_rows(figures: Figures) -> dict[str, list[Figures]]:
    """A table for each curve."""
    return {
        setting: [{setting: point["value"], **_study_measures(setting, point)} for point in curve]
        for setting, curve in figures["curves"].items()
    }


def remarks(figures: Figures) -> list[Figures]:
    """What was skipped, failed or warned of."""
    named = dict(figures.get("models", {}))
    for setting, curve in figures.get("curves", {}).items():
        named |= {f"{setting} {point['value']}": point for point in curve}
    said = [(name, f"not run: {why}") for name, why in figures.get("skipped", {}).items()]
    said += [(name, text) for name, each in named.items() for text in each.get("warnings", [each.get("failed")])]
    return [{"about": name, "remark": text} for name, text in said]


def _measures(model: Figures) -> Figures:
    interval = "{:.4f} to {:.4f}".format(*model["intervals"][MAIN])
    others = {name: model[name] for name in ("precision@10", "ndcg@10", "coverage@10")}
    return {MAIN: model[MAIN], "95% interval": interval, **others, "fit seconds": round(model["fit_seconds"], 3)}


def _study_measures(setting: str, point: Figures) -> Figures:
    if "failed" in point:
        return {}
    return _measures(point) | ({"loss": point["decomposition"]["losses"][-1]} if setting == "solver" else {})


def _gain(gain: Figures | None) -> str | None:
    if gain is None or gain["relative"] is None:
        return None
    return "{:+.1%} ({:+.1%} to {:+.1%})".format(gain["relative"], *gain["relative_interval"])
