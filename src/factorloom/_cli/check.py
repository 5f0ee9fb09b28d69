"""`factorloom check`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, Quiet, Threads, input_argument
from factorloom._cli.poi import options as poi
from factorloom._cli.reading import Reading
from factorloom._cli.results import print_result
from factorloom._click.params import Roles
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._poi.data.checkins import Checkins
    from factorloom._tables import ReadOptions

_JOBS = ("click", "poi")


@with_flag_groups
def check(
    file: Annotated[InputFile, input_argument("FILE", "Click data or check-ins.")],
    roles: Roles,
    job: Annotated[
        str | None, typer.Option(metavar="click|poi", help="Which fit to read it for.", show_default="from the file")
    ] = None,
    friends: poi.Friends = None,
    places: poi.Places = None,
    columns: poi.Columns = None,
    timezone: poi.Timezone = "auto",
    h3_resolution: poi.H3Resolution = None,
    *,
    reading: Reading,
    threads: Threads = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Show how a file will be read, and the memory that a model will need, without training."""
    from factorloom._runtime.messages import showing
    from factorloom._tables import detect_format

    options = reading.options
    flagged = (
        bool(roles.changed()),
        bool(friends or places or columns or h3_resolution is not None or timezone != "auto"),
    )
    asked = {name for name, has_flags in zip(_JOBS, flagged, strict=True) if has_flags} | ({job} if job else set())
    if len(asked) > 1 or not asked <= set(_JOBS):
        raise InputError("check reads a file for one job: give --job click or --job poi, and only that job's flags")
    with showing(not quiet):
        job = asked.pop() if asked else "poi" if _holds_checkins(file, options) else "click"
        if job == "poi":
            given = {"friends": friends, "places": places, "timezone": timezone, "h3_resolution": h3_resolution}
            facts = _checkin_facts(poi.open_checkins(file, columns, options, **given))
        else:
            from factorloom._click.data.sources import Source
            from factorloom._click.preview import preview

            source = Source.open(file, options, needs=roles.needs, threads=threads)
            facts = preview(source, roles, threads)
    print_result({"job": job, "format": detect_format(file, options), **facts}, as_json)


def _holds_checkins(file: InputFile, options: "ReadOptions") -> bool:
    """Check-ins have a user and a place or a position, and no column named like a label."""
    from factorloom._click.data.target import is_label_name
    from factorloom._poi.data.reading.roles import open_events
    from factorloom._tables import detect_format

    if detect_format(file, options) in ("libffm", "libsvm", "criteo"):
        return False
    table, roles = open_events(file, options, {})
    return "user" in roles and ("place" in roles or "lat" in roles) and not any(map(is_label_name, table.columns))


def _checkin_facts(checkins: "Checkins") -> dict[str, Any]:
    from factorloom._poi.preview import preview

    return checkins.describe() | preview(checkins._visits)
