"""What 8-bit weights and FTRL cost and save, on the real click sets."""

from functools import partial
from statistics import median

import factorloom as fl
from benchmarks.markdown import quantity, times
from benchmarks.processes import factorloom, say, scratch
from benchmarks.real_clicks import CLICK_SETS, ClickSet
from benchmarks.results import Options, Report, Table
from benchmarks.stopwatch import seconds_for
from factorloom import evaluation


def run(options: Options) -> Report:
    sets = [each for each in CLICK_SETS if each.path("train").exists() and options.wants(each.name)]
    sparse = [_sparse(each) for each in sets if each.name in ("criteo_10k", "avazu_30k")]
    return Report(
        tables=[
            Table("An FFM in 8 bits", list(map(_rounded, sets))),
            Table("Linear, by FTRL", sparse),
        ]
    )


def _fitted(data: ClickSet, *flags: str) -> object:
    with scratch() as folder:
        factorloom(
            "click",
            "fit",
            data.path("train"),
            "--valid",
            data.path("valid"),
            "-o",
            folder / "m",
            *data.flags,
            *flags,
        )
        return fl.load(folder / "m").set_params(threads=1)


def _loss(model: object, data: ClickSet) -> float:
    return evaluation.evaluate(model, data.path("test")).to_dict()[
        "rmse" if data.regression else "log_loss"
    ]


def _rounded(data: ClickSet) -> dict[str, str]:
    say(data.name)
    full, rows = _fitted(data, "--model", "ffm"), data.read("train")[0]
    if data.hour_stamps:
        rows = fl.open_data(data.path("train")).read().cells
    small, sizes = full.shrink(8), []
    with scratch() as folder:
        for model in (full, small):
            model.save(folder / "m", optimiser=False)
            sizes.append((folder / "m").stat().st_size)
    turns = [
        [median(seconds_for(partial(model.predict, rows))) for model in (full, small)]
        for _ in range(7)
    ]
    return {
        "Set": data.name,
        "`--slim`": quantity(sizes[0], "bytes"),
        "Size": f"{sizes[1] / sizes[0]:.3f}",
        "Loss": f"{_loss(small, data) / _loss(full, data) - 1:+.3%}",
        "Speed": times(median(before / after for before, after in turns)),
    }


def _sparse(data: ClickSet) -> dict[str, str]:
    dense, sparse = _fitted(data, "--model", "linear"), _fitted(data, "--solver", "ftrl")
    about = sparse.describe()
    return {
        "Set": data.name,
        "`l1`": f"{about['l1']:g}",
        "Weights kept": f"{about['nonzero_weights']:,} of {about['features']:,}",
        "Loss": f"{_loss(sparse, data):.4f}",
        "Dense loss": f"{_loss(dense, data):.4f}",
    }
