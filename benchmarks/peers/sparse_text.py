"""libffm text as SciPy arrays, for peers that take a matrix."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.peers import Task


class SparseRows(NamedTuple):
    matrix: Any
    labels: Any
    fields: Any  # The field of each feature that occurs in these rows.


def read_libffm(path: str, features: int) -> SparseRows:
    lines = [line.split(" ", 1) for line in Path(path).read_text().splitlines()]
    labels, rows = zip(*lines, strict=True)
    numbers = np.fromstring(" ".join(rows).replace(":", " "), sep=" ")
    field, feature, value = numbers.reshape(-1, 3).T
    lengths = [row.count(":") // 2 for row in rows]
    starts = np.cumsum([0, *lengths], dtype=np.int32)
    columns = feature.astype(np.int32)
    fields = np.zeros(features, np.int32)
    fields[columns] = field
    matrix = sparse.csr_matrix((value, columns, starts), shape=(len(labels), features))
    # Features are numbered field by field, so one that does not occur can take the field before it.
    return SparseRows(matrix, np.array(labels, dtype=float), np.maximum.accumulate(fields))


def read_parts(task: Task) -> list[SparseRows]:
    return [
        read_libffm(f"{task['folder']}/{part}.ffm", task["features"])
        for part in ("train", "valid", "test")
    ]
