"""libffm, as compiled with SSE and OpenMP into the pylibffm package.

pylibffm's Python side reads no text. `train` therefore makes the three C++ calls that libffm's own `ffm-train` makes,
and pays for no NumPy import and no copy of the data.
"""

import ctypes
import sysconfig
from pathlib import Path
from typing import Any

from benchmarks.peers import Predictions, Task

_STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"


class _String(ctypes.Structure):
    """libstdc++'s std::string, which the callee reads and the caller owns."""

    _fields_ = (
        ("text", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t * 2),
    )


class _Parameters(ctypes.Structure):
    _fields_ = (
        ("eta", ctypes.c_float),
        ("l2", ctypes.c_float),
        ("epochs", ctypes.c_int),
        ("k", ctypes.c_int),
        ("normalise", ctypes.c_bool),
        ("auto_stop", ctypes.c_bool),
    )


def _string(text: str) -> Any:
    encoded = text.encode()
    return ctypes.byref(_String(encoded, len(encoded), (len(encoded), 0)))


def train(
    data: str,
    model: str,
    valid: str = "",
    factors: int = 4,
    epochs: int = 15,
    rate: float = 0.2,
    l2: float = 2e-5,
    normalise: bool = True,
) -> None:
    """From text to a saved model. With `valid`, stop early. The defaults are libffm's."""
    wrapper = Path(
        sysconfig.get_path("platlib"),
        "pylibffm",
        "wrapper" + sysconfig.get_config_var("EXT_SUFFIX"),
    )
    library = ctypes.CDLL(str(wrapper))
    caches = [
        text and str(Path(model).with_name(Path(text).name + ".cache")) for text in (data, valid)
    ]
    for text, cache in zip((data, valid), caches, strict=True):
        if text:
            library[f"_ZN3ffm24ffm_read_problem_to_diskE{_STRING}S5_"](
                _string(text), _string(cache)
            )
    fitted = ctypes.create_string_buffer(64)  # Room for the ffm_model that is returned.
    parameters = _Parameters(rate, l2, epochs, factors, normalise, bool(valid))
    library[f"_ZN3ffm17ffm_train_on_diskE{_STRING}S5_NS_13ffm_parameterE"](
        fitted, *map(_string, caches), parameters
    )
    library[f"_ZN3ffm14ffm_save_modelERNS_9ffm_modelE{_STRING}"](fitted, _string(model))


def predict(model: str, data: str, features: int) -> list[float]:
    import pylibffm

    from benchmarks.peers.sparse_text import read_libffm

    rows = read_libffm(data, features)
    return pylibffm.load(model).predict(rows.matrix, rows.fields).tolist()


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    import pylibffm

    from benchmarks.peers.sparse_text import read_parts

    _, *held_out = read_parts(task)
    model, results = f"{task['folder']}/libffm.model", []
    for settings in grid:
        train(f"{task['folder']}/train.ffm", model, f"{task['folder']}/valid.ffm", **settings)
        results.append(
            [pylibffm.load(model).predict(part.matrix, part.fields).tolist() for part in held_out]
        )
    return results
