"""Continued training: teaching new rows to a fitted model, whose vocabulary keeps growing.

`start` makes a `Learner` from the model. Up to 100,000 rows are then learned in place (`batches`).
More rows, or a given number of epochs, go to the solver (`epochs`). `stream` joins the small
batches of repeated `partial_fit` calls.
"""
