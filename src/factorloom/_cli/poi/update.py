"""`factorloom poi update`."""

from dataclasses import asdict

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelFile, ModelOutput, Quiet
from factorloom._cli.poi.options import CheckinsFile, Columns, named_columns, open_recommender
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._runtime.files import check_output, locked
from factorloom._runtime.messages import showing

SIZES = ("checkins", "users", "places")


@with_flag_groups
def update(
    model_file: ModelFile,
    checkins: CheckinsFile,
    output: ModelOutput,
    columns: Columns = None,
    *,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Add check-ins, with any new users and places, to a saved model. The output may be the model itself."""
    check_output(output, checkins)
    with showing(not quiet), locked(output):
        model = open_recommender(model_file)
        before = model.describe()
        after = model.update(checkins, columns=named_columns(columns), **asdict(reading.options)).describe()
        model.save(output)
    added = {f"new_{name}": after[name] - before[name] for name in SIZES}
    print_result(added | {name: after[name] for name in SIZES} | {"saved": str(output)}, as_json)
