"""Flags that only the item commands take."""

from dataclasses import dataclass
from typing import Annotated, Any

from factorloom._cli.options import rows_argument, rows_option
from factorloom._runtime.inputs import InputFile

EVENTS_HELP = "A user and an item in each row."

Items = Annotated[InputFile | None, rows_option("An item in each row: its id, features and name.")]
Users = Annotated[InputFile | None, rows_option("A user in each row: their id and features.")]


@dataclass(frozen=True)
class ItemUpdateFlags:
    """What `items update` brings: more events, and new or changed items and users."""

    events: Annotated[InputFile | None, rows_argument("[EVENTS]...", EVENTS_HELP)] = None
    items: Items = None
    users: Users = None

    def apply(self, model: Any, **reading: Any) -> None:
        model.update(self.events, self.items, self.users, **reading)
