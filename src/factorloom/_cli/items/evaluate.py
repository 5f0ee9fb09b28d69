"""`factorloom items evaluate`."""

from dataclasses import asdict
from typing import Annotated, Any

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.items.options import Allow, Columns, named_columns, open_item_model
from factorloom._cli.lists import ids_or_file
from factorloom._cli.options import (
    Json,
    ModelFile,
    Quiet,
    Report,
    Seed,
    Threads,
    check_report,
    input_argument,
)
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.pipes import InputFile


@with_flag_groups
def evaluate(
    model: ModelFile,
    test: Annotated[
        InputFile, input_argument("TEST", "Held-out events: user, item, and any context columns.")
    ],
    allow: Allow = None,
    report: Report = None,
    columns: Columns = None,
    *,
    reading: Reading,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Score a saved model on the items that its users went on to like."""
    from factorloom import evaluation
    from factorloom._metrics.ranking import MAIN

    check_report(report, model, test)
    options: dict[str, Any] = asdict(reading.options) | {
        "columns": named_columns(columns),
        "random_state": seed,
        "threads": threads,
    }
    result = evaluation.evaluate(
        open_item_model(model), test, allow=ids_or_file(allow), verbose=not quiet, **options
    )
    figures = result.to_dict()
    if report:
        result.report(report, f"{model.name} on {test.name}")
    if not as_json:
        interval = "{:.4f} to {:.4f}".format(*figures["intervals"][MAIN])
        brief = {name: value for name, value in figures.items() if isinstance(value, str | int)}
        brief |= {
            f"{MAIN} 95% interval": interval,
            f"{MAIN} of popular items": figures["popular"][MAIN],
        }
        figures = brief | {"measures": result.table().to_dicts()}
    print_result(figures, as_json)
