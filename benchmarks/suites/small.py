"""What 8-bit weights and FTRL cost and save, on the real click sets."""

from statistics import median
from typing import Any

import factorloom as fl
from benchmarks.markdown import quantity, times
from benchmarks.processes import factorloom, say, scratch
from benchmarks.real_clicks import ClickSet, present_click_sets
from benchmarks.results import Options, Report, Table
from benchmarks.stopwatch import seconds_for
from factorloom import evaluation

_SETS_FOR_FTRL = ("criteo_10k", "avazu_30k")
_TURNS = 7


def run(options: Options) -> Report:
    sets = [clicks for clicks in present_click_sets() if options.wants(clicks.name)]
    quantised = [_quantised_row(clicks) for clicks in sets]
    sparse = [_ftrl_row(clicks) for clicks in sets if clicks.name in _SETS_FOR_FTRL]
    return Report(tables=[Table("An FFM in 8 bits", quantised), Table("Linear, by FTRL", sparse)])


def _fit(clicks: ClickSet, **flags: str) -> Any:
    with scratch() as folder:
        factorloom("click fit", *clicks.fit_arguments, "-o", folder / "model", **flags)
        return fl.load(folder / "model").set_params(threads=1)


def _loss(model: Any, clicks: ClickSet) -> float:
    figures = evaluation.evaluate(model, clicks.path("test")).to_dict()
    return figures["rmse" if clicks.regression else "log_loss"]


def _file_bytes(model: Any) -> int:
    with scratch() as folder:
        model.save(folder / "model", optimiser=False)
        return (folder / "model").stat().st_size


def _predict_seconds(model: Any, rows: Any) -> float:
    return median(seconds_for(lambda: model.predict(rows)))


def _quantised_row(clicks: ClickSet) -> dict[str, str]:
    say(clicks.name)
    full = _fit(clicks, model="ffm")
    small = full.shrink(8)
    if clicks.hour_stamps:  # The peers' table has only the hours, but our model needs the stamps.
        rows = fl.open_data(clicks.path("train")).read().cells
    else:
        rows, _ = clicks.read("train")
    speedups = [_predict_seconds(full, rows) / _predict_seconds(small, rows) for _ in range(_TURNS)]
    full_bytes = _file_bytes(full)
    return {
        "Set": clicks.name,
        "`--slim`": quantity(full_bytes, "bytes"),
        "Size": f"{_file_bytes(small) / full_bytes:.3f}",
        "Loss": f"{_loss(small, clicks) / _loss(full, clicks) - 1:+.3%}",
        "Speed": times(median(speedups)),
    }


def _ftrl_row(clicks: ClickSet) -> dict[str, str]:
    dense = _fit(clicks, model="linear")
    sparse = _fit(clicks, solver="ftrl")
    summary = sparse.describe()
    return {
        "Set": clicks.name,
        "`l1`": f"{summary['l1']:g}",
        "Weights kept": f"{summary['nonzero_weights']:,} of {summary['features']:,}",
        "Loss": f"{_loss(sparse, clicks):.4f}",
        "Dense loss": f"{_loss(dense, clicks):.4f}",
    }
