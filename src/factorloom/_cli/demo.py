"""`factorloom demo`, which runs each job's commands on simulated data."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from factorloom._cli.options import Quiet, Seed
from factorloom._runtime.extras import has_extra
from factorloom.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_MARKER_FILE = "SIMULATED.txt"
_MARKER_TEXT = (
    "Everything in this folder comes from simulated data. `factorloom demo` writes it afresh.\n"
)
_LATER_CHECKINS = 500
_TRAINING_SHARE = 0.9  # of the shop's events


class _Step(NamedTuple):
    command: str
    report: str | None = None  # The report to add, if the `report` extra is installed.


_CITY = "checkins.csv --friends friends.csv --places places.csv"
_NEXT_VISITS = "--user u7 --include-visited -k 3"
_SECTIONS = {
    "Will they click?": [
        _Step("click fit clicks_train.csv --label clicked -o ads.safetensors"),
        _Step("click evaluate ads.safetensors clicks_test.csv", report="clicks.html"),
        _Step("click explain ads.safetensors --top 5"),
        _Step(
            "click predict ads.safetensors clicks_test.csv "
            "--keep country,ad_type -o predictions.csv"
        ),
    ],
    "What will they want next?": [
        _Step("items fit events.csv --items items.csv -o shop.safetensors"),
        _Step("items evaluate shop.safetensors events_test.csv", report="items.html"),
        _Step("items recommend shop.safetensors --user u7 -k 5 --explain"),
    ],
    "Where will they go at this hour?": [
        _Step(f"poi fit {_CITY} -o places.safetensors"),
        _Step("poi recommend places.safetensors --user u7 --hour 19 -k 5 --explain"),
        _Step(
            f"poi compare {_CITY} --models ranker,tenmf,tenmf-paper,ease,user-time,popular",
            report="places.html",
        ),
    ],
    "Where next?": [
        _Step(f"poi recommend places.safetensors {_NEXT_VISITS} --explain"),
        _Step(
            "poi recommend places.safetensors --user u7 --at now "
            "--here 40.72,-74.0 --category Bar,Cafe -k 3"
        ),
        _Step("poi evaluate places.safetensors later.csv --next"),
        _Step(
            f"poi compare {_CITY} --split next --test later.csv "
            "--models frequent,markov,nearest,fpmc --trials 0"
        ),
    ],
    "New check-ins, with no refit": [
        _Step("poi update places.safetensors later.csv -o live.safetensors"),
        _Step(f"poi recommend live.safetensors {_NEXT_VISITS} --explain"),
    ],
    "Of all the homes, each user is shown only their own": [
        _Step(f"poi recommend places.safetensors {_NEXT_VISITS} --category Home"),
        _Step("poi forget live.safetensors --user u7 -o live.safetensors"),
    ],
}
_CLOSING_TEXT = """
That data was simulated; the files are in {out}. For your own:

  {program} check your_file.csv
  {program} click fit train.csv --label clicked -o ads.safetensors
  {program} click predict ads.safetensors new.csv -o predictions.csv
  {program} items fit events.csv --items items.csv -o shop.safetensors
  {program} items recommend shop.safetensors --user alice
  {program} poi fit checkins.csv --friends friends.csv -o places.safetensors
  {program} poi recommend places.safetensors --user alice --hour 19
  {program} poi recommend places.safetensors --user alice --at now --include-visited"""


def demo(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for its data, models and reports.")
    ] = Path("demo"),
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Train and use a click model, and recommenders of items and of places, on simulated data."""
    if out.is_dir() and any(out.iterdir()) and not (out / _MARKER_FILE).exists():
        raise InputError(
            f"{out} holds other files, which the demo might replace; "
            "give an empty or new folder as --out"
        )
    print("All data here is simulated. The first run also compiles the kernels, once.", flush=True)
    write_simulated_files(out, seed)
    with contextlib.chdir(out):
        for heading, steps in _SECTIONS.items():
            print(f"\n== {heading}")
            for step in steps:
                command = step.command
                if step.report and has_extra("report"):
                    command += f" --report {step.report}"
                print(f"\n$ factorloom {command}", flush=True)
                run_command(context, command, quiet)
    print(_CLOSING_TEXT.format(out=out, program=shlex.quote(_program_name())))


def run_command(context: typer.Context, command: str, quiet: bool) -> None:
    """Run another `factorloom` command in this process."""
    arguments = command.split()
    if quiet:
        arguments.append("--quiet")
    context.find_root().command.main(arguments, "factorloom", standalone_mode=False)


def _program_name() -> str:
    """Return the command as the user must type it, which may be a relative path."""
    program = Path(sys.argv[0])
    if program.stem == "factorloom" and not program.is_absolute():
        return sys.argv[0]
    return "factorloom"


def write_simulated_files(folder: Path, seed: int = 0) -> None:
    """Write the files that the demo's commands read."""
    from factorloom._simulate.city import simulate_city, with_homes
    from factorloom._simulate.clicks import simulate_ads
    from factorloom._simulate.orders import simulate_orders

    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER_FILE).write_text(_MARKER_TEXT)
    city = with_homes(simulate_city(28_000, 500, 1_200, routines=True, seed=seed), seed)
    shop = simulate_orders(seed=seed)
    times = shop.events["time"]
    is_training = times < times[int(_TRAINING_SHARE * len(times))]  # No order is split.
    tables = {
        "clicks_train": simulate_ads(50_000, seed=seed),
        "clicks_test": simulate_ads(10_000, seed=seed + 1),
        "checkins": city.checkins[:-_LATER_CHECKINS],
        "later": city.checkins[-_LATER_CHECKINS:],
        "friends": city.friends,
        "places": city.places,
        "events": shop.events.filter(is_training),
        "events_test": shop.events.filter(~is_training),
        "items": shop.items,
        "users": shop.users,
    }
    write_tables(tables, folder)


def write_tables(tables: "dict[str, pl.DataFrame]", folder: Path) -> None:
    """Write each table to a CSV file of its name."""
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
