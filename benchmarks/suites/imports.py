"""Models trained by libffm and xLearn, imported, and scored by both tools on rows with unseen features."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.environments import LIBFFM, XLEARN
from benchmarks.features import Features
from benchmarks.processes import factorloom, scratch
from benchmarks.results import Options, Report, Table
from factorloom._simulate.clicks import simulate_ads

_UNSEEN = 10_000


def run(options: Options) -> Report:
    with scratch() as folder:
        gaps = {
            name: _gap(folder, name, flags)
            for name, flags in write_peer_models(folder, 5000).items()
        }
    rows = [{"Model": name, "Largest difference": f"{gap:.1e}"} for name, gap in gaps.items()]
    return Report(
        tables=[Table("Predictions after import, beside the tool's own, on simulated rows", rows)]
    )


def write_peer_models(folder: Path, rows: int) -> dict[str, tuple[str, ...]]:
    """Write each model and NAME.scores, its own tool's predictions. The result has the flags that import each."""
    _write_rows(folder, rows)
    flags: dict[str, tuple[str, ...]] = {}
    for normalise in (True, False):
        ending = "" if normalise else "-plain"
        common = {"threads": 1, "normalise": normalise}
        model = folder / f"libffm-ffm{ending}.bin"
        LIBFFM.call("train", data=folder / "train.ffm", model=model, factors=3, epochs=3, **common)
        scores = LIBFFM.call(
            "predict", threads=1, model=model, data=folder / "test.ffm", features=_UNSEEN + 1
        )
        np.savetxt(model.with_suffix(".scores"), scores.json()["result"], "%.7f")
        flags[model.name] = ()
        for kind, form in (("ffm", "ffm"), ("fm", "svm"), ("linear", "svm")):
            model = folder / f"xlearn-{kind}{ending}.bin"
            text, xlearn = model.with_suffix(".txt"), {"model": model, "kind": kind, **common}
            XLEARN.call(
                "train",
                data=folder / f"train.{form}",
                factors=3,
                epochs=3,
                text_model=text,
                **xlearn,
            )
            XLEARN.call(
                "score", data=folder / f"test.{form}", output=model.with_suffix(".scores"), **xlearn
            )
            flags |= dict.fromkeys(
                (model.name, text.name), () if normalise else ("--no-normalise",)
            )
    return flags


def _write_rows(folder: Path, rows: int) -> None:
    train, test = (
        simulate_ads(size, seed=seed).select("clicked", "ad_type", "ad_location", "device")
        for seed, size in enumerate((rows, rows // 10))
    )
    features = Features(train.drop("clicked"), numeric=())
    for form, extra in (("ffm", "2:{}:{}"), ("svm", "{}:{}")):
        for part, table in (("train", train), ("test", test)):
            features.write_text(
                table, table["clicked"], path := folder / f"{part}.{form}", fields=form == "ffm"
            )
            lines = path.read_text().splitlines()
            # Every row gets a real value, in a field that it has already; every other test row an unseen feature.
            lines = [
                f"{line} {extra.format(len(features.fields), 0.5 + number % 4)}"
                for number, line in enumerate(lines)
            ]
            if part == "test":
                lines[::2] = [f"{line} {extra.format(_UNSEEN, 2)}" for line in lines[::2]]
            path.write_text("\n".join(lines) + "\n")


def _gap(folder: Path, name: str, flags: tuple[str, ...]) -> float:
    factorloom("click", "import", folder / name, "-o", folder / "ours", *flags)
    test = folder / ("test.ffm" if "-ffm" in name else "test.svm")
    factorloom("click", "predict", folder / "ours", test, "-o", folder / "ours.csv")
    theirs = np.loadtxt((folder / name).with_suffix(".scores"))
    return float(np.abs(pl.read_csv(folder / "ours.csv")["prediction"].to_numpy() - theirs).max())
