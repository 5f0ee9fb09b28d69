"""`factorloom items together`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.lists import ids_or_file, show_lists
from factorloom._cli.options import CsvOutput, Exact, Json, ModelFile, Quiet
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import ListLength, check_any_output, open_recommender
from factorloom._cli.recommenders.option_flags import with_option_flags
from factorloom._items.options import ITEMS
from factorloom._recommend.options import IDS_METAVAR
from factorloom._runtime.messages import showing

_Items = Annotated[str, typer.Option(metavar=IDS_METAVAR, help="An item, or the items of a cart.")]


@with_flag_groups
@with_option_flags(ITEMS, filters=ITEMS.filters)
def together(
    model_file: ModelFile,
    *,
    item: _Items,
    k: ListLength = 10,
    filters: dict[str, Any],
    output: CsvOutput = None,
    exact: Exact = False,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """List the items that go into the same order as the given ones."""
    items = ids_or_file(item)
    check_any_output(output, model_file, items, *filters.values())
    with showing(not quiet):
        model = open_recommender(model_file, ITEMS.name)
        table = model.together(items, k, **filters, **asdict(reading.options))
        show_lists(table, ITEMS.noun, output, exact, as_json)
