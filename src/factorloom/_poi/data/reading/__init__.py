"""Reading check-ins, friends, places and queries."""

from factorloom._poi.data.reading.checkins import read_checkins
from factorloom._poi.data.reading.local_time import check_timezone, local_time_of, minute_of, weekday_of, zones_at
from factorloom._poi.data.reading.query_tables import read_rows

__all__ = ["check_timezone", "local_time_of", "minute_of", "read_checkins", "read_rows", "weekday_of", "zones_at"]
