"""LightGBM."""

import csv
import os
from collections import Counter
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from benchmarks.peers import Predictions, Task
from benchmarks.peers.sparse_text import read_parts
from benchmarks.stopwatch import seconds_for_each

Row = dict[str, str]

_COMMON_SETTINGS = {"verbose": -1, "num_threads": int(os.environ["OMP_NUM_THREADS"])}
_MIN_COUNT = 10


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    parts = read_parts(task)
    one_hot = [part.matrix for part in parts]
    dense = [np.load(f"{task['folder']}/{name}.npy") for name in ("train", "valid", "test")]
    objective = "l2" if task["regression"] else "binary"
    results = []
    for settings in grid:
        settings = {"objective": objective, "num_iterations": 100, **_COMMON_SETTINGS, **settings}
        is_one_hot = settings.pop("form", None) == "one-hot"
        train, valid, test = one_hot if is_one_hot else dense
        categorical = "auto" if is_one_hot else task["categorical"]
        data = lightgbm.Dataset(train, parts[0].labels, categorical_feature=categorical)
        model = lightgbm.train(
            settings,
            data,
            valid_sets=[data.create_valid(valid, parts[1].labels)],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )
        results.append([model.predict(valid).tolist(), model.predict(test).tolist()])
    return results


class _RawRowModel:
    """100 trees at the defaults, with the dictionaries that encode a raw row for them."""

    def __init__(self, train: str, label: str, count_prefix: str) -> None:
        rows = _read(train)
        self.count_columns = [name for name in rows[0] if name.startswith(count_prefix)]
        self.codes: dict[str, dict[str, float]] = {}
        for name in rows[0]:
            if name != label and name not in self.count_columns:
                counts = Counter(row[name] for row in rows).most_common()
                frequent = [value for value, count in counts if count >= _MIN_COUNT]
                self.codes[name] = {value: float(code) for code, value in enumerate(frequent)}
        labels = np.array([int(row[label]) for row in rows])
        categorical = list(range(len(self.codes)))
        data = lightgbm.Dataset(self.encode_rows(rows), labels, categorical_feature=categorical)
        self.booster = lightgbm.train({"objective": "binary", **_COMMON_SETTINGS}, data)

    def encode(self, row: Row) -> list[float]:
        categories = [codes.get(row[name], np.nan) for name, codes in self.codes.items()]
        return categories + [float(row[name] or "nan") for name in self.count_columns]

    def encode_rows(self, rows: list[Row]) -> np.ndarray:
        return np.array([self.encode(row) for row in rows])


def candidates(train: str, rows: str, label: str, count_prefix: str) -> list[float]:
    """Time one thread's prediction of rows that are already encoded."""
    model = _RawRowModel(train, label, count_prefix)
    encoded = model.encode_rows(_read(rows))
    return seconds_for_each(lambda _: model.booster.predict(encoded, num_threads=1), range(20))


def one_row(
    train: str, held_out: str, label: str, count_prefix: str, calls: int, frame_rows: int
) -> dict[str, Any]:
    """Time `Booster.predict` on raw rows by its quickest route: dictionaries and NumPy arrays."""
    model = _RawRowModel(train, label, count_prefix)
    queries = _read(held_out)
    # As in a data frame, the numbers are already parsed, and the texts are held by column.
    frames = []
    for start in range(0, calls, frame_rows):
        rows = queries[start : start + frame_rows]
        texts = {}
        for name in model.codes:
            texts[name] = [row[name] for row in rows]
        frames.append((texts, model.encode_rows(rows).T[len(model.codes) :]))

    def predict_row(row: Row) -> None:
        model.booster.predict(np.array([model.encode(row)]), num_threads=1)

    def predict_frame(frame: tuple[dict[str, list[str]], np.ndarray]) -> None:
        texts, numbers = frame
        defaults = [np.nan] * frame_rows
        categories = [
            np.fromiter(map(codes.get, texts[name], defaults), float)
            for name, codes in model.codes.items()
        ]
        model.booster.predict(np.vstack([*categories, numbers]).T)

    seconds = {
        "row": seconds_for_each(predict_row, queries[:calls]),
        "frame": seconds_for_each(predict_frame, frames),
    }
    predictions = model.booster.predict(model.encode_rows(queries)).tolist()
    return {"seconds": seconds, "predictions": predictions}


def _read(path: str) -> list[Row]:
    return list(csv.DictReader(Path(path).read_text().splitlines()))
