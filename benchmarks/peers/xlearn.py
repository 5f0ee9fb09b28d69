"""xLearn, compiled on this machine with its own flags."""

import os
from pathlib import Path
from typing import Any

import xlearn

from benchmarks.peers import Predictions, Task


def _linked(data: str, model: str) -> str:
    """xLearn keeps a binary cache beside its input. A link puts that in the model's folder."""
    link = Path(model).with_name(Path(data).name)
    if not link.exists():
        link.symlink_to(data)
    return str(link)


def train(
    data: str,
    model: str,
    valid: str = "",
    kind: str = "ffm",
    regression: bool = False,
    normalise: bool = True,
    factors: int = 4,
    epochs: int = 10,
    rate: float = 0.2,
    l2: float = 2e-5,
    init: float = 0.66,
    text_model: str = "none",
) -> None:
    """Train on text, and save the model. With `valid`, stop early. The defaults are xLearn's."""
    learner = _learner(kind, normalise)
    learner.setTrain(_linked(data, model))
    learner.setTXTModel(text_model)
    if valid:
        learner.setValidate(_linked(valid, model))
    else:
        learner.disableEarlyStop()
    settings = {
        "task": "reg" if regression else "binary",
        "k": factors,
        "epoch": epochs,
        "lr": rate,
        "lambda": l2,
        "init": init,
        "nthread": int(os.environ["OMP_NUM_THREADS"]),
        "log": f"{model}.log",
    }
    learner.fit(settings, model)


def score(
    model: str,
    data: str,
    output: str,
    kind: str = "ffm",
    regression: bool = False,
    normalise: bool = True,
) -> None:
    """Write a saved model's predictions to a file. xLearn always scores on every core."""
    learner = _learner(kind, normalise)
    learner._set_Param({"log": f"{model}.log"})
    learner.setTest(_linked(data, output))
    if not regression:
        learner.setSigmoid()
    learner.predict(model, output)


def _learner(kind: str, normalise: bool) -> Any:
    learner = getattr(xlearn, f"create_{kind}")()
    if not normalise:
        learner.disableNorm()
    return learner


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    return [_trial(Path(task["folder"]), task["regression"], **settings) for settings in grid]


def _trial(
    folder: Path, regression: bool, kind: str = "ffm", normalise: bool = True, **settings: Any
) -> Predictions:
    model = str(folder / "xlearn.model")
    output = folder / "xlearn.out"
    extension = "ffm" if kind == "ffm" else "svm"
    files = {part: f"{folder / part}.{extension}" for part in ("train", "valid", "test")}
    common: dict[str, Any] = {"kind": kind, "regression": regression, "normalise": normalise}
    train(files["train"], model, valid=files["valid"], **common, **settings)
    predictions = []
    for part in ("valid", "test"):
        score(model, files[part], str(output), **common)
        predictions.append([float(line) for line in output.read_text().split()])
    return predictions
