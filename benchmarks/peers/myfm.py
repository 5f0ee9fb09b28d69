"""myFM's Gibbs sampler."""

from typing import Any

import myfm

from benchmarks.peers import Predictions, Task
from benchmarks.peers.sparse_text import read_parts


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    train, *held_out = read_parts(task)
    results = []
    for settings in grid:
        estimator = myfm.MyFMRegressor if task["regression"] else myfm.MyFMClassifier
        model = estimator(settings["rank"])
        grouping = train.fields.tolist() if settings.get("by_field") else None
        model.fit(train.matrix, train.labels, n_iter=settings.get("n_iter", 100), grouping=grouping)
        predict = model.predict if task["regression"] else model.predict_proba
        results.append([predict(part.matrix).tolist() for part in held_out])
    return results
