"""Drivers for other tools. Each runs in its tool's own environment, which lacks Factorloom."""

from typing import TypedDict


class Task(TypedDict):
    """An accuracy task. A driver's `trials(task, grid)` fits it once for each of the settings."""

    # The folder has train, valid and test, each as libffm text (.ffm), libsvm text (.svm) and a
    # dense array (.npy).
    folder: str
    features: int
    regression: bool
    categorical: list[int]  # The dense array's columns that hold category codes.


Predictions = list[list[float]]  # For valid, and then for test.
