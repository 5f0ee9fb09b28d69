"""scikit-learn's logistic and ridge regression."""

from typing import Any

from sklearn.linear_model import LogisticRegression, Ridge

from benchmarks.peers import Predictions, Task
from benchmarks.peers.sparse_text import read_parts


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    train, *held_out = read_parts(task)
    results = []
    for settings in grid:
        l2 = settings.get("l2", 1)
        if task["regression"]:
            ridge = Ridge(l2).fit(train.matrix, train.labels)
            results.append([ridge.predict(part.matrix).tolist() for part in held_out])
        else:
            logistic = LogisticRegression(C=1 / l2, max_iter=500).fit(train.matrix, train.labels)
            results.append(
                [logistic.predict_proba(part.matrix)[:, 1].tolist() for part in held_out]
            )
    return results
