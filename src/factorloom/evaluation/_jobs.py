"""Guessing which job a table is for, when the user has not said: clicks, places or items."""

from collections.abc import Mapping, Sequence
from typing import Any

from factorloom._fm.data.target import is_label_name
from factorloom._items.params import ROLES as ITEM_ROLES
from factorloom._poi.data.reading.roles import CHECKIN_TABLE
from factorloom._recommend.reading.names import NAMES
from factorloom._runtime.inputs import InputFile, names_files
from factorloom._tables import ReadOptions, detect_format
from factorloom._tables.roles import role_key

_JOB_OF_FORMAT = {"libffm": "click", "libsvm": "click", "criteo": "click", "movielens": "items"}
_ITEM_ONLY_ROLES = {"item", "weight", "rating", "order", "event"}


def rereadable(data: Any) -> Any:
    """Wrap a path so that it can be read more than once, even if it is a pipe."""
    return InputFile.of(data) if names_files(data) else data


def format_of(data: Any, reading: ReadOptions) -> str:
    return detect_format(data, reading) if names_files(data) else "table"


def guess_job(
    jobs: Sequence[str], data: Any, reading: ReadOptions, columns: Mapping[str, Any]
) -> str:
    """Choose among some jobs, by the roles that `columns` names or else by the data itself."""
    if len(jobs) == 1:
        return jobs[0]
    if columns.keys() & _ITEM_ONLY_ROLES:
        likeliest = "items"
    elif columns.keys() - set(ITEM_ROLES):
        likeliest = "poi"
    else:
        likeliest = _JOB_OF_FORMAT.get(format_of(data, reading)) or _job_of_columns(
            data, reading, may_be_click="click" in jobs
        )
    return likeliest if likeliest in jobs else jobs[0]


def _job_of_columns(data: Any, reading: ReadOptions, *, may_be_click: bool) -> str:
    """Click data has a label, check-ins have a place or a position, and events have an item."""
    table, roles = CHECKIN_TABLE.open_roles(data, reading, {})
    keys = {role_key(column) for column in table.columns}
    has_user = "user" in roles or not keys.isdisjoint(NAMES["user"])
    has_label = any(is_label_name(column) for column in table.columns)
    if may_be_click and (has_label or not has_user):
        return "click"
    # Check-ins may call their places items, but then only a position shows what they are.
    if "lat" in roles:
        return "poi"
    if not keys.isdisjoint(NAMES["item"]):
        return "items"
    if "place" in roles:
        return "poi"
    return "click" if may_be_click else "items"
