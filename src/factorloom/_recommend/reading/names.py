"""The usual names of the user, item, place and time columns, and the user's own choice of columns.

Names are listed with the likeliest first, in lower case and without separators. This module
imports nothing heavy, because the command needs it to show its help.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from factorloom._runtime.wording import Message
from factorloom.errors import InputError


def split_words(text: str) -> list[str]:
    """Return the words of a text, which lets a long list of names be written compactly."""
    return text.split()


def id_names(nouns: Sequence[str]) -> list[str]:
    """Return names such as `userid` and `user`. Those that end in `id` come first."""
    names = []
    for suffix in ("id", "idx", "index", ""):
        names += [noun + suffix for noun in nouns]
    return names


PEOPLE = split_words(
    "user customer member visitor reader buyer client account person reviewer shopper listener "
    "viewer"
)
PRODUCTS = split_words(
    "item product movie film article book track song video game recipe story news content listing "
    "sku"
)
PLACES = split_words("place venue poi location loc spot business store")
SESSION_NAMES = id_names(["session"])

# A session is the user, and an artist is the item, only if the table has nothing better.
NAMES = {
    "user": [
        *id_names(["user"]),
        *id_names(PEOPLE[1:]),
        *split_words("uid username userpseudoid fullvisitorid customeruniqueid"),
        *split_words("anonymousid distinctid"),
        *SESSION_NAMES,
    ],
    "item": [
        *id_names(["item"]),
        *id_names(PRODUCTS[1:]),
        *split_words("iid asin isbn stockcode"),
        *id_names(["artist"]),
    ],
    "time": split_words(
        "time timestamp utctime utctimestamp timeutc timestamputc datetime checkintime checkinat "
        "checkedinat eventtime eventtimestamp createdat visitedat visittime localtime unixtime "
        "unixtimestamp unixs unixms epoch epochs epochms timestampms ts when"
    ),
}

# Check-ins may call their places items. A place's name is its id only as a last resort.
PLACE_NAMES = [
    *itertools.chain.from_iterable(id_names([noun]) for noun in [*PLACES, "item"]),
    *split_words("vid pid lid placename venuename poiname"),
]


def all_names(names_of_roles: Mapping[str, Iterable[str]]) -> set[str]:
    return set().union(*names_of_roles.values())


def checked_columns(columns: Mapping[str, Any] | None, roles: Sequence[str]) -> dict[str, str]:
    """Return the user's `columns` option as text. A role that is turned off has the empty name."""
    if columns is None:
        return {}
    usage = Message("`columns` names a column for each role")
    choices = f"the roles are {', '.join(roles)}"
    if not isinstance(columns, Mapping):
        raise InputError(usage + f", and {choices}")
    given = {}
    for written_role, name in columns.items():
        role = str(written_role).strip().lower()
        if role not in roles:
            raise InputError(usage + f", and {role!r} is not a role; {choices}")
        given[role] = "" if name is None else str(name).strip()
    return given
