"""One-row predictions over HTTP on loopback, with the model replaced midway: beside the empty route, and by workers."""

import asyncio
import contextlib
import csv
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

import factorloom as fl
from benchmarks.markdown import quantity
from benchmarks.processes import Failed, factorloom, say, scratch
from benchmarks.results import Options, Report, Table
from benchmarks.workloads import click_workload

CONNECTIONS = 32
_ROWS, _TURNS = 1000, 9


@dataclass
class _Load:
    seconds: list[float] = field(default_factory=list)
    failures: int = 0
    elapsed: float = 0.0
    last_reply: bytes = b""  # To the first of the requests.

    @property
    def rate(self) -> float:
        return len(self.seconds) / self.elapsed

    def figures(self) -> dict[str, object]:
        p50, p99 = (quantity(value, "s") for value in np.quantile(self.seconds, [0.5, 0.99]))
        return {
            "Requests a second": f"{self.rate:,.0f}",
            "p50": p50,
            "p99": p99,
            "Longest": quantity(max(self.seconds), "s"),
            "Failed": self.failures,
        }


def run(options: Options) -> Report:
    reports = [
        part(options)
        for name, part in (("routes", _routes), ("workers", _workers))
        if options.wants(name)
    ]
    return Report(
        tables=[each.tables[0] for each in reports],
        notes=[note for each in reports for note in each.notes],
    )


@contextlib.contextmanager
def _serving(model: Path, workers: int = 1) -> Iterator[tuple[int, psutil.Process]]:
    command = [
        sys.executable,
        "-m",
        "factorloom",
        "serve",
        model,
        "--port",
        "0",
        "--quiet",
        "--workers",
        str(workers),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().strip()).port, psutil.Process(server.pid)
        finally:
            server.terminate()


def _rows_and_requests(path: Path, count: int) -> tuple[list[dict[str, str]], list[bytes]]:
    with path.open() as file:
        rows = list(islice(csv.DictReader(file), count))
    return rows, [_request("POST /models/ads/predict", json.dumps({"rows": [row]})) for row in rows]


def _routes(options: Options) -> Report:
    workload, duration = click_workload(100_000), 9 if options.quick else 30
    (rows, predict), health = (
        _rows_and_requests(workload.held_out("csv"), _ROWS),
        [_request("GET /health")],
    )
    with scratch() as folder:
        model, following = folder / "ads.safetensors", folder / "next"
        for seed, path in enumerate((model, following)):
            factorloom(
                "click",
                "fit",
                workload.train("csv"),
                "-o",
                path,
                "--model",
                "ffm",
                "--seed",
                seed,
                "--slim",
            )
        expected = fl.load(following).predict_row(rows[0])
        with _serving(model) as (port, _):
            say(f"Loading the server for {2 * duration} s")
            asyncio.run(_load(_Load(), port, health + predict, 1))
            empty, busy, swap = _Load(), _Load(), lambda: shutil.move(following, model)
            for turn in range(
                _TURNS
            ):  # By turns, so that a busy spell of the machine slows both alike.
                asyncio.run(_load(empty, port, health, duration / _TURNS))
                asyncio.run(
                    _load(busy, port, predict, duration / _TURNS, swap if turn == 1 else None)
                )
    if abs(json.loads(busy.last_reply)["predictions"][0] - expected) > 1e-9:
        raise Failed("the server did not take up the new model")
    lines = [
        {"Route": "`/health`"} | empty.figures(),
        {"Route": "One-row `predict`"} | busy.figures(),
    ]
    notes = [
        f"Prediction keeps {busy.rate / empty.rate:.0%} of the empty route's throughput.",
        f"The model is an FFM of {workload.fields} simulated fields. The client shares the machine with the server.",
    ]
    return Report(tables=[Table(f"{CONNECTIONS} connections for {duration} s", lines)], notes=notes)


def _workers(options: Options) -> Report:
    """A large model under load. Memory is the proportional set size of all the server's processes."""
    workload, lines = click_workload(100_000 if options.quick else 1_000_000), []
    predict = _rows_and_requests(workload.train("csv"), 50_000)[1]
    with scratch() as folder:
        model, following = folder / "ads.safetensors", folder / "next"
        flags = "--factors", 8, "--min-count", 1, "--epochs", 1, "--no-early-stop", "--slim"
        factorloom("click", "fit", workload.train("csv"), "-o", model, *flags)
        size = quantity(model.stat().st_size, "bytes")
        for workers in (1, 2):
            changed = fl.load(model)
            changed._model.members[0].bias[0] += 0.1
            changed.save(following)
            del changed
            with _serving(model, workers) as (port, server):
                asyncio.run(_load(steady := _Load(), port, predict, 15))
                memory = sum(
                    each.memory_full_info().pss
                    for each in (server, *server.children(recursive=True))
                )
                lines.append(
                    {
                        "Workers": workers,
                        "Load": "Steady",
                        **steady.figures(),
                        "Memory": quantity(memory, "bytes"),
                    }
                )
                swapping, _ = _Load(), shutil.move(following, model)
                while (
                    json.loads(swapping.last_reply or steady.last_reply)["version"]
                    == json.loads(steady.last_reply)["version"]
                ):
                    asyncio.run(_load(swapping, port, predict, 3))
                lines.append(
                    {
                        "Workers": workers,
                        "Load": f"Through a swap of {swapping.elapsed:.0f} s",
                        **swapping.figures(),
                        "Memory": "",
                    }
                )
    return Report(tables=[Table(f"An FFM of {size}", lines)])


def _request(line: str, body: str = "") -> bytes:
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


async def _load(
    load: _Load,
    port: int,
    requests: list[bytes],
    duration: float,
    midway: Callable[[], object] | None = None,
) -> None:
    """Bare sockets, because a full HTTP client would be slower than the server."""
    began, turns = time.perf_counter(), cycle(requests)

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < began + duration:
            writer.write(request := next(turns))
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            load.seconds.append(time.perf_counter() - sent)
            load.failures += not head.startswith(b"HTTP/1.1 200")
            if request is requests[0]:
                load.last_reply = reply
        writer.close()

    if midway:
        asyncio.get_running_loop().call_later(duration / 2, midway)
    ends = await asyncio.gather(*(connection() for _ in range(CONNECTIONS)), return_exceptions=True)
    load.failures += sum(end is not None for end in ends)
    load.elapsed += time.perf_counter() - began
