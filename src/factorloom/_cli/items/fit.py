"""`factorloom items fit`."""

from dataclasses import asdict
from typing import Annotated

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.items.options import EVENTS_HELP, Items, Users
from factorloom._cli.options import (
    Json,
    ModelOutput,
    Quiet,
    rows_argument,
)
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import StoreFlags, check_any_output
from factorloom._cli.results import print_result
from factorloom._items.options import ITEMS
from factorloom._items.params import ItemRoles, ItemSettings
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.run import Run


@with_flag_groups
def fit(
    events: Annotated[InputFile, rows_argument("EVENTS...", EVENTS_HELP)],
    output: ModelOutput,
    items: Items = None,
    users: Users = None,
    *,
    stored: StoreFlags,
    roles: ItemRoles,
    settings: ItemSettings,
    reading: Reading,
    run: Run,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Fit an item recommender to events, and save it."""
    from factorloom._items.recommender import ItemRecommender

    check_any_output(output, events, items, users)
    params = settings.changed() | roles.changed() | run.changed()
    model = ItemRecommender(**params, verbose=not quiet)
    name = stored.model_name(ITEMS, output)
    model.fit(events, items, users, store=stored.store, store_model=name, **asdict(reading.options))
    model.save(output)
    print_result(model.describe() | model.fit_info_ | {"saved": str(output)}, as_json)
