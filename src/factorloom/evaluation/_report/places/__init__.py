"""The report of a comparison of place models, of a study, or of both."""

from factorloom._metrics.ranking import MAIN
from factorloom._poi.data.visits import Visits
from factorloom._runtime.files import PathLike
from factorloom.evaluation._places.summaries import Figures, measured, remarks, verdict
from factorloom.evaluation._report.page import INK, Chart, DataTable, Page, Plot, Section
from factorloom.evaluation._report.places import comparison, replay, studies
from factorloom.evaluation._report.places.map import place_map

_SPLITS = {"future": "the latest 20% of check-ins", "random": "a random 20% of each user's places"}
_SPLITS["next"] = _SPLITS["future"]
_BY_THE_HOUR = (
    "For each user and hour with held-out places, a model ranks every place that the user has not visited in "
    "training. Measures are averaged over the users of each hour, then over hours. "
)


def write_report(path: PathLike, figures: Figures, visits: Visits, subject: str) -> None:
    """Draw the figures of a result, and a map of the check-ins that they were measured on."""
    study, sections = figures.get("study"), []
    if figures["split"] == "next":
        sections += replay.sections(figures)
    elif "models" in figures:
        sections += [comparison.overall(figures), comparison.by_hour(figures)]
    fits = _decompositions(figures)
    sections += [studies.curves(study)] if study else []
    sections += [studies.convergence(fits, study), studies.profiles(fits)]
    sections += [_data(figures, visits), _method(figures)]
    kept = figures["preparation"][-1]
    facts = {
        "check-ins": kept["checkins"],
        "users": kept["users"],
        "places": kept["places"],
        "split": figures["split"],
    }
    facts["test queries"] = sum(cut["queries"] for cut in figures["cuts"])
    title = (
        "Place models compared"
        if "models" in figures
        else f"A study of {figures['study']['model']}"
    )
    Page(title, subject, verdict(figures), facts, sections).write(path)


def _decompositions(figures: Figures) -> dict[str, Figures]:
    """What each TenMF model learnt; or, in a study alone, the best fit of each curve."""
    fits = dict(figures.get("models", {}))
    for setting, curve in () if fits else figures["study"]["curves"].items():
        best = sorted(measured(curve), key=lambda point: point[MAIN])[-1:]
        fits |= {f"{setting} {point['value']}": point for point in best}
    return {name: fit["decomposition"] for name, fit in fits.items() if "decomposition" in fit}


def _data(figures: Figures, visits: Visits) -> Section:
    bars = {"type": "bar", "y": figures["checkins_by_hour"], "marker": {"color": INK}}
    layout = {"xaxis": comparison.HOUR_AXIS, "yaxis": {"title": {"text": "check-ins"}}}
    hours = Plot([bars | {"hovertemplate": "%{x}:00: %{y:,}<extra></extra>"}], layout)
    steps = [step | {"density": f"{step['density']:.2e}"} for step in figures["preparation"]]
    blocks: list[Chart | DataTable] = [
        *place_map(visits),
        Chart("Check-ins by hour", hours, height=220, wide=True),
        DataTable(
            "What each filter kept", steps, "Density is check-ins / (users × places × 24 hours)."
        ),
    ]
    clock = "local" if figures["timezone"] == "auto" else f"those of {figures['timezone']}"
    return Section("Data", blocks, f"Hours are {clock}.")


def _method(figures: Figures) -> Section:
    held = "the rows of a test file" if "test_file" in figures else _SPLITS[figures["split"]]
    tuning = f"Each model chose its settings in at most {figures['trials']} fits on a hold-out within the training data"
    text = (
        f"Held out: {held}. {replay.method(figures) if figures['split'] == 'next' else _BY_THE_HOUR}"
        "Intervals hold 95% of the averages when the users are resampled. "
        f"{tuning if figures['trials'] > 1 else 'Each model ran with its defaults'}. The seed was {figures['seed']}."
    )
    cuts = [
        {name.replace("_", " "): value for name, value in cut.items()} for cut in figures["cuts"]
    ]
    settings = [
        {
            "model": name,
            "fits": model.get("by_cut", [model])[-1]["trials"],
            "settings": studies.listed(model["settings"]),
        }
        for name, model in figures.get("models", {}).items()
    ]
    tables = [
        DataTable("Hold-outs", cuts),
        DataTable("Settings", settings, folded=True),
        DataTable("Remarks", remarks(figures)),
    ]
    return Section("Method", [table for table in tables if table.records], text)
