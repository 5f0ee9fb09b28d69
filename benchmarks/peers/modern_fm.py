"""modern-fm's FM and FFM, stopped early on the validation rows."""

from typing import Any

import modern_fm

from benchmarks.peers import Predictions, Task
from benchmarks.peers.sparse_text import SparseRows, read_parts


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    parts = read_parts(task)
    return [_trial(parts, task["regression"], **settings) for settings in grid]


def _trial(
    parts: list[SparseRows], regression: bool, kind: str = "FM", **settings: Any
) -> Predictions:
    train, valid, test = parts
    estimator = getattr(modern_fm, kind + ("Regressor" if regression else "Classifier"))
    model = estimator(early_stopping=True, random_state=0, n_jobs=1, **settings)
    fields = {"field_ids": train.fields} if kind == "FFM" else {}
    model.fit(train.matrix, train.labels, eval_set=(valid.matrix, valid.labels), **fields)
    if regression:
        return [model.predict(part.matrix).tolist() for part in (valid, test)]
    return [model.predict_proba(part.matrix)[:, 1].tolist() for part in (valid, test)]
