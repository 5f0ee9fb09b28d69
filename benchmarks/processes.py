"""Measured child processes. Each contender runs in its own, and so inherits no memory or cache."""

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
_LAUNCHER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py"))]
# Python may keep its byte code, as it does for users. Each line of output is timed as it comes.
_PYTHON_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONUNBUFFERED": "1"}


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
    cpu_seconds: float = 0.0

    def json(self) -> Any:
        """Return the JSON object that ends the output."""
        text = "\n" + "\n".join(line for _, line in self.lines)
        return json.loads(text[text.rindex("\n{") :])

    @property
    def result(self) -> Any:
        """After `call`, what the function returned."""
        return self.json()["result"]


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Finished:
    """Run a command to its end. If it fails, raise `Failed` with the end of its error output."""
    lines = []
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        with subprocess.Popen(
            [*_LAUNCHER, *map(str, command)],
            cwd=ROOT,
            env={**os.environ, **_PYTHON_VARIABLES, **(environment or {})},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                if line.strip():
                    lines.append((time.perf_counter(), line.rstrip()))
        if process.returncode:
            errors.seek(0)
            last_words = " ".join(errors.read().split())[-300:]
            raise Failed(last_words or f"exit status {process.returncode}")
    _, launcher_figures = lines.pop()
    return Finished(lines=lines, **json.loads(launcher_figures))


def factorloom(
    command: str, *arguments: object, environment: Mapping[str, str] | None = None, **flags: object
) -> Finished:
    """Run a `factorloom` command, such as `click fit`. Keywords become flags, by `as_flags`."""
    words = [*command.split(), *arguments, *as_flags(**flags)]
    return run([sys.executable, "-m", "factorloom", *words], environment)


def as_flags(**flags: object) -> list[object]:
    """Turn `min_count=1, json=True` into `--min-count 1 --json`. False and None are left out."""
    words: list[object] = []
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not False and value is not None:
            words += [flag, value]
    return words


def call(
    target: str,
    python: object = sys.executable,
    environment: Mapping[str, str] | None = None,
    /,
    **arguments: object,
) -> Finished:
    """Call `module:function` in another interpreter. Its arguments and result travel as JSON."""
    encoded = json.dumps(arguments, default=str)
    return run([python, "-m", "benchmarks.callee", target, encoded], environment)


@contextmanager
def scratch() -> Iterator[Path]:
    """Make a temporary folder on the same disk as the workloads."""
    BENCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BENCH, prefix="scratch-") as folder:
        yield Path(folder)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
