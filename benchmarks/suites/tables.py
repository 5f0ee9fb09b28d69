"""Ordinary tables, beside CatBoost and LightGBM. `--only` takes tables, or a group of them."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, mean_tweedie_deviance, root_mean_squared_error

from benchmarks.environments import CATBOOST, LIGHTGBM_FOR_TABLES
from benchmarks.markdown import quantity
from benchmarks.processes import CORES, Failed, factorloom, say, scratch
from benchmarks.real_tables import REVISITED_TABLES, UNSEEN_TABLES, RealTable, development_tables
from benchmarks.results import Options, Report, Table
from benchmarks.workloads import click_workload

_PEERS = {"CatBoost": CATBOOST, "LightGBM": LIGHTGBM_FOR_TABLES}
_POWERS = {"poisson": 1, "tweedie": 1.5}


def run(options: Options) -> Report:
    with scratch() as folder:  # This compiles whatever is not yet cached.
        factorloom("click fit", click_workload(2000).train("csv"), "-o", folder / "model")
    results = []
    groups = {
        "development": development_tables(),
        "revisited": REVISITED_TABLES,
        "unseen": UNSEEN_TABLES,
    }
    for kind, tables in groups.items():
        wanted = [table for table in tables if options.wants(kind, table.name)]
        rows = [_measure(table) for table in (wanted[:1] if options.quick else wanted)]
        if rows:
            results.append(Table(f"Test loss and time to fit, on {kind} tables", rows))
    return Report(tables=results)


def _measure(table: RealTable) -> dict[str, object]:
    say(f"{table.name}: Factorloom")
    with scratch() as folder:
        train, test = table.write(folder)
        truth = pl.read_csv(test, infer_schema=False)[table.task["label"]]
        seconds, predictions = _ours(table, train, test)
        ours = _loss(table, truth, predictions)
        row: dict[str, object] = {"Table": table.name, "Task": table.task["task"]}
        row["Factorloom"] = _cell(ours, seconds)
        peer_losses = []
        for name, peer in _PEERS.items():
            row[name] = "not run"
            if peer is CATBOOST and not table.suits_catboost:
                continue
            say(f"{table.name}: {name}")
            arguments = {"tool": name, "train": train, "test": test, "task": table.task}
            try:
                result = peer.call("predict", threads=CORES, **arguments).result
            except Failed as error:
                row[name] = error.summary()
                continue
            peer_losses.append(_loss(table, truth, np.array(result["predictions"])))
            row[name] = _cell(peer_losses[-1], result["seconds"])
    row["Beside the better peer"] = f"{ours / min(peer_losses) - 1:+.1%}" if peer_losses else "–"
    return row


def _ours(table: RealTable, train: Path, test: Path) -> tuple[float, np.ndarray]:
    """Return the seconds of the whole command, and predictions in the form that the peers give."""
    model, output = train.with_name("model"), train.with_name("predictions.csv")
    fit = factorloom("click fit", train, *table.flags, "-o", model, json=True)
    factorloom("click predict", model, test, "-o", output)
    columns = pl.read_csv(output, infer_schema_length=None)
    facts = fit.json()
    if "classes" in facts:
        return fit.seconds, columns.select(sorted(columns.columns[1:])).to_numpy()
    predictions = columns["prediction"].to_numpy()
    if "positive_class" not in facts:
        return fit.seconds, predictions
    classes = pl.read_csv(train, infer_schema=False)[table.task["label"]].unique().sort()
    is_positive = (classes == str(facts["positive_class"])).to_numpy()
    return fit.seconds, np.where(is_positive, predictions[:, None], 1 - predictions[:, None])


def _loss(table: RealTable, truth: pl.Series, predictions: np.ndarray) -> float:
    task = table.task["task"]
    if task == "classification":
        return log_loss(truth.to_numpy(), predictions / predictions.sum(axis=1, keepdims=True))
    if task in _POWERS:
        return mean_tweedie_deviance(truth.cast(pl.Float64), predictions, power=_POWERS[task])
    return root_mean_squared_error(truth.cast(pl.Float64), predictions)


def _cell(loss: float, seconds: float) -> str:
    shown = f"{loss:,.0f}" if loss >= 1000 else f"{loss:#.4g}"
    return f"{shown} ({quantity(seconds, 's')})"
