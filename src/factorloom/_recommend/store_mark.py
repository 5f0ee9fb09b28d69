"""How far into a store a model's fit has read."""

from typing import NamedTuple


class StoreMark(NamedTuple):
    store: str  # The store's random id.
    model: str  # The name under which the model's changes are stored.
    position: int  # That of the last change taken.
