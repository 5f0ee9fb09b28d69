"""The item job's data: events and features, read from tables and held as integer codes.

`reading` makes the `ItemData` of a fit, and `merging` adds later tables to it.
"""
