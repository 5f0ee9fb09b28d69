"""Models trained by libffm and xLearn, and then imported: both tools score the same rows."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.environments import LIBFFM, XLEARN
from benchmarks.features import Features
from benchmarks.processes import factorloom, scratch
from benchmarks.results import Options, Report, Table
from factorloom._simulate.clicks import simulate_ads

_UNSEEN_FEATURE = 10_000
_COLUMNS = ("clicked", "ad_type", "ad_location", "device")
_SETTINGS = {"factors": 3, "epochs": 3}


def run(options: Options) -> Report:
    rows = []
    with scratch() as folder:
        for name, flags in write_peer_models(folder, 5000).items():
            difference = _largest_difference(folder, name, flags)
            rows.append({"Model": name, "Largest difference": f"{difference:.1e}"})
    title = "Predictions after import, beside the tool's own, on simulated rows"
    return Report(tables=[Table(title, rows)])


def write_peer_models(folder: Path, rows: int) -> dict[str, tuple[str, ...]]:
    """Write each model, with its tool's predictions as NAME.scores. Return its import flags."""
    _write_rows(folder, rows)
    flags: dict[str, tuple[str, ...]] = {}
    for normalise in (True, False):
        suffix = "" if normalise else "-plain"
        model = folder / f"libffm-ffm{suffix}.bin"
        _write_libffm_model(model, normalise)
        flags[model.name] = ()
        for kind in ("ffm", "fm", "linear"):
            model = folder / f"xlearn-{kind}{suffix}.bin"
            _write_xlearn_model(model, kind, normalise)
            for file in (model, model.with_suffix(".txt")):
                flags[file.name] = () if normalise else ("--no-normalise",)
    return flags


def _write_libffm_model(model: Path, normalise: bool) -> None:
    train = model.with_name("train.ffm")
    test = model.with_name("test.ffm")
    LIBFFM.call("train", threads=1, data=train, model=model, normalise=normalise, **_SETTINGS)
    scores = LIBFFM.call("predict", threads=1, model=model, data=test, features=_UNSEEN_FEATURE + 1)
    np.savetxt(model.with_suffix(".scores"), scores.result, "%.7f")


def _write_xlearn_model(model: Path, kind: str, normalise: bool) -> None:
    extension = "ffm" if kind == "ffm" else "svm"
    train = model.with_name(f"train.{extension}")
    test = model.with_name(f"test.{extension}")
    common = {"threads": 1, "model": model, "kind": kind, "normalise": normalise}
    XLEARN.call("train", data=train, text_model=model.with_suffix(".txt"), **_SETTINGS, **common)
    XLEARN.call("score", data=test, output=model.with_suffix(".scores"), **common)


def _write_rows(folder: Path, rows: int) -> None:
    """Write both parts in both formats. They have real values, and test has unseen features."""
    parts = {
        "train": simulate_ads(rows, seed=0).select(_COLUMNS),
        "test": simulate_ads(rows // 10, seed=1).select(_COLUMNS),
    }
    features = Features(parts["train"].drop("clicked"), numeric=())
    real_feature = len(features.fields)
    for extension, field in (("ffm", "2:"), ("svm", "")):
        for part, table in parts.items():
            path = folder / f"{part}.{extension}"
            features.write_text(table, table["clicked"], path, fields=extension == "ffm")
            lines = []
            for number, line in enumerate(path.read_text().splitlines()):
                line += f" {field}{real_feature}:{0.5 + number % 4}"
                if part == "test" and number % 2 == 0:
                    line += f" {field}{_UNSEEN_FEATURE}:2"
                lines.append(line)
            path.write_text("\n".join(lines) + "\n")


def _largest_difference(folder: Path, name: str, flags: tuple[str, ...]) -> float:
    factorloom("click import", folder / name, "-o", folder / "ours", *flags)
    test = folder / ("test.ffm" if "-ffm" in name else "test.svm")
    factorloom("click predict", folder / "ours", test, "-o", folder / "ours.csv")
    ours = pl.read_csv(folder / "ours.csv")["prediction"].to_numpy()
    theirs = np.loadtxt((folder / name).with_suffix(".scores"))
    return float(np.abs(ours - theirs).max())
