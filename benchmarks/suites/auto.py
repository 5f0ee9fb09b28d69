"""The default click model's time and loss, beside LightGBM's search on the real sets and one FFM on a million rows."""

from statistics import mean

from benchmarks.environments import LIGHTGBM
from benchmarks.losses import loss_of
from benchmarks.markdown import quantity, times
from benchmarks.peer_search import GRIDS
from benchmarks.processes import CORES, factorloom, say, scratch
from benchmarks.real_clicks import CLICK_SETS, PARTS, ClickSet
from benchmarks.results import Options, Report, Table
from benchmarks.workloads import click_workload

_SMALL_TEST = 5000  # With fewer test rows, the seed alone moves the loss, so three are run.


def run(options: Options) -> Report:
    sets = [
        clicks
        for clicks in CLICK_SETS
        if clicks.path("train").exists() and options.wants(clicks.name)
    ]
    with scratch() as folder:  # Compiles whatever is not yet cached.
        factorloom("click", "fit", click_workload(2000).train("csv"), "-o", folder / "model")
    tables = [
        Table(
            "Whole processes on all cores; test loss",
            list(map(_beside_lightgbm, sets[: 1 if options.quick else None])),
        )
    ]
    if options.wants("large"):
        tables.append(_large(100_000 if options.quick else 1_000_000))
    return Report(tables=[table for table in tables if table.rows])


def _beside_lightgbm(clicks: ClickSet) -> dict[str, object]:
    say(f"{clicks.name}: auto and LightGBM")
    labels, seconds, losses = [clicks.read(part)[1] for part in PARTS[1:]], [], []
    with scratch() as folder:
        data, model = (
            (clicks.path("train"), "--valid", clicks.path("valid"), *clicks.flags),
            folder / "model",
        )
        for seed in range(3 if len(labels[1]) < _SMALL_TEST else 1):
            seconds.append(factorloom("click", "fit", *data, "-o", model, "--seed", seed).seconds)
            scores = factorloom("click", "evaluate", model, clicks.path("test"), "--json").json()
            losses.append(scores["rmse" if clicks.regression else "log_loss"])
        search = LIGHTGBM.call(
            "trials", threads=CORES, task=clicks.encode(folder), grid=GRIDS[LIGHTGBM]
        )
    theirs = min(
        [
            loss_of(*pair, regression=clicks.regression)
            for pair in zip(labels, predictions, strict=True)
        ]
        for predictions in search.json()["result"]
    )
    return {
        "Set": clicks.name,
        "auto": quantity(mean(seconds), "s"),
        "Its loss": mean(losses),
        f"LightGBM, {len(GRIDS[LIGHTGBM])} settings": quantity(search.seconds, "s"),
        "The loss of its best on `valid`": theirs[1],
    }


def _large(rows: int) -> Table:
    workload, figures = click_workload(rows), {}
    with scratch() as folder:
        for model in ("ffm", "auto"):
            say(f"{rows:,} rows: {model}")
            seconds = factorloom(
                "click", "fit", workload.train("csv"), "-o", folder / "model", "--model", model
            ).seconds
            scores = factorloom(
                "click", "evaluate", folder / "model", workload.held_out("csv"), "--json"
            ).json()
            figures[model] = seconds, scores["log_loss"]
    lines = [
        {
            "Model": model,
            "Time": quantity(seconds, "s"),
            "Beside FFM": times(seconds / figures["ffm"][0]),
            "Held-out loss": loss,
        }
        for model, (seconds, loss) in figures.items()
    ]
    return Table(f"{rows:,} simulated rows of {workload.fields} fields", lines)
