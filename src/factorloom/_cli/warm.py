"""`factorloom warm`, which compiles the kernels by running every model on a little data."""

import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import typer

from factorloom._cli.demo import run_command, write_tables
from factorloom._cli.options import Quiet
from factorloom._fm.registry import MODELS

_FIT_CLICKS = "click fit clicks_train.csv --label clicked"
_MAKING_AD_MODELS = (_FIT_CLICKS, "click fit clicks_test", "click shrink")
_FIT_PLACES = "poi fit checkins.csv --friends friends.csv --places places.csv"


def warm(context: typer.Context, quiet: Quiet = False) -> None:
    """Compile the kernels now, so that no first use has to wait."""
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        _write_small_files()
        for command in [*_click_commands(), *_item_commands(), *_place_commands()]:
            if not quiet:
                typer.echo(f"factorloom {command}", err=True)
            with contextlib.redirect_stdout(io.StringIO()):
                run_command(context, command, quiet=True)
            if command.startswith(_MAKING_AD_MODELS):
                _score_one_row(model_file=command.split()[-1])
    print(f"The kernels are compiled, after {time.monotonic() - started:.0f} s.")


def _write_small_files() -> None:
    from factorloom._simulate.city import simulate_city
    from factorloom._simulate.clicks import simulate_ads, simulate_clicks
    from factorloom._simulate.items import simulate_shop

    clicks = {"clicks_train": simulate_ads(3000), "clicks_test": simulate_ads(500, seed=1)}
    clicks["large"] = simulate_clicks(260_000, vocabulary=100)  # It is trained in fixed point.
    # The second stage is trained only on enough events, and counts only a small update by itself.
    shop = simulate_shop(8000, 200, 300)
    events = {"events": shop.events[:-20], "few_events": shop.events[-20:]}
    city = simulate_city(4000, 100, 200)
    write_tables(clicks | shop._asdict() | events | city._asdict(), Path())
    # Values other than 1 take a path of their own.
    Path("values.ffm").write_text("0 0:0:0.5 1:2:1\n1 0:1:2 1:2:1\n" * 50)
    Path("gaps.ffm").write_text("0 0:0:1 1:2:1\n1 0:1:1 1:2:1\n" * 50 + "1 0:3:1 1:2:1\n")


def _click_commands() -> Iterator[str]:
    from factorloom._fm.models.base import architecture

    other_solvers = ["fm --solver gibbs", "linear --solver ftrl", "ffm --solver ftrl"]
    for model in [*MODELS, *other_solvers, "auto"]:
        yield f"{_FIT_CLICKS} --model {model} -o model"
        yield "click evaluate model clicks_test.csv"
        if model in MODELS and architecture(model).can_be_quantised:
            for bits in (8, 16):
                yield f"click shrink model --bits {bits} --valid clicks_test.csv -o small"
    yield "click fit clicks_test.csv --resume model -o later"
    for model in MODELS:
        yield f"{_FIT_CLICKS} --model {model} --group country --epochs 1 -o queries"
    for label in ("--label country", "--label clicked --task poisson"):
        yield f"click fit clicks_train.csv {label} --text ad_type -o other"
    yield "click export model clicks_test.csv -o rows.ffm"
    yield "click fit rows.ffm -o model"
    yield "click predict model rows.ffm -o out.csv"
    yield "click fit values.ffm -o model"
    yield "click fit gaps.ffm -o model --min-count 2"
    yield "click fit large.csv --model ffm --epochs 1 -o model"


def _item_commands() -> Iterator[str]:
    yield "items fit events.csv --items items.csv --users users.csv -o model"
    yield "items recommend model --user u7 --explain"
    yield "items recommend model --user stranger"
    yield "items recommend model --user u7 --recent i1,i2"
    yield "items recommend model --all-users -o out.csv"
    yield "items update model few_events.csv -o model"
    yield "items update model --items items.csv -o model"


def _place_commands() -> Iterator[str]:
    from factorloom._poi.registry import model_names

    for model in model_names():
        yield f"{_FIT_PLACES} --model {model} -o model"
        yield "poi recommend model --user u7 --hour 19"
    yield f"{_FIT_PLACES} -o model"
    yield "poi recommend model --user u7 --at now --include-visited --explain"


def _score_one_row(model_file: str) -> None:
    """Run the kernels that a server uses, which no command calls."""
    import polars as pl

    from factorloom._loading import load

    model = load(model_file)
    rows = pl.read_csv("clicks_test.csv", n_rows=2)
    model.predict_row(rows.row(0, named=True))
    context = rows.drop("ad_type").row(0, named=True)
    model.rank(context, rows.select("ad_type"))
