"""LightGBM."""

import csv
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from benchmarks.peers import Predictions, Task
from benchmarks.peers.sparse_text import read_parts
from benchmarks.stopwatch import seconds_for_each

_QUIET = {"verbose": -1, "num_threads": int(os.environ["OMP_NUM_THREADS"])}


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    parts = read_parts(task)
    forms = {
        "one-hot": ([part.matrix for part in parts], "auto"),
        "native": (
            [np.load(f"{task['folder']}/{name}.npy") for name in ("train", "valid", "test")],
            task["categorical"],
        ),
    }
    results = []
    for settings in map(dict, grid):
        matrices, categorical = forms[settings.pop("form", "native")]
        train = lightgbm.Dataset(matrices[0], parts[0].labels, categorical_feature=categorical)
        model = lightgbm.train(
            {
                "objective": "l2" if task["regression"] else "binary",
                "num_iterations": 100,
                **_QUIET,
                **settings,
            },
            train,
            valid_sets=[train.create_valid(matrices[1], parts[1].labels)],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )
        results.append([model.predict(matrix).tolist() for matrix in matrices[1:]])
    return results


def _encoded_model(
    train: str, label: str, count_prefix: str
) -> tuple[Any, Callable[[dict[str, str]], list[float]], dict[str, dict[str, float]]]:
    """100 trees at the defaults, the function that encodes a raw row for them, and each category column's codes."""
    rows = _read(train)
    counts, codes = [name for name in rows[0] if name.startswith(count_prefix)], {}
    for name in rows[0]:
        if name != label and name not in counts:
            frequent = [
                value
                for value, count in Counter(row[name] for row in rows).most_common()
                if count >= 10
            ]
            codes[name] = {value: float(code) for code, value in enumerate(frequent)}

    def encode(row: dict[str, str]) -> list[float]:
        return [known.get(row[name], np.nan) for name, known in codes.items()] + [
            float(row[name] or "nan") for name in counts
        ]

    labels = np.array([int(row[label]) for row in rows])
    data = lightgbm.Dataset(
        np.array(list(map(encode, rows))), labels, categorical_feature=list(range(len(codes)))
    )
    return lightgbm.train({"objective": "binary", **_QUIET}, data), encode, codes


def candidates(train: str, rows: str, label: str, count_prefix: str) -> list[float]:
    """Time one thread's prediction of rows that are encoded already."""
    model, encode, _ = _encoded_model(train, label, count_prefix)
    encoded = np.array(list(map(encode, _read(rows))))
    return seconds_for_each(lambda _: model.predict(encoded, num_threads=1), range(20))


def _read(path: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def one_row(
    train: str, held_out: str, label: str, count_prefix: str, calls: int, frame_rows: int
) -> dict[str, Any]:
    """Time `Booster.predict` on raw rows, by its quickest route: dictionary look-ups, a NumPy row and one thread."""
    (model, encode, codes), queries = _encoded_model(train, label, count_prefix), _read(held_out)
    parts = [queries[start : start + frame_rows] for start in range(0, calls, frame_rows)]
    # A frame's numbers are parsed already, and its texts are in a list for each column.
    frames = [
        (
            {name: [row[name] for row in part] for name in codes},
            np.array(list(map(encode, part))).T[len(codes) :],
        )
        for part in parts
    ]

    def predict_frame(frame: tuple[dict[str, list[str]], np.ndarray]) -> None:
        texts, gaps = frame[0], [np.nan] * frame_rows
        coded = [
            np.fromiter(map(known.get, texts[name], gaps), float) for name, known in codes.items()
        ]
        model.predict(np.vstack([*coded, frame[1]]).T)

    row_seconds = seconds_for_each(
        lambda row: model.predict(np.array([encode(row)]), num_threads=1), queries[:calls]
    )
    return {
        "seconds": {"row": row_seconds, "frame": seconds_for_each(predict_frame, frames)},
        "predictions": model.predict(np.array(list(map(encode, queries)))).tolist(),
    }
