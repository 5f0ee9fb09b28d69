"""The baselines: those of the TenMF paper, as we read them; two that are hard to beat; and those for a next visit."""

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
    **{f"{name}-per-slot": f"{home}:per_slot" for name, home in _TIME_UNAWARE.items()},
    **SEQUENTIAL,
}
