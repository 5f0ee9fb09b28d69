"""The time that compiling adds to the first run after installation."""

from pathlib import Path

from benchmarks.markdown import quantity
from benchmarks.place_runs import checkin_files
from benchmarks.processes import factorloom, say, scratch
from benchmarks.real_clicks import click_set
from benchmarks.results import Table


def first_run() -> Table:
    with scratch() as folder:

        def seconds_with(cache: Path, command: list[object]) -> float:
            environment = {"NUMBA_CACHE_DIR": str(cache)}
            return factorloom(*command, environment=environment).seconds

        warm_cache = folder / "warmed"
        warming = seconds_with(warm_cache, ["warm", "--quiet"])
        rows = []
        for number, (name, command) in enumerate(_commands().items()):
            say(f"First run of {name}")
            command += ["-o", folder / "model.safetensors"]
            new_cache = folder / f"cache{number}"
            first = seconds_with(new_cache, command)
            second = seconds_with(new_cache, command)
            after_warm = seconds_with(warm_cache, command)
            rows.append(
                {
                    "Command": name,
                    "First run": quantity(first, "s"),
                    "Second run": quantity(second, "s"),
                    "Compiling": quantity(first - second, "s"),
                    "First run after `warm`": quantity(after_warm, "s"),
                }
            )
    title = f"Kernels are compiled once, on first use, or by `warm` in {quantity(warming, 's')}"
    return Table(title, rows)


def _commands() -> dict[str, list[object]]:
    commands: dict[str, list[object]] = {}
    adult = click_set("adult").path("train")
    if adult.exists():
        commands["`click fit --model ffm` on adult"] = ["click fit", adult, "--model", "ffm"]
        commands["`click fit` on adult, at its defaults"] = ["click fit", adult]
    checkins, friends = checkin_files()
    place_fit = "poi fit --model tenmf-paper"
    commands[f"`{place_fit}`"] = [place_fit, checkins, "--friends", friends]
    return commands
