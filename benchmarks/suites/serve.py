"""One-row predictions over HTTP on loopback, with the model replaced midway, beside the server's empty route."""

import asyncio
import csv
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle, islice
from urllib.parse import urlsplit

import numpy as np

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

    def row(self, route: str) -> dict[str, object]:
        p50, p99 = (quantity(value, "s") for value in np.quantile(self.seconds, [0.5, 0.99]))
        return {
            "Route": route,
            "Requests a second": f"{self.rate:,.0f}",
            "p50": p50,
            "p99": p99,
            "Failed": self.failures,
        }


def run(options: Options) -> Report:
    workload, duration = click_workload(100_000), 9 if options.quick else 30
    with workload.held_out("csv").open() as file:
        rows = list(islice(csv.DictReader(file), _ROWS))
    with scratch() as folder:
        model, following = folder / "ads.safetensors", folder / "next"
        for seed, path in enumerate((model, following)):
            factorloom("click", "fit", workload.train("csv"), "-o", path, "--seed", seed, "--slim")
        expected = fl.load(following).predict_row(rows[0])
        health = [_request("GET /health")]
        predict = [_request("POST /models/ads/predict", json.dumps({"rows": [row]})) for row in rows]
        command = [sys.executable, "-m", "factorloom", "serve", model, "--port", "0", "--quiet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                port = urlsplit(server.stdout.readline().strip()).port
                say(f"Loading the server for {2 * duration} s")
                asyncio.run(_load(_Load(), port, health + predict, 1))
                empty, busy, swap = _Load(), _Load(), lambda: shutil.move(following, model)
                for turn in range(_TURNS):  # By turns, so that a busy spell of the machine slows both alike.
                    asyncio.run(_load(empty, port, health, duration / _TURNS))
                    asyncio.run(_load(busy, port, predict, duration / _TURNS, swap if turn == _TURNS // 2 else None))
            finally:
                server.terminate()
    if abs(json.loads(busy.last_reply)["predictions"][0] - expected) > 1e-9:
        raise Failed("the server did not take up the new model")
    share = busy.rate / empty.rate
    table = Table(
        f"{CONNECTIONS} connections for {duration} s", [empty.row("`/health`"), busy.row("One-row `predict`")]
    )
    notes = [
        f"Prediction keeps {share:.0%} of the empty route's throughput.",
        f"The model is an FFM of {workload.fields} simulated fields. The client shares the machine with the server.",
    ]
    return Report(tables=[table], notes=notes)


def _request(line: str, body: str = "") -> bytes:
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


async def _load(
    load: _Load, port: int, requests: list[bytes], duration: float, midway: Callable[[], object] | None = None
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
