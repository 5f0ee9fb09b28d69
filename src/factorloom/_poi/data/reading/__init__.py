"""Read check-ins, friends, places and queries.

`checkins` reads the tables of a fit. `arrivals` and `query_tables` read those for a fitted model.
"""
