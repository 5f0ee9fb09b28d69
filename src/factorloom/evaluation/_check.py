"""How data will be read, without training on it."""

import os
from dataclasses import asdict, fields
from typing import Any

from factorloom._click.params import COLUMN_LISTS, Roles
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.parameters import COMMAND
from factorloom._runtime.pipes import InputFile
from factorloom._tables import ReadOptions, detect_format
from factorloom.errors import InputError

_OPTIONS = {
    "click": {entry.name for entry in Roles.entries(COMMAND)},
    "poi": {"friends", "places", "columns", "timezone", "h3_resolution"},
}


@fork_safe
def check(
    data: Any, *, job: str | None = None, threads: int | None = None, verbose: bool = False, **options: Any
) -> dict[str, Any]:
    """How a file or table will be read, and the memory that a model will need.

    Args:
        data: Click data or check-ins.
        job: `click` or `poi`. By default the options show which, or else the columns do.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **options: Those of `read_checkins`; or those of `open_data`, `task`, and an estimator's roles such as `label`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    reading = ReadOptions(**{each.name: options.pop(each.name) for each in fields(ReadOptions) if each.name in options})
    if unknown := options.keys() - set().union(*_OPTIONS.values()):
        raise InputError(f"check has no option {min(unknown)}")
    jobs = {name for name, own in _OPTIONS.items() if own & options.keys()} | ({job} if job else set())
    if len(jobs) > 1 or not jobs <= _OPTIONS.keys():
        raise InputError(
            "check reads a file for one job: give `job='click'` or `job='poi'`, and only that job's options"
        )
    is_file = isinstance(data, str | os.PathLike)
    data = InputFile.of(data) if is_file else data
    with showing(verbose):
        form = detect_format(data, reading) if is_file else "table"
        job = jobs.pop() if jobs else "poi" if _holds_checkins(data, form, reading) else "click"
        facts = _checkins(data, reading, options) if job == "poi" else _clicks(data, reading, options, threads)
    return {"job": job, "format": form, **facts}


def _holds_checkins(data: Any, form: str, reading: ReadOptions) -> bool:
    """Check-ins have a user and a place or a position, and no column named like a label."""
    from factorloom._click.data.target import is_label_name
    from factorloom._poi.data.reading.roles import open_events

    if form in ("libffm", "libsvm", "criteo"):
        return False
    table, roles = open_events(data, reading, {})
    return "user" in roles and ("place" in roles or "lat" in roles) and not any(map(is_label_name, table.columns))


def _checkins(data: Any, reading: ReadOptions, options: dict[str, Any]) -> dict[str, Any]:
    from factorloom._poi.data.checkins import read_checkins
    from factorloom._poi.preview import preview

    checkins = read_checkins(data, **asdict(reading), **options)
    return checkins.describe() | preview(checkins._visits)


def _clicks(data: Any, reading: ReadOptions, options: dict[str, Any], threads: int | None) -> dict[str, Any]:
    from factorloom._click.data.sources import Source
    from factorloom._click.preview import preview

    roles = Roles.of(options | {name: [options[name]] for name in COLUMN_LISTS if isinstance(options.get(name), str)})
    return preview(Source.open(data, reading, needs=roles.needs, threads=threads), roles, threads)
