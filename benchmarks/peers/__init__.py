"""Drivers for other tools. Each module here runs in its tool's own environment, where Factorloom is not installed."""

from typing import TypedDict


class Task(TypedDict):
    """An accuracy task. A driver's `trials(task, grid)` fits it once for each of the grid's settings."""

    folder: str  # It has train, valid and test, each as libffm text (.ffm), libsvm text (.svm) and a dense .npy.
    features: int
    regression: bool
    categorical: list[int]  # The dense form's columns that hold category codes.


Predictions = list[list[float]]  # For valid, then for test.
