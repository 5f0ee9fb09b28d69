"""The one source of time-zone rules: the `tzdata` package. Those of Polars, Java and the system may be years older."""

import bisect
import datetime
import functools
import math
import re
import zoneinfo
from importlib import resources

import numpy as np

from factorloom.errors import InputError

_SPAN = 2**18  # Seconds, or three days: no zone has changed its clocks twice in so short a time.
_FIRST, _LAST = -62e9, 253e9  # The years 5 and 9987; Python's dates end just beyond them.
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def zone_seconds(zone: str) -> float:
    """The lead over UTC of `Z`, `+0530` or `UTC-5`; NaN for anything else."""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return 0.0
    parts = re.fullmatch(r"(?i)(?:UTC|GMT)?([+-]?)(\d{1,2}):?(\d\d)?", zone)
    return (
        (-60.0 if parts[1] == "-" else 60.0) * (60 * int(parts[2]) + int(parts[3] or 0))
        if parts
        else math.nan
    )


def zone_named(name: str) -> str | None:
    """The proper spelling of a zone's name, or None if there is no such zone."""
    return _zone_names().get(name.lower().replace(" ", "_"))


def offset_at(instant: float, zone: str) -> float:
    """The lead over UTC, in seconds, of a named or fixed zone at this many seconds since 1970."""
    moment = _EPOCH + datetime.timedelta(seconds=min(max(instant, _FIRST), _LAST))
    return (moment.astimezone(_rules(zone)).utcoffset() or datetime.timedelta()).total_seconds()


def offsets_at(instants: np.ndarray, zone: str) -> np.ndarray:
    """`offset_at` for each instant, and NaN for NaN. The rules are asked once for each span of days in use."""
    offsets, known = np.full(len(instants), np.nan), ~np.isnan(instants)
    if not math.isnan(fixed := zone_seconds(zone)):
        offsets[known] = fixed
    elif known.any():
        seconds = np.clip(instants[known], _FIRST, _LAST).astype(np.int64)
        spans = seconds // _SPAN
        used = np.flatnonzero(np.bincount(spans - (first := spans.min())))
        table = np.empty((3, used[-1] + 1))
        table[:, used] = np.transpose([_span(zone, span) for span in (used + first).tolist()])
        before, change, after = table[:, spans - first]
        offsets[known] = np.where(seconds < change, before, after)
    return offsets


@functools.lru_cache(2**16)
def _span(zone: str, span: int) -> tuple[float, int, float]:
    """The offset at the start of a span, the second at which any other takes over, and the offset at its end."""
    seconds = range(span * _SPAN, (span + 1) * _SPAN)
    before, after = offset_at(seconds[0], zone), offset_at(seconds[-1], zone)
    wait = (
        0
        if before == after
        else bisect.bisect_left(seconds, True, key=lambda at: offset_at(at, zone) == after)
    )
    return before, seconds[wait], after


@functools.lru_cache(1024)
def _rules(zone: str) -> datetime.tzinfo:
    if not math.isnan(fixed := zone_seconds(zone)) and abs(fixed) < 86_400:
        return datetime.timezone(datetime.timedelta(seconds=fixed))
    if (name := zone_named(zone)) is None:
        raise InputError(
            f"the time zone {zone[:60]!r} is not known; if it is new, upgrade the tzdata package"
        )
    # `ZoneInfo(name)` would look in the system's folders first.
    with resources.files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return zoneinfo.ZoneInfo.from_file(file, name)


@functools.cache
def _zone_names() -> dict[str, str]:
    names = resources.files("tzdata").joinpath("zones").read_text("utf-8").split()
    return {name.lower(): name for name in names if name != "Factory"}
