"""What compiling adds to the first run after installation."""

from benchmarks.click_runs import Job, fit_command
from benchmarks.markdown import quantity
from benchmarks.place_runs import checkin_files
from benchmarks.processes import CORES, factorloom, say, scratch
from benchmarks.real_clicks import CLICK_SETS
from benchmarks.results import Table
from benchmarks.workloads import ClickWorkload

_ADULT = next(clicks for clicks in CLICK_SETS if clicks.name == "adult")


def first_run(tiny: ClickWorkload) -> Table:
    rows = []
    checkins, friends = checkin_files()
    with scratch() as folder:
        model = folder / "model.safetensors"
        commands = {
            "`click fit`, FFM from CSV": fit_command(Job(tiny, "ffm", "csv", CORES), model),
            "`click fit` on adult, at its defaults": [
                "click",
                "fit",
                _ADULT.path("train"),
                "-o",
                model,
            ],
            "`poi fit --model tenmf-paper`": [
                "poi",
                "fit",
                checkins,
                "--friends",
                friends,
                "-o",
                model,
                "--model",
                "tenmf-paper",
            ],
        }
        if not _ADULT.path("train").exists():
            del commands["`click fit` on adult, at its defaults"]
        warmed = {"NUMBA_CACHE_DIR": str(folder / "warmed")}
        warming = factorloom("warm", "--quiet", environment=warmed).seconds
        for number, (name, command) in enumerate(commands.items()):
            say(f"First run of {name}")
            empty_cache = {"NUMBA_CACHE_DIR": str(folder / f"cache{number}")}
            first, second = (
                factorloom(*command, environment=empty_cache).seconds for _ in range(2)
            )
            times = {"First run": first, "Second run": second, "Compiling": first - second}
            times["First run after `warm`"] = factorloom(*command, environment=warmed).seconds
            rows.append(
                {"Command": name}
                | {heading: quantity(seconds, "s") for heading, seconds in times.items()}
            )
    return Table(
        f"Kernels are compiled once, on first use, or by `warm` in {quantity(warming, 's')}", rows
    )
