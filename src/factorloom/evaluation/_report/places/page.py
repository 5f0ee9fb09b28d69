"""Puts together the sections of a report on place models."""

from factorloom._poi.data.visits import Visits
from factorloom.evaluation._report.method import method_section
from factorloom.evaluation._report.page import Block, Chart, DataTable, Page, Plot, Section
from factorloom.evaluation._report.places.comparison import HOUR_AXIS, comparison_sections
from factorloom.evaluation._report.places.decompositions import decomposition_sections
from factorloom.evaluation._report.places.map import place_map
from factorloom.evaluation._report.places.studies import study_section
from factorloom.evaluation._report.style import INK, axis
from factorloom.evaluation._scores import Figures
from factorloom.evaluation._summaries import format_settings, place_verdict

_HOURLY_PROTOCOL = (
    "For each user and hour with held-out places, a model ranks every place that the user has not "
    "visited in training. Measures are averaged over the users of each hour, then over hours."
)


def place_page(figures: Figures, visits: Visits, subject: str) -> Page:
    """Draw the figures of a result, and a map of the check-ins that they were measured on."""
    sections = []
    if "models" in figures:
        title = "Place models compared"
        sections += comparison_sections(figures)
    else:
        title = f"A study of {figures['study']['model']}"
    if "study" in figures:
        sections.append(study_section(figures["study"]))
    sections += decomposition_sections(figures)
    sections += [_data_section(figures, visits), _method_section(figures)]

    kept = figures["preparation"][-1]
    facts = {
        "check-ins": kept["checkins"],
        "users": kept["users"],
        "places": kept["places"],
        "split": figures["split"],
        "test queries": sum(cut["queries"] for cut in figures["cuts"]),
    }
    return Page(title, subject, place_verdict(figures), facts, sections)


def _data_section(figures: Figures, visits: Visits) -> Section:
    bars = {
        "type": "bar",
        "y": figures["checkins_by_hour"],
        "marker": {"color": INK},
        "hovertemplate": "%{x}:00: %{y:,}<extra></extra>",
    }
    by_hour = Plot([bars], {"xaxis": HOUR_AXIS, "yaxis": axis("check-ins")})
    steps = [step | {"density": f"{step['density']:.2e}"} for step in figures["preparation"]]
    density = "Density is check-ins / (users × places × 24 hours)."
    blocks: list[Block] = [
        *place_map(visits),
        Chart("Check-ins by hour", by_hour, height=220, wide=True),
        DataTable("What each filter kept", steps, density),
    ]
    clock = "local" if figures["timezone"] == "auto" else f"those of {figures['timezone']}"
    return Section("Data", blocks, f"Hours are {clock}.")


def _method_section(figures: Figures) -> Section:
    if "test_file" in figures:
        held_out = "the rows of a test file"
    elif figures["split"] == "random":
        held_out = "a random 20% of each user's places"
    else:
        held_out = "the latest 20% of check-ins"
    protocol = _replay_protocol(figures) if figures["split"] == "next" else _HOURLY_PROTOCOL

    settings = []
    for label, model in figures.get("models", {}).items():
        search = model["by_cut"][-1] if "by_cut" in model else model
        chosen = format_settings(model["settings"])
        settings.append({"model": label, "fits": search["trials"], "settings": chosen})
    return method_section(figures, f"Held out: {held_out}. {protocol}", settings)


def _replay_protocol(figures: Figures) -> str:
    cut = figures["cuts"][0]
    told = "is told" if figures["timed"] else "is not told"
    return (
        f"The {cut['later_checkins']:,} check-ins are replayed in order of time, and "
        f"{cut['queries']:,} are scored. Before each of those, a model takes in all earlier ones "
        f"with no refit, {told} when it happens, and lists ten places. Acc@k is the share of right "
        "places among the first k, and MRR@10 the mean of 1 / rank, with 0 for a miss."
    )
