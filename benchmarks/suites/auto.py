"""The default click model's time and loss, beside a search with LightGBM and beside one FFM."""

from statistics import mean

from benchmarks.environments import LIGHTGBM
from benchmarks.losses import saved_model_loss
from benchmarks.markdown import quantity, times
from benchmarks.peer_search import GRIDS
from benchmarks.processes import CORES, factorloom, say, scratch
from benchmarks.real_clicks import ClickSet, present_click_sets
from benchmarks.results import Options, Report, Table
from benchmarks.workloads import click_workload

_SMALL_TEST = 5000  # With fewer test rows, the seed alone moves the loss, so three are run.


def run(options: Options) -> Report:
    sets = [clicks for clicks in present_click_sets() if options.wants(clicks.name)]
    if options.quick:
        sets = sets[:1]
    with scratch() as folder:  # This compiles whatever is not yet cached.
        factorloom("click fit", click_workload(2000).train("csv"), "-o", folder / "model")
    tables = []
    if sets:
        rows = [_beside_lightgbm(clicks) for clicks in sets]
        tables.append(Table("Whole processes on all cores; test loss", rows))
    if options.wants("large"):
        tables.append(_beside_ffm(100_000 if options.quick else 1_000_000))
    return Report(tables=tables)


def _beside_lightgbm(clicks: ClickSet) -> dict[str, object]:
    say(f"{clicks.name}: auto and LightGBM")
    _, test_labels = clicks.read("test")
    grid = GRIDS[LIGHTGBM]
    fits = []
    losses = []
    with scratch() as folder:
        path = folder / "model"
        for seed in range(3 if len(test_labels) < _SMALL_TEST else 1):
            fits.append(factorloom("click fit", *clicks.fit_arguments, "-o", path, seed=seed))
            losses.append(saved_model_loss(path, clicks.path("test"), regression=clicks.regression))
        search = LIGHTGBM.call("trials", threads=CORES, task=clicks.encode(folder), grid=grid)
    _, their_test_loss = min(clicks.losses(predictions) for predictions in search.result)
    return {
        "Set": clicks.name,
        "auto": quantity(mean(fit.seconds for fit in fits), "s"),
        "Its loss": mean(losses),
        f"LightGBM, {len(grid)} settings": quantity(search.seconds, "s"),
        "The loss of its best on `valid`": their_test_loss,
    }


def _beside_ffm(n_rows: int) -> Table:
    workload = click_workload(n_rows)
    seconds = {}
    rows = []
    with scratch() as folder:
        path = folder / "model"
        for model in ("ffm", "auto"):
            say(f"{n_rows:,} rows: {model}")
            fit = factorloom("click fit", workload.train("csv"), "-o", path, model=model)
            seconds[model] = fit.seconds
            rows.append(
                {
                    "Model": model,
                    "Time": quantity(fit.seconds, "s"),
                    "Beside FFM": times(fit.seconds / seconds["ffm"]),
                    "Held-out loss": saved_model_loss(path, workload.held_out("csv")),
                }
            )
    return Table(f"{n_rows:,} simulated rows of {workload.fields} fields", rows)
