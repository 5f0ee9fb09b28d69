"""One-row predictions over HTTP on loopback, with the model replaced while the load goes on."""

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
from benchmarks.processes import Failed, as_flags, factorloom, say, scratch
from benchmarks.results import Options, Report, Table
from benchmarks.workloads import click_workload

CONNECTIONS = 32
_TURNS = 9


@dataclass
class _Load:
    """Sends requests over and over on many connections, and keeps a record of the replies."""

    port: int
    requests: list[bytes]
    latencies: list[float] = field(default_factory=list)
    failures: int = 0
    elapsed: float = 0.0
    last_reply: bytes = b""  # to the first of the requests

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.elapsed

    @property
    def version(self) -> str:
        """The version of the model that gave the last reply."""
        return json.loads(self.last_reply)["version"]

    def figures(self) -> dict[str, object]:
        return {
            "Requests a second": f"{self.rate:,.0f}",
            "p50": quantity(np.quantile(self.latencies, 0.5), "s"),
            "p99": quantity(np.quantile(self.latencies, 0.99), "s"),
            "Longest": quantity(max(self.latencies), "s"),
            "Failed": self.failures,
        }

    def run(self, seconds: float, midway: Callable[[], object] | None = None) -> None:
        asyncio.run(self._run(seconds, midway))

    async def _run(self, seconds: float, midway: Callable[[], object] | None) -> None:
        began = time.perf_counter()
        if midway:
            asyncio.get_running_loop().call_later(seconds / 2, midway)
        requests = cycle(self.requests)
        clients = [self._send_until(began + seconds, requests) for _ in range(CONNECTIONS)]
        errors = await asyncio.gather(*clients, return_exceptions=True)
        self.failures += sum(error is not None for error in errors)
        self.elapsed += time.perf_counter() - began

    async def _send_until(self, deadline: float, requests: Iterator[bytes]) -> None:
        """Use a bare socket, because a full HTTP client would be slower than the server."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        while time.perf_counter() < deadline:
            request = next(requests)
            sent = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length:")[2].split()[0])
            reply = await reader.readexactly(length)
            self.latencies.append(time.perf_counter() - sent)
            if not head.startswith(b"HTTP/1.1 200"):
                self.failures += 1
            if request is self.requests[0]:
                self.last_reply = reply
        writer.close()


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
        with _serving(model) as (port, _):
            say(f"Loading the server for {2 * seconds} s")
            health = _Load(port, [_request("GET /health")])
            predict = _Load(port, _predict_requests(rows))
            _Load(port, health.requests + predict.requests).run(1)  # This warms the server up.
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
            with _serving(model, workers) as (port, server):
                steady = _Load(port, requests)
                steady.run(15)
                memory = quantity(_proportional_memory(server), "bytes")
                shutil.move(replacement, model)
                swapping = _Load(port, requests, last_reply=steady.last_reply)
                while swapping.version == steady.version:
                    swapping.run(3)
            swap = f"Through a swap of {swapping.elapsed:.0f} s"
            rows += [
                {"Workers": workers, "Load": "Steady", **steady.figures(), "Memory": memory},
                {"Workers": workers, "Load": swap, **swapping.figures(), "Memory": ""},
            ]
    return Table(f"An FFM of {size}", rows)


@contextlib.contextmanager
def _serving(model: Path, workers: int = 1) -> Iterator[tuple[int, psutil.Process]]:
    """Start a server, and yield its port and its process."""
    flags = as_flags(port="0", quiet=True, workers=str(workers))
    command = [sys.executable, "-m", "factorloom", "serve", model, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().strip()).port, psutil.Process(server.pid)
        finally:
            server.terminate()


def _save_changed_copy(source: Path, target: Path) -> None:
    estimator = fl.load(source)
    estimator._model.members[0].bias[0] += 0.1
    estimator.save(target)


def _proportional_memory(server: psutil.Process) -> int:
    """Return the memory of all the server's processes, with shared pages counted once."""
    processes = [server, *server.children(recursive=True)]
    return sum(process.memory_full_info().pss for process in processes)


def _read_rows(path: Path, count: int) -> list[dict[str, str]]:
    with path.open() as file:
        return list(islice(csv.DictReader(file), count))


def _predict_requests(rows: list[dict[str, str]]) -> list[bytes]:
    return [_request("POST /models/ads/predict", json.dumps({"rows": [row]})) for row in rows]


def _request(line: str, body: str = "") -> bytes:
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()
