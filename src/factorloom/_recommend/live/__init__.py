"""A recommender that runs live: a server stores what happens, and the model follows the store.

`store` is the SQLite file. `changes` is what is read back from it, by a server or by a fit.
`model` is what each kind of recommender provides so that it can take those changes.
"""
