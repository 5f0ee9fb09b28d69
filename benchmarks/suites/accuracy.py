"""Test loss on five real click sets, beside the peers. `--only` takes sets or contenders."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.environments import LIBFFM, Peer
from benchmarks.folders import REAL_DATA
from benchmarks.losses import saved_model_loss
from benchmarks.peer_search import GRIDS, search, tuned
from benchmarks.processes import Failed, factorloom, say, scratch
from benchmarks.real_clicks import ClickSet, present_click_sets
from benchmarks.results import Options, Report, Table
from factorloom._fm.registry import MODELS

TRIALS = max(map(len, GRIDS.values()))
OURS = {
    "defaults": (),
    "tuned": ("--tune", "--trials", str(TRIALS)),
    **{model: ("--model", model) for model in MODELS},
    "gibbs": ("--model", "fm", "--solver", "gibbs"),
}


class Contender(NamedTuple):
    key: str  # For --only, such as ours-gibbs or peer-lightgbm.
    heading: str
    loss: Callable[[ClickSet], float | str]


def run(options: Options) -> Report:
    sets = present_click_sets()
    if not sets:
        return Report(
            notes=[f"There are no click sets in {REAL_DATA}. Set FACTORLOOM_DATA to their folder."]
        )
    named_sets = [clicks for clicks in sets if options.only and options.wants(clicks.name)]
    sets = named_sets or (sets[:1] if options.quick else sets)
    everyone = _contenders()
    contenders = [contender for contender in everyone if options.wants(contender.key)] or everyone
    rows = []
    problems = []
    for _, name, loss in contenders:
        row: dict[str, float | str] = {"Contender": name}
        for clicks in sets:
            try:
                row[clicks.name] = loss(clicks)
            except Failed as error:
                row[clicks.name] = error.summary().partition(":")[0]
                problems.append(f"{name} on {clicks.name} {error.summary()}")
        rows.append(row)
    notes = [
        f"Tuned means the best on `valid` of up to {TRIALS} settings. "
        "Whatever can stop early does so on `valid`.",
        "The peers get 16 quantile bins for numbers, and rare values pooled. LightGBM may also "
        "take raw numbers and its own handling of categories. Factorloom reads the raw files. "
        "libffm does no regression.",
        "Data: " + "; ".join(f"{clicks.name}, {clicks.credit}" for clicks in sets) + ".",
    ]
    return Report(
        tables=[Table("Test log loss, or RMSE for ratings; lower is better", rows)],
        notes=notes + problems,
    )


def _contenders() -> list[Contender]:
    contenders = []
    for name, flags in OURS.items():
        heading = f"Factorloom `{' '.join(flags)}`" if flags else "Factorloom, defaults"
        contenders.append(Contender(f"ours-{name}", heading, partial(_ours, flags)))
    for peer, grid in GRIDS.items():
        for form, budget in (("defaults", 1), ("tuned", len(grid))):
            loss = partial(_theirs, peer, budget)
            contenders.append(Contender(f"peer-{peer.driver}", f"{peer.name}, {form}", loss))
    return contenders


def _ours(flags: tuple[str, ...], clicks: ClickSet) -> float | str:
    say(f"{clicks.name}: Factorloom {' '.join(flags)}")
    with scratch() as folder:
        model = folder / "model.safetensors"
        factorloom("click fit", *clicks.fit_arguments, *flags, "-o", model, threads=1, quiet=True)
        return saved_model_loss(model, clicks.path("test"), regression=clicks.regression, threads=1)


def _theirs(peer: Peer, budget: int, clicks: ClickSet) -> float | str:
    if peer is LIBFFM and clicks.regression:
        return "–"
    return tuned(search(peer, clicks, GRIDS[peer])[:budget]).test
