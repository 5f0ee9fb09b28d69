"""`factorloom demo`."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from factorloom._cli.options import Quiet, Seed
from factorloom._runtime.extras import has_extra
from factorloom.errors import InputError

_MARK = "SIMULATED.txt"
_ABOUT = "Everything in this folder comes from simulated data. `factorloom demo` writes it afresh."
_CITY = "checkins.csv --friends friends.csv --places places.csv"

# Each step: its heading, its command, and the report that it can add.
_STEPS = (
    ("Will they click?", "click fit clicks_train.csv --label clicked -o ads.safetensors", None),
    ("", "click evaluate ads.safetensors clicks_test.csv", "clicks.html"),
    ("", "click explain ads.safetensors --top 5", None),
    ("", "click predict ads.safetensors clicks_test.csv --keep country,ad_type -o predictions.csv", None),
    ("Where will they go at this hour?", f"poi fit {_CITY} -o places.safetensors", None),
    ("", "poi recommend places.safetensors --user u7 --hour 19 -k 5 --explain", None),
    ("", f"poi compare {_CITY} --models ranker,tenmf,tenmf-paper,ease,user-time,popular", "places.html"),
)
_YOUR_OWN = """
That data was simulated; the files are in {out}. For your own:

  {program} check your_file.csv
  {program} click fit train.csv --label clicked -o ads.safetensors
  {program} click predict ads.safetensors new.csv -o predictions.csv
  {program} poi fit checkins.csv --friends friends.csv -o places.safetensors
  {program} poi recommend places.safetensors --user alice --hour 19"""


def demo(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for its data, models and reports.")] = Path(
        "demo"
    ),
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Train and use a click model and a place recommender, on simulated data."""
    if out.is_dir() and any(out.iterdir()) and not (out / _MARK).exists():
        raise InputError(f"{out} holds other files, which the demo might replace; give an empty or new folder as --out")
    print("All data here is simulated. The first run also compiles the kernels, once.", flush=True)
    write_simulated_files(out, seed)
    root = context.find_root().command
    with contextlib.chdir(out):
        for heading, command, report in _STEPS:
            command += f" --report {report}" if report and has_extra("report") else ""
            print(f"\n== {heading}\n" * bool(heading) + f"\n$ factorloom {command}", flush=True)
            root.main([*command.split(), *["--quiet"] * quiet], "factorloom", standalone_mode=False)
    program = (
        sys.argv[0] if Path(sys.argv[0]).stem == "factorloom" and not Path(sys.argv[0]).is_absolute() else "factorloom"
    )
    print(_YOUR_OWN.format(out=out, program=shlex.quote(program)))


def write_simulated_files(folder: Path, seed: int = 0) -> None:
    from factorloom._simulate.city import simulate_city
    from factorloom._simulate.clicks import simulate_ads

    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_text(_ABOUT + "\n")
    tables = {"clicks_train": simulate_ads(50_000, seed=seed), "clicks_test": simulate_ads(10_000, seed=seed + 1)}
    for name, table in (tables | simulate_city(30_000, 500, 1_200, seed=seed)._asdict()).items():
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
