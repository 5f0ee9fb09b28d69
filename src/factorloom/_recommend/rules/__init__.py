"""A shop's rules for a list: filters, boosts, limits for each value of a column, and paging.

`conditions` parses what the user wrote, `values` turns a condition into a mask over the items, and
`lists` ranks under the rules. `request_rules`, beside this package, joins them to a catalogue.
"""
