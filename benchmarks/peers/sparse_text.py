"""libffm text as SciPy arrays, for peers that take a matrix."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.peers import Task


class Rows(NamedTuple):
    matrix: Any
    labels: Any
    fields: Any  # The field of each feature that occurs in these rows.


def read_libffm(path: str, features: int) -> Rows:
    labels, tokens = zip(
        *(line.split(" ", 1) for line in Path(path).read_text().splitlines()), strict=True
    )
    field, feature, value = (
        np.fromstring(" ".join(tokens).replace(":", " "), sep=" ").reshape(-1, 3).T
    )
    starts = np.cumsum([0, *(row.count(":") // 2 for row in tokens)], dtype=np.int32)
    columns = feature.astype(np.int32)
    fields = np.zeros(features, np.int32)
    fields[columns] = field
    matrix = sparse.csr_matrix((value, columns, starts), shape=(len(labels), features))
    # Features are numbered field by field, so those that do not occur can take the field before them.
    return Rows(matrix, np.array(labels, dtype=float), np.maximum.accumulate(fields))


def read_parts(task: Task) -> list[Rows]:
    return [
        read_libffm(f"{task['folder']}/{part}.ffm", task["features"])
        for part in ("train", "valid", "test")
    ]
