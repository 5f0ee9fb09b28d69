"""`factorloom poi evaluate`."""

from dataclasses import asdict
from typing import Annotated

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, Quiet, Seed, Threads, input_argument
from factorloom._cli.poi.options import Columns, named_columns, open_recommender
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.pipes import InputFile


@with_flag_groups
def evaluate(
    model: ModelFile,
    test: Annotated[InputFile, input_argument("TEST", "Held-out rows: user, place, and hour or time.")],
    columns: Columns = None,
    *,
    reading: Reading,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Score a saved model on the places that its users went on to visit."""
    from factorloom import evaluation
    from factorloom._metrics.ranking import MAIN

    recommender, named, options = open_recommender(model, threads), named_columns(columns), asdict(reading.options)
    result = evaluation.evaluate(
        recommender, test, columns=named, random_state=seed, threads=threads, verbose=not quiet, **options
    )
    figures = result.to_dict()
    if not as_json:
        interval = "{:.4f} to {:.4f}".format(*figures["intervals"][MAIN])
        figures = {name: value for name, value in figures.items() if isinstance(value, str | int)}
        figures |= {f"{MAIN} 95% interval": interval, "measures": result.table().to_dicts()}
    print_result(figures, as_json)
