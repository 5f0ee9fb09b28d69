"""One-row predictions over HTTP on loopback, with the model replaced while the load goes on."""

import csv
import json
import shutil
from itertools import islice
from pathlib import Path

import factorloom as fl
from benchmarks.http_load import CONNECTIONS, Load, proportional_memory, request, serving
from benchmarks.markdown import quantity
from benchmarks.processes import Failed, as_flags, factorloom, say, scratch
from benchmarks.results import Options, Report, Table
from benchmarks.workloads import click_workload

_TURNS = 9


def run(options: Options) -> Report:
    report = _beside_empty_route(options) if options.wants("routes") else Report()
    if options.wants("workers"):
        report.tables.append(_by_workers(options))
    return report


def _beside_empty_route(options: Options) -> Report:
    workload = click_workload(100_000)
    seconds = 9 if options.quick else 30
    rows = _read_rows(workload.held_out("csv"), 1000)
    with scratch() as folder:
        model = folder / "ads.safetensors"
        replacement = folder / "next"
        train = workload.train("csv")
        for seed, path in enumerate((model, replacement)):
            factorloom("click fit", train, "-o", path, model="ffm", seed=seed, slim=True)
        expected = fl.load(replacement).predict_row(rows[0])
        with serving(model) as (port, _):
            say(f"Loading the server for {2 * seconds} s")
            health = Load(port, [request("GET /health")])
            predict = Load(port, _predict_requests(rows))
            Load(port, health.requests + predict.requests).run(1)  # This warms the server up.
            # The routes take turns, so that a busy spell of the machine slows both alike.
            for turn in range(_TURNS):
                health.run(seconds / _TURNS)
                swap = (lambda: shutil.move(replacement, model)) if turn == 1 else None
                predict.run(seconds / _TURNS, midway=swap)
    if abs(json.loads(predict.last_reply)["predictions"][0] - expected) > 1e-9:
        raise Failed("the server did not take up the new model")
    lines = [
        {"Route": "`/health`"} | health.figures(),
        {"Route": "One-row `predict`"} | predict.figures(),
    ]
    notes = [
        f"Prediction keeps {predict.rate / health.rate:.0%} of the empty route's throughput.",
        f"The model is an FFM of {workload.fields} simulated fields. "
        "The client shares the machine with the server.",
    ]
    return Report(tables=[Table(f"{CONNECTIONS} connections for {seconds} s", lines)], notes=notes)


def _by_workers(options: Options) -> Table:
    """Measure a large model under load, with one worker and with two."""
    train = click_workload(100_000 if options.quick else 1_000_000).train("csv")
    requests = _predict_requests(_read_rows(train, 50_000))
    rows = []
    with scratch() as folder:
        model = folder / "ads.safetensors"
        replacement = folder / "next"
        flags = as_flags(factors=8, min_count=1, epochs=1, no_early_stop=True, slim=True)
        factorloom("click fit", train, "-o", model, *flags)
        size = quantity(model.stat().st_size, "bytes")
        for workers in (1, 2):
            _save_changed_copy(model, replacement)
            with serving(model, workers) as (port, server):
                steady = Load(port, requests)
                steady.run(15)
                memory = quantity(proportional_memory(server), "bytes")
                shutil.move(replacement, model)
                swapping = Load(port, requests, last_reply=steady.last_reply)
                while swapping.version == steady.version:
                    swapping.run(3)
            swap = f"Through a swap of {swapping.elapsed:.0f} s"
            rows += [
                {"Workers": workers, "Load": "Steady", **steady.figures(), "Memory": memory},
                {"Workers": workers, "Load": swap, **swapping.figures(), "Memory": ""},
            ]
    return Table(f"An FFM of {size}", rows)


def _save_changed_copy(source: Path, target: Path) -> None:
    estimator = fl.load(source)
    estimator._model.members[0].bias[0] += 0.1
    estimator.save(target)


def _read_rows(path: Path, count: int) -> list[dict[str, str]]:
    with path.open() as file:
        return list(islice(csv.DictReader(file), count))


def _predict_requests(rows: list[dict[str, str]]) -> list[bytes]:
    return [request("POST /models/ads/predict", {"rows": [row]}) for row in rows]
