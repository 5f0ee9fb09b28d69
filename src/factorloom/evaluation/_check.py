"""`check`: how data will be read, without training on it.

Each job's code is imported only when the data turns out to be for that job.
"""

from dataclasses import asdict
from typing import Any

from factorloom._fm.params import COLUMN_LISTS, ClickColumns
from factorloom._items.params import ItemRoles
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.parameters import COMMAND
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._jobs import format_of, guess_job, rereadable
from factorloom.evaluation._options import split_off_reading

_OPTIONS_OF_JOB = {
    "click": {entry.name for entry in ClickColumns.entries(COMMAND)},
    "poi": {"friends", "places", "columns", "timezone", "h3_resolution", "until"},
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
    """Show how a file or table will be read, and the memory that a model will need.

    Args:
        data: Click data, check-ins or events with items.
        job: `click`, `poi` or `items`. By default the options show which, or else the columns do.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **options: For places, those of `read_checkins`, and `until`. For clicks, those of
            `open_data`, `task`, and an estimator's roles such as `label`. For items, `items`,
            `users`, and the roles of `ItemRecommender`.
    """
    reading, options = split_off_reading(options)
    jobs = _jobs_that_take(options, job)
    data = rereadable(data)
    with showing(verbose):
        file_format = format_of(data, reading)
        job = guess_job(jobs, data, reading, options.get("columns") or {})
        if job == "click":
            facts = _check_clicks(data, reading, options, threads)
        elif job == "poi":
            facts = _check_checkins(data, reading, options)
        else:
            facts = _check_item_events(data, reading, options)
    return {"job": job, "format": file_format, **facts}


def _jobs_that_take(options: dict[str, Any], asked_job: str | None) -> list[str]:
    unknown = set(options).difference(*_OPTIONS_OF_JOB.values())
    if unknown:
        raise InputError(f"check has no option {min(unknown)}")
    jobs = [
        job
        for job, job_options in _OPTIONS_OF_JOB.items()
        if job_options.issuperset(options) and asked_job in (None, job)
    ]
    if not jobs:
        raise InputError(
            Message(
                "check reads a file for one job: give `job` as click, poi or items, "
                "and only that job's options"
            )
        )
    return jobs


def _check_item_events(data: Any, reading: ReadOptions, options: dict[str, Any]) -> dict[str, Any]:
    from factorloom._items.data.reading import read_data
    from factorloom._items.preview import preview

    roles = ItemRoles.of(options)
    return preview(read_data(data, options.get("items"), options.get("users"), roles, reading))


def _check_checkins(data: Any, reading: ReadOptions, options: dict[str, Any]) -> dict[str, Any]:
    from factorloom._poi.data.checkins import read_checkins
    from factorloom._poi.preview import preview

    until = options.pop("until", None)
    checkins = read_checkins(data, **asdict(reading), **options)
    if until is not None:
        checkins = checkins.filter(until=until)
    return checkins.describe() | preview(checkins._visits)


def _check_clicks(
    data: Any, reading: ReadOptions, options: dict[str, Any], threads: int | None
) -> dict[str, Any]:
    from factorloom._click.preview import preview
    from factorloom._fm.data.sources import Source

    # One column's name may stand for a list of that one.
    lists = {name: [options[name]] for name in COLUMN_LISTS if isinstance(options.get(name), str)}
    columns = ClickColumns.of(options | lists)
    source = Source.open(data, reading, needs=columns.needs, threads=threads)
    return preview(source, columns, threads)
