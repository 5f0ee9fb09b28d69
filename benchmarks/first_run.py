"""What compiling adds to the first run after installation."""

from benchmarks.click_runs import Job, fit_command
from benchmarks.markdown import quantity
from benchmarks.place_runs import checkin_files
from benchmarks.processes import CORES, factorloom, say, scratch
from benchmarks.results import Table
from benchmarks.workloads import ClickWorkload


def first_run(tiny: ClickWorkload) -> Table:
    rows = []
    checkins, friends = checkin_files()
    with scratch() as folder:
        model = folder / "model.safetensors"
        commands = {
            "`click fit`, FFM from CSV": fit_command(Job(tiny, "ffm", "csv", CORES), model),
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
        for number, (name, command) in enumerate(commands.items()):
            say(f"First run of {name}")
            empty_cache = {"NUMBA_CACHE_DIR": str(folder / f"cache{number}")}
            first, second = (factorloom(*command, environment=empty_cache).seconds for _ in range(2))
            times = {"First run": first, "Second run": second, "Compiling": first - second}
            rows.append({"Command": name} | {heading: quantity(seconds, "s") for heading, seconds in times.items()})
    return Table("Kernels are compiled once, on first use", rows)
