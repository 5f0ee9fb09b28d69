"""`factorloom poi forget`."""

from typing import Annotated

import typer

from factorloom._cli.options import Json, ModelFile, ModelOutput, Quiet, Threads
from factorloom._cli.poi.options import open_recommender
from factorloom._cli.poi.update import SIZES
from factorloom._cli.results import print_result
from factorloom._runtime.files import locked
from factorloom._runtime.messages import showing


def forget(
    model_file: ModelFile,
    users: Annotated[
        list[str], typer.Option("--user", metavar="ID", help="The user to remove. May be repeated.")
    ],
    output: ModelOutput,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Remove a user and their check-ins from a saved model. The output may be the model itself."""
    with showing(not quiet), locked(output):
        model = open_recommender(model_file, threads)
        before = model.describe()
        for user in dict.fromkeys(users):
            model.forget(user)
        model.save(output)
    after = model.describe()
    removed = {f"removed_{name}": before[name] - after[name] for name in SIZES}
    print_result(removed | {name: after[name] for name in SIZES} | {"saved": str(output)}, as_json)
