"""Tests of item models.

`reading` turns tables into `Interactions`. `holdouts` splits those and makes the queries, and
`models` puts the queries to a recommender or to one of the `baselines`. `compare` and `evaluate`
are the two entry points.
"""
