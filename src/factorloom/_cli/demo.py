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
_NEXT = "poi recommend places.safetensors --user u7 --include-visited -k 3"
_LATER_CHECKINS = 500

# Each step: its heading, its command, and the report that it can add.
_STEPS = (
    ("Will they click?", "click fit clicks_train.csv --label clicked -o ads.safetensors", None),
    ("", "click evaluate ads.safetensors clicks_test.csv", "clicks.html"),
    ("", "click explain ads.safetensors --top 5", None),
    (
        "",
        "click predict ads.safetensors clicks_test.csv --keep country,ad_type -o predictions.csv",
        None,
    ),
    (
        "What will they want next?",
        "items fit events.csv --items items.csv -o shop.safetensors",
        None,
    ),
    ("", "items evaluate shop.safetensors events_test.csv", "items.html"),
    ("", "items recommend shop.safetensors --user u7 -k 5 --explain", None),
    ("Where will they go at this hour?", f"poi fit {_CITY} -o places.safetensors", None),
    ("", "poi recommend places.safetensors --user u7 --hour 19 -k 5 --explain", None),
    (
        "",
        f"poi compare {_CITY} --models ranker,tenmf,tenmf-paper,ease,user-time,popular",
        "places.html",
    ),
    ("Where next?", f"{_NEXT} --explain", None),
    (
        "",
        "poi recommend places.safetensors --user u7 --at now --here 40.72,-74.0 --category Bar,Cafe -k 3",
        None,
    ),
    ("", "poi evaluate places.safetensors later.csv --next", None),
    (
        "",
        f"poi compare {_CITY} --split next --test later.csv --models frequent,markov,nearest,fpmc --trials 0",
        None,
    ),
    (
        "New check-ins, with no refit",
        "poi update places.safetensors later.csv -o live.safetensors",
        None,
    ),
    ("", _NEXT.replace("places.", "live.") + " --explain", None),
    ("Of all the homes, each user is shown only their own", f"{_NEXT} --category Home", None),
    ("", "poi forget live.safetensors --user u7 -o live.safetensors", None),
)
_YOUR_OWN = """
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
    if out.is_dir() and any(out.iterdir()) and not (out / _MARK).exists():
        raise InputError(
            f"{out} holds other files, which the demo might replace; give an empty or new folder as --out"
        )
    print("All data here is simulated. The first run also compiles the kernels, once.", flush=True)
    write_simulated_files(out, seed)
    root = context.find_root().command
    with contextlib.chdir(out):
        for heading, command, report in _STEPS:
            command += f" --report {report}" if report and has_extra("report") else ""
            print(f"\n== {heading}\n" * bool(heading) + f"\n$ factorloom {command}", flush=True)
            root.main([*command.split(), *["--quiet"] * quiet], "factorloom", standalone_mode=False)
    program = (
        sys.argv[0]
        if Path(sys.argv[0]).stem == "factorloom" and not Path(sys.argv[0]).is_absolute()
        else "factorloom"
    )
    print(_YOUR_OWN.format(out=out, program=shlex.quote(program)))


def write_simulated_files(folder: Path, seed: int = 0) -> None:
    from factorloom._simulate.city import simulate_city, with_homes
    from factorloom._simulate.clicks import simulate_ads
    from factorloom._simulate.items import simulate_shop

    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_text(_ABOUT + "\n")
    tables = {
        "clicks_train": simulate_ads(50_000, seed=seed),
        "clicks_test": simulate_ads(10_000, seed=seed + 1),
    }
    city = with_homes(simulate_city(28_000, 500, 1_200, routines=True, seed=seed), seed)
    tables |= city._asdict() | {
        "checkins": city.checkins[:-_LATER_CHECKINS],
        "later": city.checkins[-_LATER_CHECKINS:],
    }
    shop = simulate_shop(seed=seed)
    tables |= shop._asdict() | {"events": shop.events[:18_000], "events_test": shop.events[18_000:]}
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
