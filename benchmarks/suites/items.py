"""The item recommender beside implicit, LightFM and EASE, each tuned on validation data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.environments import EASE, IMPLICIT, LIGHTFM, Peer
from benchmarks.markdown import settings_text
from benchmarks.processes import CORES, Failed, call, factorloom, say, scratch
from benchmarks.real_items import ABSENT, CREDIT, ItemSplit, chosen_item_splits
from benchmarks.results import Comparison, Options, Report, Table
from benchmarks.turns import Figures, Trial, take_turns

Outcome = dict[str, Any]  # A contender's settings and test figures, as its process returned them.


class _Search(NamedTuple):
    name: str
    peer: Peer
    grid: dict[str, list[Any]]
    arguments: dict[str, Any]  # for the driver's `tune`


_IMPLICIT = {"factors": [32, 128, 256], "regularization": [10.0, 100.0], "alpha": [3.0, 30.0]}
_LIGHTFM = {"factors": [64, 128], "l2": [1e-6, 1e-4]}
_EASE = {"l2": [30, 100, 300, 1000], "feature_weight": [0]}
_EASE_WITH_FEATURES = {"l2": [50, 250], "feature_weight": [2, 4]}
_SEARCHES = {
    "warm": [
        _Search("implicit", IMPLICIT, _IMPLICIT, {}),
        _Search("LightFM", LIGHTFM, _LIGHTFM | {"features": ["ids", "both"]}, {"max_epochs": 60}),
        _Search("EASE", EASE, _EASE, {"cold": False}),
        _Search("EASE with features", EASE, _EASE_WITH_FEATURES, {"cold": False}),
    ],
    "cold": [
        _Search("LightFM", LIGHTFM, _LIGHTFM | {"features": ["features"]}, {"max_epochs": 60}),
        _Search("ridge on features", EASE, {"l2": [1, 3, 10, 30, 100]}, {"cold": True}),
    ],
}


def run(options: Options) -> Report:
    report = Report()
    rows = []
    for split in chosen_item_splits(options):
        for name, outcome in _run_split(report, split, options).items():
            rows.append(
                {
                    "Split": str(split),
                    "Model": name,
                    "Recall@10": outcome["recall"],
                    "NDCG@10": outcome["ndcg"],
                    "Chosen on validation": settings_text(outcome["settings"]),
                }
            )
    if "scale" in options.only:
        report.tables.append(_at_scale(options))
    if rows:
        report.tables.append(Table("Accuracy on the test file", rows))
        report.notes.append(CREDIT)
    if not report.tables:
        report.notes.append(ABSENT)
    return report


def _run_split(report: Report, split: ItemSplit, options: Options) -> dict[str, Outcome]:
    """Return each contender's outcome. Timings and notes are added to the report."""
    with scratch() as folder:
        split.write(folder)
        ours = _ours("default_fit", folder)
        outcomes = {"Factorloom": ours}
        for name, peer, grid, arguments in _SEARCHES[split.kind]:
            say(f"{split}: tuning {name}")
            if options.quick:
                grid = {setting: values[:1] for setting, values in grid.items()}
            try:
                outcomes[name] = _theirs(peer, "tune", folder, grid=grid, **arguments)
            except Failed as error:
                report.notes.append(f"{split}: {name}: {error.summary()}")
        report.notes.append(f"{split}: our default fit took {ours['seconds']:.0f} s.")

        rounds = options.rounds or (1 if options.quick else 3)
        if split.kind == "warm" and "implicit" in outcomes:
            report.comparisons.append(_time_lists(split, folder, outcomes["implicit"], rounds))
        if split.kind == "warm" and "LightFM" in outcomes:
            _add_fit_times(report, split, folder, outcomes["LightFM"]["best_recall"], rounds)
    return outcomes


def _at_scale(options: Options) -> Table:
    """Measure the whole command on a large simulated shop."""
    sizes = {"events": 20_000_000, "users": 140_000, "items": 1_000_000}
    if options.quick:
        sizes = {name: size // 100 for name, size in sizes.items()}
    with scratch() as folder:
        call("benchmarks.item_runs:write_shop", folder=folder, **sizes)
        events = folder / "events.csv"
        model = folder / "model"
        tables = {"items": folder / "items.csv", "users": folder / "users.csv"}
        fit = factorloom("items fit", events, "-o", model, **tables, json=True)
        evaluation = factorloom("items evaluate", model, folder / "later.csv", json=True)
    summary = fit.json()
    scores = evaluation.json()
    row = sizes | {
        "Fit, s": fit.seconds,
        "CPU, s": fit.cpu_seconds,
        "Learning, s": summary["seconds"],
        "Peak GB": fit.peak_bytes / 1e9,
        "Epochs": summary["settings"]["epochs"],
        "Links": summary["links"],
        "Recall@10": scores["recall@10"],
        "Popular": scores["popular"]["recall@10"],
        "Peak GB to query": evaluation.peak_bytes / 1e9,
    }
    return Table("A default fit on a simulated shop", [row])


def _ours(function: str, folder: Path, **arguments: Any) -> Any:
    target = f"benchmarks.item_runs:{function}"
    return call(target, folder=folder, threads=CORES, **arguments).result


def _theirs(peer: Peer, function: str, folder: Path, **arguments: Any) -> Any:
    return peer.call(function, threads=CORES, blas_threads=CORES, folder=folder, **arguments).result


def _compare(
    figure: str, title: str, split: ItemSplit, runs: dict[str, Callable[[], Figures]], rounds: int
) -> Comparison:
    """Time the runs in turn. Ours is the first."""
    title = f"{title}, {split.name}"
    trials = [Trial(contender, title, work, rounds) for contender, work in runs.items()]
    take_turns(trials)
    ours, *peers = [trial.measured(figure) for trial in trials]
    return Comparison(f"items-{figure}-{split.name}", title, "s", ours, peers, loss_counts=False)


def _time_lists(split: ItemSplit, folder: Path, tuned: Outcome, rounds: int) -> Comparison:
    settings = tuned["settings"]
    runs = {
        "Factorloom": lambda: _ours("top_for_everyone", folder),
        "implicit": lambda: _theirs(IMPLICIT, "top_for_everyone", folder, settings=settings),
    }
    return _compare("top", "Top 10 items for every user", split, runs, rounds)


def _add_fit_times(
    report: Report, split: ItemSplit, folder: Path, goal: Outcome, rounds: int
) -> None:
    """Time LightFM's best fit, beside our quickest one that has as good a recall on validation."""
    our_settings = _ours("quickest_to_reach", folder, recall=goal["recall"])
    if our_settings is None:
        report.notes.append(f"{split}: no fit of ours reached LightFM's best recall on validation.")
        return
    their_settings = goal["settings"]
    recalls = {}

    def record(name: str, outcome: Outcome) -> Figures:
        recalls[name] = round(outcome["recall"], 4)
        return {"fit": [outcome["seconds"]]}

    def fit_ours() -> Figures:
        return record("ours", _ours("timed_fit", folder, settings=our_settings))

    def fit_lightfm() -> Figures:
        return record("LightFM", _theirs(LIGHTFM, "fit", folder, settings=their_settings))

    runs = {"Factorloom": fit_ours, "LightFM": fit_lightfm}
    title = "A fit to LightFM's best recall"
    report.comparisons.append(_compare("fit", title, split, runs, rounds))
    report.notes.append(
        f"{split}: timed {our_settings} beside LightFM's {their_settings}; "
        f"test Recall@10 {recalls}."
    )
