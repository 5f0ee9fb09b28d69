"""Measured child processes. Every contender runs in one, so that none inherits another's memory or warm state."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.folders import BENCH, ROOT

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Failed(Exception):
    """A contender ran and did not finish."""

    def summary(self) -> str:
        return f"{type(self).__name__.lower()}: {self}"


class Missing(Failed):
    """A peer cannot be installed, or a data set is not there."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    lines: list[tuple[float, str]]  # Standard output, each line with the time at which it arrived.

    def json(self) -> Any:
        """The JSON object that ends the output."""
        text = "\n" + "\n".join(line for _, line in self.lines)
        return json.loads(text[text.rindex("\n{") :])


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Finished:
    """Run a command to its end. Python may keep its byte code, as it does for users."""
    variables = {
        **os.environ,
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONUNBUFFERED": "1",
        **(environment or {}),
    }
    launch = [
        sys.executable,
        "-I",
        "-S",
        str(Path(__file__).with_name("launcher.py")),
        *map(str, command),
    ]
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        with subprocess.Popen(
            launch,
            cwd=ROOT,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            errors="replace",
        ) as process:
            lines = [
                (time.perf_counter(), line.rstrip())
                for line in process.stdout or ()
                if line.strip()
            ]
        if process.returncode:
            errors.seek(0)
            raise Failed(
                " ".join(errors.read().split())[-300:] or f"exit status {process.returncode}"
            )
    return Finished(lines=lines[:-1], **json.loads(lines[-1][1]))


def factorloom(*arguments: object, environment: Mapping[str, str] | None = None) -> Finished:
    """Run the `factorloom` command."""
    return run([sys.executable, "-m", "factorloom", *arguments], environment)


def call(
    target: str,
    python: object = sys.executable,
    environment: Mapping[str, str] | None = None,
    /,
    **arguments: object,
) -> Finished:
    """Call `module:function` in another interpreter. `.json()["result"]` is what it returned."""
    return run(
        [python, "-m", "benchmarks.callee", target, json.dumps(arguments, default=str)], environment
    )


@contextmanager
def scratch() -> Iterator[Path]:
    """A new folder on the same disk as the workloads, deleted afterwards."""
    BENCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BENCH, prefix="scratch-") as folder:
        yield Path(folder)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
