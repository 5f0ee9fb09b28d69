"""`factorloom warm`."""

import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Iterator

import typer

from factorloom._cli.options import Quiet
from factorloom._fm.registry import MODELS

_TABLE, _CITY = (
    "clicks_train.csv --label clicked",
    "checkins.csv --friends friends.csv --places places.csv",
)


def warm(context: typer.Context, quiet: Quiet = False) -> None:
    """Compile the kernels now, so that no first use has to wait. It runs every model on a little simulated data."""
    started, root = time.monotonic(), context.find_root().command
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        _write_simulated_files()
        for command in _commands():
            if not quiet:
                typer.echo(f"factorloom {command}", err=True)
            with contextlib.redirect_stdout(io.StringIO()):
                root.main([*command.split(), "--quiet"], "factorloom", standalone_mode=False)
            if command.startswith("click fit clicks"):
                _score_one_row()
    print(f"The kernels are compiled, after {time.monotonic() - started:.0f} s.")


def _write_simulated_files() -> None:
    from factorloom._simulate.city import simulate_city
    from factorloom._simulate.clicks import simulate_ads
    from factorloom._simulate.items import simulate_shop

    tables = {"clicks_train": simulate_ads(3000), "clicks_test": simulate_ads(500, seed=1)}
    tables |= simulate_shop(4000, 200, 300)._asdict() | simulate_city(4000, 100, 200)._asdict()
    for name, table in tables.items():
        table.write_csv(f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")


def _commands() -> Iterator[str]:
    from factorloom._fm.models.base import architecture
    from factorloom._poi.registry import model_names

    for model in [*MODELS, "fm --solver gibbs", "linear --solver ftrl", "auto"]:
        yield f"click fit {_TABLE} --model {model} -o model"
        yield "click evaluate model clicks_test.csv"
        if model in MODELS and architecture(model).can_be_rounded:
            yield from (
                f"click shrink model --bits {bits} --valid clicks_test.csv -o small"
                for bits in (8, 16)
            )
    yield "click fit clicks_test.csv --resume model -o later"
    for model in MODELS:
        yield f"click fit {_TABLE} --model {model} --group country --epochs 1 -o queries"
    yield "click export model clicks_test.csv -o rows.ffm"
    yield "click fit rows.ffm -o model"
    yield "click predict model rows.ffm -o out.csv"
    yield "items fit events.csv --items items.csv --users users.csv -o model"
    yield "items recommend model --user u7 --explain"
    yield "items update model events.csv -o model"
    for model in model_names():
        yield f"poi fit {_CITY} --model {model} -o model"
        yield "poi recommend model --user u7 --hour 19"
    yield f"poi fit {_CITY} -o model"
    yield "poi recommend model --user u7 --at now --include-visited --explain"


def _score_one_row() -> None:
    """The kernels of a server, which no command calls."""
    import polars as pl

    from factorloom._loading import load

    model, rows = load("model"), pl.read_csv("clicks_test.csv", n_rows=2)
    model.predict_row(rows.row(0, named=True))
    model.rank(rows.drop("ad_type").row(0, named=True), rows.select("ad_type"))
