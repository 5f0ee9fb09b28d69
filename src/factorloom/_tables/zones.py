"""Time zones.

All rules come from the `tzdata` package. Those of Polars, Java and the system may be years older.
An "offset" is how many seconds a zone's clocks are ahead of UTC, and an "instant" is a number of
seconds since 1970 in UTC.
"""

import bisect
import datetime
import functools
import math
import re
import zoneinfo
from importlib import resources

import numpy as np

from factorloom.errors import InputError

# About three days. No zone has changed its clocks twice in so short a time.
_SPAN_SECONDS = 2**18
# The years 5 and 9987. Python's dates end just beyond them.
_MIN_INSTANT = -62e9
_MAX_INSTANT = 253e9
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
_FIXED_OFFSET = re.compile(r"(?i)(?:UTC|GMT)?(?P<sign>[+-]?)(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?")


def zone_seconds(zone: str) -> float:
    """Return the offset of a zone such as `Z`, `+0530` or `UTC-5`, or NaN for any other text."""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return 0.0
    parts = _FIXED_OFFSET.fullmatch(zone)
    if not parts:
        return math.nan
    seconds = 3600.0 * int(parts["hours"]) + 60.0 * int(parts["minutes"] or 0)
    return -seconds if parts["sign"] == "-" else seconds


def zone_named(name: str) -> str | None:
    """Return the proper spelling of a zone's name, or None if there is no such zone."""
    return _zone_names().get(name.lower().replace(" ", "_"))


def offset_at(instant: float, zone: str) -> float:
    """Return the offset of a named or fixed zone at an instant."""
    clipped = min(max(instant, _MIN_INSTANT), _MAX_INSTANT)
    utc_time = _EPOCH + datetime.timedelta(seconds=clipped)
    offset = utc_time.astimezone(_zone_rules(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0


def offsets_at(instants: np.ndarray, zone: str) -> np.ndarray:
    """Return `offset_at` each instant, and NaN for NaN."""
    offsets = np.full(len(instants), np.nan)
    is_known = ~np.isnan(instants)
    fixed_offset = zone_seconds(zone)
    if not math.isnan(fixed_offset):
        offsets[is_known] = fixed_offset
    elif is_known.any():
        offsets[is_known] = _look_up_offsets(instants[is_known], zone)
    return offsets


def _look_up_offsets(instants: np.ndarray, zone: str) -> np.ndarray:
    """Consult a zone's rules once for each span of time that holds some of the instants."""
    seconds = np.clip(instants, _MIN_INSTANT, _MAX_INSTANT).astype(np.int64)
    spans = seconds // _SPAN_SECONDS
    first_span = int(spans.min())
    slots = spans - first_span
    used_slots = np.flatnonzero(np.bincount(slots))
    transitions = [_transition(zone, first_span + slot) for slot in used_slots.tolist()]
    table = np.empty((3, used_slots[-1] + 1))
    table[:, used_slots] = np.transpose(transitions)
    offset_before, change_instant, offset_after = table[:, slots]
    return np.where(seconds < change_instant, offset_before, offset_after)


@functools.lru_cache(2**16)
def _transition(zone: str, span: int) -> tuple[float, int, float]:
    """Return the offset at a span's start, the instant at which it changes, and the new offset."""
    instants = range(span * _SPAN_SECONDS, (span + 1) * _SPAN_SECONDS)
    before = offset_at(instants[0], zone)
    after = offset_at(instants[-1], zone)
    if before == after:
        return before, instants[0], after
    index = bisect.bisect_left(instants, True, key=lambda time: offset_at(time, zone) == after)
    return before, instants[index], after


@functools.lru_cache(1024)
def _zone_rules(zone: str) -> datetime.tzinfo:
    fixed_offset = zone_seconds(zone)
    if not math.isnan(fixed_offset) and abs(fixed_offset) < 86_400:
        return datetime.timezone(datetime.timedelta(seconds=fixed_offset))
    name = zone_named(zone)
    if name is None:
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
