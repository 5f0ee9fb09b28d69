"""The recommender framework: all that items and places have in common.

A place is an item with a position, so "item" here means either. To follow a query, read
`recommender.py` (the public methods), `request.py` (from ids to codes and back) and `fitted.py`
(what each kind of model provides). `options.py` declares the arguments.
"""
