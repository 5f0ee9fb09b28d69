"""A server on loopback, and a load of requests for it."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks.markdown import quantity
from benchmarks.processes import as_flags

CONNECTIONS = 32


@dataclass
class Load:
    """Sends requests over and over on many connections, and keeps a record of the replies."""

    port: int
    requests: list[bytes]
    connections: int = CONNECTIONS
    highest_rate: float = float("inf")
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

    def run_beside(self, other: "Load", seconds: float) -> None:
        async def both() -> None:
            await asyncio.gather(self._run(seconds), other._run(seconds))

        asyncio.run(both())

    async def _run(self, seconds: float, midway: Callable[[], object] | None = None) -> None:
        began = time.perf_counter()
        if midway:
            asyncio.get_running_loop().call_later(seconds / 2, midway)
        requests = cycle(self.requests)
        clients = [self._send_until(began + seconds, requests) for _ in range(self.connections)]
        errors = await asyncio.gather(*clients, return_exceptions=True)
        self.failures += sum(error is not None for error in errors)
        self.elapsed += time.perf_counter() - began

    async def _send_until(self, deadline: float, requests: Iterator[bytes]) -> None:
        """Use a bare socket, because a full HTTP client would be slower than the server."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        due = time.perf_counter()
        while time.perf_counter() < deadline:
            message = next(requests)
            sent = time.perf_counter()
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length:")[2].split()[0])
            reply = await reader.readexactly(length)
            self.latencies.append(time.perf_counter() - sent)
            if not head.startswith(b"HTTP/1.1 200"):
                self.failures += 1
            if message is self.requests[0]:
                self.last_reply = reply
            due += self.connections / self.highest_rate
            if due > time.perf_counter():
                await asyncio.sleep(due - time.perf_counter())
        writer.close()


@contextlib.contextmanager
def serving(
    model: Path, workers: int = 1, **options: object
) -> Iterator[tuple[int, psutil.Process]]:
    """Start a server, and yield its port and its process."""
    flags = as_flags(port="0", quiet=True, workers=str(workers), **options)
    command = [sys.executable, "-m", "factorloom", "serve", model, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().strip()).port, psutil.Process(server.pid)
        finally:
            server.terminate()


def proportional_memory(server: psutil.Process) -> int:
    """Return the memory of all the server's processes, with shared pages counted once."""
    processes = [server, *server.children(recursive=True)]
    return sum(process.memory_full_info().pss for process in processes)


def request(line: str, body: object = None) -> bytes:
    """Return the bytes of a request, such as `GET /health`, with any body as JSON."""
    text = "" if body is None else json.dumps(body)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    return f"{line} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode()
