"""How data will be read, without training on it."""

import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from factorloom._fm.params import COLUMN_LISTS, ClickColumns
from factorloom._items.params import ROLES as ITEM_ROLES
from factorloom._items.params import ItemRoles
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.parameters import COMMAND
from factorloom._runtime.pipes import InputFile
from factorloom._tables import ReadOptions, detect_format
from factorloom.errors import InputError

_OPTIONS = {
    "click": {entry.name for entry in ClickColumns.entries(COMMAND)},
    "poi": {"friends", "places", "columns", "timezone", "h3_resolution"},
    "items": {"items", "users", *(entry.name for entry in ItemRoles.entries())},
}


@fork_safe
def check(
    data: Any,
    *,
    job: str | None = None,
    threads: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """How a file or table will be read, and the memory that a model will need.

    Args:
        data: Click data, check-ins or events with items.
        job: `click`, `poi` or `items`. By default the options show which, or else the columns do.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **options: Those of `read_checkins`; or those of `open_data`, `task`, and an estimator's roles such as `label`.
            For items: `items`, `users`, and the roles of `ItemRecommender`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    reading = ReadOptions(
        **{
            each.name: options.pop(each.name)
            for each in fields(ReadOptions)
            if each.name in options
        }
    )
    if unknown := options.keys() - set().union(*_OPTIONS.values()):
        raise InputError(f"check has no option {min(unknown)}")
    jobs = [name for name, own in _OPTIONS.items() if own >= options.keys() and job in (None, name)]
    if not jobs:
        raise InputError(
            "check reads a file for one job: give `job` as click, poi or items, and only that job's options"
        )
    is_file = isinstance(data, str | os.PathLike)
    data = InputFile.of(data) if is_file else data
    with showing(verbose):
        form = detect_format(data, reading) if is_file else "table"
        job = _choose_job(jobs, data, form, reading, options.get("columns") or {})
        if job == "click":
            facts = _clicks(data, reading, options, threads)
        else:
            facts = (_checkins if job == "poi" else _item_events)(data, reading, options)
    return {"job": job, "format": form, **facts}


def _choose_job(
    jobs: list[str], data: Any, form: str, reading: ReadOptions, columns: Mapping[str, Any]
) -> str:
    """Of the jobs that take the given options, the one that the roles in `columns`, or else the data, point to."""
    if len(jobs) == 1:
        return jobs[0]
    if columns.keys() & {"item", "weight", "rating"}:
        likely = "items"
    elif columns.keys() - set(ITEM_ROLES):
        likely = "poi"
    else:
        likely = _job_of(data, form, reading, may_be_click="click" in jobs)
    return likely if likely in jobs else jobs[0]


def _job_of(data: Any, form: str, reading: ReadOptions, may_be_click: bool) -> str:
    """Click data has a column named like a label. Check-ins have a place or a position, and events have an item."""
    from factorloom._fm.data.target import is_label_name
    from factorloom._items.data.guesses import NAMES, role_key
    from factorloom._poi.data.reading.roles import open_events

    if form in ("libffm", "libsvm", "criteo"):
        return "click"
    if form == "movielens":
        return "items"
    table, roles = open_events(data, reading, {})
    keys = set(map(role_key, table.columns))
    has_user = "user" in roles or not keys.isdisjoint(NAMES["user"])
    if may_be_click and (not has_user or any(map(is_label_name, table.columns))):
        return "click"
    # Check-ins may call their places items, but then they need a position to show what they are.
    has_place = "lat" in roles or (
        "place" in roles and role_key(roles["place"]) not in NAMES["item"]
    )
    if not keys.isdisjoint(NAMES["item"]) and "lat" not in roles:
        return "items"
    return "poi" if has_place else "click" if may_be_click else "items"


def _item_events(data: Any, reading: ReadOptions, options: dict[str, Any]) -> dict[str, Any]:
    from factorloom._items.data.reading import read_data
    from factorloom._items.preview import preview

    return preview(
        read_data(data, options.get("items"), options.get("users"), ItemRoles.of(options), reading)
    )


def _checkins(data: Any, reading: ReadOptions, options: dict[str, Any]) -> dict[str, Any]:
    from factorloom._poi.data.checkins import read_checkins
    from factorloom._poi.preview import preview

    checkins = read_checkins(data, **asdict(reading), **options)
    return checkins.describe() | preview(checkins._visits)


def _clicks(
    data: Any, reading: ReadOptions, options: dict[str, Any], threads: int | None
) -> dict[str, Any]:
    from factorloom._click.preview import preview
    from factorloom._fm.data.sources import Source

    roles = ClickColumns.of(
        options
        | {name: [options[name]] for name in COLUMN_LISTS if isinstance(options.get(name), str)}
    )
    return preview(Source.open(data, reading, needs=roles.needs, threads=threads), roles, threads)
