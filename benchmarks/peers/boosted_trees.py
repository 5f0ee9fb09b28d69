"""CatBoost and LightGBM on a table, at their defaults, with early stopping and then a refit."""

import os
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

_THREADS = int(os.environ["OMP_NUM_THREADS"])
_HOLDOUT_SHARE = 0.1
_PATIENCE = 50
_MAX_LIGHTGBM_TREES = 5000
_WORDS = {"min_df": 5, "max_features": 2000, "binary": True, "dtype": np.int8}


class _Rows(NamedTuple):
    features: pd.DataFrame
    labels: np.ndarray
    offsets: np.ndarray  # the logarithm of any exposure

    def take(self, rows: Any) -> "_Rows":
        return _Rows(self.features.iloc[rows], self.labels[rows], self.offsets[rows])


def predict(tool: str, train: str, test: str, task: dict[str, Any]) -> dict[str, Any]:
    """Return the test predictions, and the seconds from reading the rows to the fitted model.

    For classes, a prediction has a probability for each, in the sorted order of their names.
    """
    started = time.perf_counter()
    learned, tested = _read(train, test, task)
    n_rows = len(learned.labels)
    order = (
        np.arange(n_rows) if task.get("by_time") else np.random.default_rng(0).permutation(n_rows)
    )
    cut = n_rows - round(_HOLDOUT_SHARE * n_rows)
    fit = {"CatBoost": _catboost, "LightGBM": _lightgbm}[tool]
    predict_rows = fit(learned.take(order[:cut]), learned.take(order[cut:]), learned, task["task"])
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "predictions": predict_rows(tested).tolist()}


def _read(train: str, test: str, task: dict[str, Any]) -> tuple[_Rows, _Rows]:
    is_class = task["task"] == "classification"
    parts = [
        pd.read_csv(path, dtype={task["label"]: str if is_class else float})
        for path in (train, test)
    ]
    n_learned = len(parts[0])
    table = pd.concat(parts, ignore_index=True)
    labels = table.pop(task["label"]).to_numpy()
    if is_class:
        labels = np.unique(labels.astype(str), return_inverse=True)[1]
    offsets = np.log(table.pop(task["exposure"]).to_numpy()) if "exposure" in task else 0.0 * labels

    for column in task.get("dates", ()):
        times = pd.to_datetime(table.pop(column))
        table[f"{column} hour"] = times.dt.hour + times.dt.minute / 60
        table[f"{column} weekday"] = times.dt.weekday
        table[f"{column} day of year"] = times.dt.dayofyear
        table[f"{column} day"] = (times - times.min()).dt.days
    ids = task.get("ids", ())
    for column in [*task.get("text", ()), *([task["multi"]] if "multi" in task else ())]:
        texts = (table[column] if column in ids else table.pop(column)).fillna("")
        words = CountVectorizer(**_WORDS).fit(texts[:n_learned]).transform(texts).toarray()
        table = pd.concat([table, pd.DataFrame(words).add_prefix(f"{column} ")], axis=1)
    for column in table:
        if column in ids or not pd.api.types.is_numeric_dtype(table[column]):
            table[column] = table[column].fillna("").astype(str).astype("category")
    rows = _Rows(table.set_axis([f"x{n}" for n in range(table.shape[1])], axis=1), labels, offsets)
    return rows.take(slice(n_learned)), rows.take(slice(n_learned, None))


def _lightgbm(train: _Rows, valid: _Rows, learned: _Rows, task: str) -> Any:
    import lightgbm

    settings: dict[str, Any] = {"objective": task, "verbose": -1, "num_threads": _THREADS}
    n_classes = int(learned.labels.max()) + 1
    if task == "classification":
        settings["objective"] = "multiclass"
        settings |= {"num_class": n_classes} if n_classes > 2 else {"objective": "binary"}

    def dataset(rows: _Rows) -> Any:
        start = _start(rows, learned) if rows.offsets.any() else None
        return lightgbm.Dataset(rows.features, rows.labels, init_score=start)

    stopping = [lightgbm.early_stopping(_PATIENCE, verbose=False)]
    trial = lightgbm.train(
        settings, dataset(train), _MAX_LIGHTGBM_TREES, [dataset(valid)], callbacks=stopping
    )
    model = lightgbm.train(settings, dataset(learned), trial.best_iteration)

    def predict_rows(rows: _Rows) -> np.ndarray:
        predictions = model.predict(rows.features)
        if settings["objective"] == "binary":
            return np.column_stack([1 - predictions, predictions])
        return predictions * np.exp(_start(rows, learned)) if rows.offsets.any() else predictions

    return predict_rows


def _catboost(train: _Rows, valid: _Rows, learned: _Rows, task: str) -> Any:
    import catboost

    categories = list(learned.features.select_dtypes("category"))
    settings: dict[str, Any] = {
        "verbose": 0,
        "thread_count": _THREADS,
        "allow_writing_files": False,
    }
    losses = {"poisson": "Poisson", "tweedie": "Tweedie:variance_power=1.5"}
    if task in losses:
        settings["loss_function"] = losses[task]
    kind = catboost.CatBoostClassifier if task == "classification" else catboost.CatBoostRegressor

    def pool(rows: _Rows) -> Any:
        """With a log link CatBoost would start from a mean of 1, so it is given the mean label."""
        start = _start(rows, learned) if task in losses else None
        return catboost.Pool(rows.features, rows.labels, cat_features=categories, baseline=start)

    trial = kind(**settings).fit(pool(train), eval_set=pool(valid), early_stopping_rounds=_PATIENCE)
    model = kind(iterations=trial.tree_count_, learning_rate=trial.learning_rate_, **settings)
    model.fit(pool(learned))

    def predict_rows(rows: _Rows) -> np.ndarray:
        if task == "classification":
            return model.predict_proba(rows.features)
        scores = model.predict(rows.features, prediction_type="RawFormulaVal")
        return np.exp(scores + _start(rows, learned)) if task in losses else scores

    return predict_rows


def _start(rows: _Rows, learned: _Rows) -> np.ndarray:
    """Return the logarithm of each row's mean, by its exposure alone."""
    return rows.offsets + np.log(learned.labels.sum() / np.exp(learned.offsets).sum())
