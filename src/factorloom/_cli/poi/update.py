"""`factorloom poi update`."""

from dataclasses import asdict
from typing import Annotated

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, ModelOutput, Quiet, input_argument
from factorloom._cli.poi.options import Columns, named_columns, open_recommender
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.files import check_output, locked
from factorloom._runtime.messages import showing
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

SIZES = ("checkins", "users", "places")

_NewCheckins = Annotated[
    InputFile | None, input_argument("[CHECKINS]", "A user, a place and a time in each row.")
]
_MinVisitors = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Change how many visitors a place needs to be shown to others.",
        show_default=False,
    ),
]


@with_flag_groups
def update(
    model_file: ModelFile,
    checkins: _NewCheckins = None,
    *,
    output: ModelOutput,
    min_visitors: _MinVisitors = None,
    columns: Columns = None,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Add check-ins to a saved model, or change its privacy threshold. The output may be the model itself."""
    if checkins is None and min_visitors is None:
        raise InputError("give a file of check-ins, or --min-visitors")
    check_output(output, checkins)
    with showing(not quiet), locked(output):
        model = open_recommender(model_file)
        before = model.describe()
        if min_visitors is not None:
            model.set_params(min_visitors=min_visitors)
        if checkins is not None:
            model.update(checkins, columns=named_columns(columns), **asdict(reading.options))
        after = model.describe()
        model.save(output)
    added = {f"new_{name}": after[name] - before[name] for name in SIZES}
    print_result(
        added | {name: after[name] for name in (*SIZES, "min_visitors")} | {"saved": str(output)},
        as_json,
    )
