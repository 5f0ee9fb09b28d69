"""Reading check-ins, friends, places and queries."""

from factorloom._poi.reading.checkins import read_checkins
from factorloom._poi.reading.local_time import check_timezone, local_moment, minute_of, weekday_of, zones_at
from factorloom._poi.reading.rows import read_rows

__all__ = ["check_timezone", "local_moment", "minute_of", "read_checkins", "read_rows", "weekday_of", "zones_at"]
