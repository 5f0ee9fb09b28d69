"""The item recommender beside implicit, LightFM and EASE, each tuned on a validation part of the training file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.environments import EASE, IMPLICIT, LIGHTFM, Peer
from benchmarks.processes import CORES, Failed, call, factorloom, say, scratch
from benchmarks.real_items import ABSENT, CREDIT, ItemSplit, chosen_item_splits
from benchmarks.results import Comparison, Options, Report, Table
from benchmarks.turns import Trial, take_turns

Found = dict[str, dict[str, Any]]  # Each contender's settings and test figures.

_IMPLICIT = {"factors": [32, 128, 256], "regularization": [10.0, 100.0], "alpha": [3.0, 30.0]}
_LIGHTFM = {"factors": [64, 128], "l2": [1e-6, 1e-4]}
_PEERS: dict[str, list[tuple[str, Peer, dict[str, Any]]]] = {
    "warm": [
        ("implicit", IMPLICIT, {"grid": _IMPLICIT}),
        ("LightFM", LIGHTFM, {"grid": _LIGHTFM | {"features": ["ids", "both"]}, "most_epochs": 60}),
        (
            "EASE",
            EASE,
            {"grid": {"l2": [30, 100, 300, 1000], "feature_weight": [0]}, "cold": False},
        ),
        (
            "EASE with features",
            EASE,
            {"grid": {"l2": [50, 250], "feature_weight": [2, 4]}, "cold": False},
        ),
    ],
    "cold": [
        ("LightFM", LIGHTFM, {"grid": _LIGHTFM | {"features": ["features"]}, "most_epochs": 60}),
        ("ridge on features", EASE, {"grid": {"l2": [1, 3, 10, 30, 100]}, "cold": True}),
    ],
}


def run(options: Options) -> Report:
    report, rows = Report(), []
    for split in chosen_item_splits(options):
        with scratch() as folder:
            split.write(folder)
            found = {"Factorloom": _ours("default_fit", folder)} | _tuned_peers(
                split, folder, options, report.notes
            )
            for name, own in found.items():
                settings = ", ".join(
                    f"{setting} {value}" for setting, value in own["settings"].items()
                )
                rows.append(
                    {
                        "Split": str(split),
                        "Model": name,
                        "Recall@10": own["recall"],
                        "NDCG@10": own["ndcg"],
                    }
                    | {"Chosen on validation": settings}
                )
            report.notes.append(
                f"{split}: our default fit took {found['Factorloom']['seconds']:.0f} s."
            )
            if split.kind == "warm":
                _add_timings(
                    report, split, folder, found, options.rounds or (1 if options.quick else 3)
                )
    if "scale" in options.only:
        report.tables.append(_at_scale(options))
    report.tables += [Table("Accuracy on the test file", rows)] * bool(rows)
    report.notes += [CREDIT] if rows else [] if "scale" in options.only else [ABSENT]
    return report


def _at_scale(options: Options) -> Table:
    """The whole command, on a simulated shop."""
    sizes = {"events": 20_000_000, "users": 140_000, "items": 1_000_000}
    sizes = {name: size // 100 for name, size in sizes.items()} if options.quick else sizes
    with scratch() as folder:
        call("benchmarks.item_runs:write_shop", folder=folder, **sizes)
        files = [
            folder / "events.csv",
            "--items",
            folder / "items.csv",
            "--users",
            folder / "users.csv",
        ]
        fit = factorloom(
            "items", "fit", *files, "--time-budget", 60, "-o", folder / "model", "--json"
        )
        query = factorloom("items", "evaluate", folder / "model", folder / "later.csv", "--json")
    row = sizes | {
        "Fit, s": fit.seconds,
        "Learning, s": fit.json()["seconds"],
        "Peak GB": fit.peak_bytes / 1e9,
    }
    row |= {"Epochs": fit.json()["settings"]["epochs"], "Links": fit.json()["links"]}
    row |= {"Recall@10": query.json()["recall@10"], "Popular": query.json()["popular"]["recall@10"]}
    return Table(
        "A simulated shop, with a budget of 60 s",
        [row | {"Peak GB to query": query.peak_bytes / 1e9}],
    )


def _ours(function: str, folder: Path, **arguments: Any) -> Any:
    return call(
        f"benchmarks.item_runs:{function}", folder=folder, threads=CORES, **arguments
    ).json()["result"]


def _theirs(peer: Peer, function: str, folder: Path, **arguments: Any) -> Any:
    return peer.call(
        function, threads=CORES, blas_threads=CORES, folder=folder, **arguments
    ).json()["result"]


def _tuned_peers(split: ItemSplit, folder: Path, options: Options, notes: list[str]) -> Found:
    found = {}
    for name, peer, arguments in _PEERS[split.kind]:
        say(f"{split}: tuning {name}")
        grid = {
            setting: values[:1] if options.quick else values
            for setting, values in arguments["grid"].items()
        }
        try:
            found[name] = _theirs(peer, "tune", folder, **arguments | {"grid": grid})
        except Failed as error:
            notes.append(f"{split}: {name}: {error.summary()}")
    return found


def _add_timings(report: Report, split: ItemSplit, folder: Path, found: Found, rounds: int) -> None:
    def race(
        key: str, title: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]
    ) -> None:
        trials = Trial("Factorloom", title, ours, rounds), Trial(peer, title, theirs, rounds)
        take_turns(trials)
        mine, other = (trial.measured(key) for trial in trials)
        report.comparisons.append(
            Comparison(f"items-{key}-{split.name}", title, "s", mine, [other], loss_counts=False)
        )

    if "implicit" in found:
        race(
            "top",
            f"Top 10 items for every user, {split.name}",
            lambda: _ours("top_for_everyone", folder),
            "implicit",
            lambda: _theirs(
                IMPLICIT, "top_for_everyone", folder, settings=found["implicit"]["settings"]
            ),
        )
    if "LightFM" not in found:
        return
    goal, recalls = found["LightFM"]["best_recall"], {}
    if (quickest := _ours("quickest_to_reach", folder, recall=goal["recall"])) is None:
        report.notes.append(f"{split}: no fit of ours reached LightFM's best recall on validation.")
        return

    def timed(name: str, figures: dict[str, float]) -> dict[str, list[float]]:
        recalls[name] = round(figures["recall"], 4)
        return {"fit": [figures["seconds"]]}

    race(
        "fit",
        f"A fit to LightFM's best recall, {split.name}",
        lambda: timed("ours", _ours("timed_fit", folder, settings=quickest)),
        "LightFM",
        lambda: timed("LightFM", _theirs(LIGHTFM, "fit", folder, settings=goal["settings"])),
    )
    report.notes.append(
        f"{split}: timed {quickest} beside LightFM's {goal['settings']}; test Recall@10 {recalls}."
    )
