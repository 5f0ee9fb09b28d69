"""`factorloom poi fit`."""

import json
import time
from typing import Annotated, Any

import typer

from factorloom._cli.options import Json, ModelOutput, Quiet, Seed, Threads, split_names, split_pairs
from factorloom._cli.poi.options import (
    CheckinsFile,
    Columns,
    Friends,
    H3Resolution,
    Places,
    Split,
    Timezone,
    open_checkins,
)
from factorloom._cli.reading import DateOrder, Decimal, Encoding, Format
from factorloom._cli.results import print_result
from factorloom._runtime.messages import showing
from factorloom.errors import InputError


def _setting(metavar: str, summary: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=summary, rich_help_panel="Settings (each model has defaults)")


_MODELS = "ranker, tenmf, tenmf-paper, ease, popular and others; a wrong name lists them all."


def fit(
    checkins: CheckinsFile,
    output: ModelOutput,
    friends: Friends = None,
    places: Places = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help=_MODELS, show_default="ranker")] = None,
    split: Split = None,
    factors: Annotated[int | None, _setting("D", "The rank.")] = None,
    epochs: Annotated[int | None, _setting("N", "Sweeps over the data.")] = None,
    l2: Annotated[float | None, _setting("X", "The weight of the factors' size.", "--l2")] = None,
    alpha: Annotated[float | None, _setting("X", "How much more a visited cell weighs than an empty one.")] = None,
    social: Annotated[float | None, _setting("X", "The weight of the graph of friends.")] = None,
    spatial: Annotated[float | None, _setting("X", "The weight of the graph of nearby places.")] = None,
    temporal: Annotated[float | None, _setting("X", "The weight of the graph of adjacent slots.")] = None,
    friend_share: Annotated[float | None, _setting("0-1", "Shared friends against shared places, in a tie.")] = None,
    neighbours: Annotated[int | None, _setting("N", "The nearest places to tie to each place.")] = None,
    radius_km: Annotated[float | None, _setting("R", "Tie no places further apart; 0 for no limit.")] = None,
    slots: Annotated[str | None, _setting("N[,N]", "Slots a day; 7 times that for a week; several to blend.")] = None,
    context: Annotated[str | None, _setting("none|weekday", "A fourth mode of the tensor.")] = None,
    solver: Annotated[str | None, _setting("als|gradient|admm", "How to lower the objective.")] = None,
    decay: Annotated[float | None, _setting("X", "Multiplies the gradient step each epoch; 1 for none.")] = None,
    others: Annotated[list[str] | None, _setting("NAME=VALUE", "Any other setting of the model.", "--set")] = None,
    columns: Columns = None,
    timezone: Timezone = "auto",
    h3_resolution: H3Resolution = None,
    encoding: Encoding = "utf-8",
    file_format: Format = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Fit a place recommender to check-ins, and save it."""
    from factorloom._poi.recommender import Recommender
    from factorloom._poi.registry import DEFAULT_MODEL, model_class
    from factorloom._runtime.files import check_output

    check_output(output, checkins, friends, places)
    flags = {"n_factors": factors, "epochs": epochs, "l2": l2, "alpha": alpha, "solver": solver, "decay": decay}
    flags |= {"social": social, "spatial": spatial, "temporal": temporal, "friend_share": friend_share}
    flags |= {"neighbours": neighbours, "radius_km": radius_km, "context": context}
    settings: dict[str, Any] = {**flags, "slots": _slot_counts(slots)}
    settings |= {
        name.replace("-", "_"): _value(text) for name, text in split_pairs(others, "--set", "NAME=VALUE").items()
    }
    name = (model or DEFAULT_MODEL).lower()
    recommender = Recommender(
        name, split=split, random_state=seed, threads=threads, **model_class(name)(**settings).given
    )
    with showing(not quiet):
        reading = {"timezone": timezone, "h3_resolution": h3_resolution, "encoding": encoding, "decimal": decimal}
        data = open_checkins(checkins, columns, file_format, date_order, friends=friends, places=places, **reading)
        began = time.perf_counter()
        recommender.fit(data)
        timings = {"seconds": time.perf_counter() - began} | recommender._model.timings()
        recommender.save(output)
    print_result(recommender.describe() | timings | {"saved": str(output)}, as_json)


def _slot_counts(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(count) for count in split_names([text])]
    except ValueError:
        raise InputError(f"--slots takes counts such as 24 or 24,8,4, not {text!r}") from None


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
