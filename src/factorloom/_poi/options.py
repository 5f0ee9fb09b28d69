"""What places add to the arguments of a list. See `_recommend/options.py`."""

from dataclasses import dataclass

from factorloom._recommend.options import (
    FILTERS_PANEL,
    Id,
    ListFilters,
    ListOptions,
    Names,
    Position,
    RecommenderKind,
    Time,
    UserQuery,
)
from factorloom._runtime.parameters import parameter


@dataclass(frozen=True)
class PlaceQuery(UserQuery):
    hour: Time = parameter(
        None, "The local hour, or a time of day such as 19:30, in place of `at`.", "H"
    )
    weekday: Id = parameter(None, "The day that goes with `hour`.", "DAY")
    here: Position = parameter(
        None, "Where the user is now, if not at their last check-in.", "LAT,LON"
    )


@dataclass(frozen=True)
class PlaceFilters(ListFilters):
    near: Position = parameter(
        None, "List only places near this position.", "LAT,LON", panel=FILTERS_PANEL
    )
    within_km: float | None = parameter(None, "The radius around `near`.", "R", panel=FILTERS_PANEL)
    category: Names = parameter(
        None, "List only places of these categories.", "A,B", panel=FILTERS_PANEL
    )


@dataclass(frozen=True)
class PlaceOptions(ListOptions, PlaceFilters):
    include_visited: bool = parameter(
        False, "Another name for `include_seen`.", panel=FILTERS_PANEL
    )

    def __post_init__(self) -> None:
        if self.include_visited:
            object.__setattr__(self, "include_seen", True)


PLACES = RecommenderKind(
    name="poi",
    noun="place",
    events="checkins",
    query=PlaceQuery,
    filters=PlaceFilters,
    options=PlaceOptions,
)
