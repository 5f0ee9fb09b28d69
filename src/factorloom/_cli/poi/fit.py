"""`factorloom poi fit`."""

import time
from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelOutput, Quiet, Seed, Spark, Threads
from factorloom._cli.poi.options import Split
from factorloom._cli.poi.settings import SettingFlags
from factorloom._cli.poi.source import CheckinSource
from factorloom._cli.results import print_result
from factorloom._runtime.messages import showing

_MODELS = "ranker, tenmf, tenmf-paper, ease, popular and others; a wrong name lists them all."


@with_flag_groups
def fit(
    source: CheckinSource,
    output: ModelOutput,
    flags: SettingFlags,
    model: Annotated[str | None, typer.Option(metavar="NAME", help=_MODELS, show_default="ranker")] = None,
    split: Split = None,
    tune: Annotated[bool, typer.Option("--tune", help="Search the settings not given, on an inner hold-out.")] = False,
    seed: Seed = 0,
    threads: Threads = None,
    spark: Spark = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Fit a place recommender to check-ins, and save it."""
    from factorloom._poi.data.checkins import Checkins
    from factorloom._poi.data.preparation import announce
    from factorloom._poi.data.splits import split_kind
    from factorloom._poi.models.base import FitContext
    from factorloom._poi.recommender import Recommender
    from factorloom._poi.registry import DEFAULT_MODEL
    from factorloom._poi.tuning import Choice, tuned
    from factorloom._runtime.files import check_output

    check_output(output, *source.files)
    given = flags.given(name := (model or DEFAULT_MODEL).lower())
    if spark:
        from factorloom.spark._places import check_spreadable, fit_tenmf
        from factorloom.spark._session import session

        check_spreadable(Recommender(name, **given))
    with showing(not quiet):
        visits, steps = source.read(filtered=False)
        announce(steps)
        began = time.perf_counter()
        choice = tuned(name, given, visits, FitContext(split_kind(visits, split), seed, threads)) if tune else Choice()
        recommender = Recommender(name, split=split, random_state=seed, threads=threads, **given, **choice.settings)
        if spark:
            with session(spark) as running:
                fit_tenmf(recommender, Checkins(visits), running)
        else:
            recommender.fit(Checkins(visits))
        timings = {"seconds": time.perf_counter() - began} | recommender._model.timings()
        recommender.save(output)
    tuning = {"tuning": choice.figures()} if tune else {}
    print_result(recommender.describe() | tuning | timings | {"saved": str(output)}, as_json)
