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
    """From text to a saved model. With `valid`, stop early. The defaults are xLearn's."""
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
    }
    learner.fit(
        {
            **settings,
            "init": init,
            "nthread": int(os.environ["OMP_NUM_THREADS"]),
            "log": f"{model}.log",
        },
        model,
    )


def score(
    model: str,
    data: str,
    output: str,
    kind: str = "ffm",
    regression: bool = False,
    normalise: bool = True,
) -> None:
    """From a saved model and text to a file of predictions. xLearn always scores on every core."""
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
    model, output = str(folder / "xlearn.model"), folder / "xlearn.out"
    training, *held_out = (
        f"{folder / part}.{'ffm' if kind == 'ffm' else 'svm'}"
        for part in ("train", "valid", "test")
    )
    train(training, model, held_out[0], kind, regression, normalise, **settings)
    predictions = []
    for data in held_out:
        score(model, data, str(output), kind, regression, normalise)
        predictions.append([float(line) for line in output.read_text().split()])
    return predictions
