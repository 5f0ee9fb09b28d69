"""`factorloom poi evaluate`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, Quiet, Seed, Threads, input_argument
from factorloom._cli.poi.compare import Sample, Untimed
from factorloom._cli.poi.options import Columns, named_columns, open_recommender
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.pipes import InputFile

_Next = Annotated[
    bool, typer.Option("--next", help="Replay the rows, and ask where each user goes next.")
]


@with_flag_groups
def evaluate(
    model: ModelFile,
    test: Annotated[
        InputFile, input_argument("TEST", "Held-out rows: user, place, and hour or time.")
    ],
    columns: Columns = None,
    *,
    replay: _Next = False,
    sample: Sample = None,
    untimed: Untimed = False,
    reading: Reading,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Score a saved model on the places that its users went on to visit."""
    from factorloom import evaluation
    from factorloom._metrics.ranking import MAIN
    from factorloom.evaluation._places.replay import LISTS
    from factorloom.evaluation._places.summaries import replay_measures

    recommender, named, options = (
        open_recommender(model, threads),
        named_columns(columns),
        asdict(reading.options),
    )
    options |= {"next": replay, "sample": sample, "untimed": untimed}
    result = evaluation.evaluate(
        recommender,
        test,
        columns=named,
        random_state=seed,
        threads=threads,
        verbose=not quiet,
        **options,
    )
    figures = result.to_dict()
    shown: dict[str, Any] = {
        name: value for name, value in figures.items() if isinstance(value, str | int)
    }
    if replay:
        parts = [
            (title, figures[name]) for name, title in LISTS.items() if figures[name]["queries"]
        ]
        shown["measures"] = [
            {"list": title, "queries": part["queries"]} | replay_measures(part)
            for title, part in parts
        ]
    else:
        shown[f"{MAIN} 95% interval"] = "{:.4f} to {:.4f}".format(*figures["intervals"][MAIN])
        shown["measures"] = result.table().to_dicts()
    print_result(figures if as_json else shown, as_json)
