"""The baselines, by name. Each path is "module:class", within this package.

They are those of the TenMF paper as we read them, two that are hard to beat (`ease` and `popular`),
and those for a user's next visit.
"""

# A model that ignores time is also offered with this suffix, fitted to each time slot separately.
PER_SLOT_SUFFIX = "-per-slot"

_TIME_UNAWARE = {
    "nmf": "nmf:Nmf",
    "user-cf": "neighbourhood:UserCf",
    "item-cf": "neighbourhood:ItemCf",
    "friends": "neighbourhood:Friends",
    "geo": "geo:Geo",
    "linear": "linear:LinearFusion",
    "geo-pfm": "geo_pfm:GeoPfm",
}

SEQUENTIAL = {
    "frequent": "sequential:Frequent",
    "markov": "sequential:Markov",
    "nearest": "sequential:Nearest",
    "fpmc": "fpmc:Fpmc",
}

MODELS = {
    "ease": "ease:Ease",
    "popular": "popular:Popular",
    "user-time": "time_aware:UserTime",
    "item-time": "time_aware:ItemTime",
    "time-aware": "time_aware:TimeAware",
    **_TIME_UNAWARE,
    **{name + PER_SLOT_SUFFIX: path for name, path in _TIME_UNAWARE.items()},
    **SEQUENTIAL,
}
