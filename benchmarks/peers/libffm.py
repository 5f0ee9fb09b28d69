"""libffm, as compiled with SSE and OpenMP into the pylibffm package.

pylibffm's Python side cannot read text. So `train` makes the three C++ calls that libffm's own
`ffm-train` makes, and spends no time on importing NumPy or on copying the data.
"""

import ctypes
import sysconfig
from pathlib import Path
from typing import Any

from benchmarks.peers import Predictions, Task

# The mangled names of the C++ functions.
_STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
_READ_PROBLEM = f"_ZN3ffm24ffm_read_problem_to_diskE{_STRING}S5_"
_TRAIN = f"_ZN3ffm17ffm_train_on_diskE{_STRING}S5_NS_13ffm_parameterE"
_SAVE_MODEL = f"_ZN3ffm14ffm_save_modelERNS_9ffm_modelE{_STRING}"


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
    """Train on text, and save the model. With `valid`, stop early. The defaults are libffm's."""
    file_name = "wrapper" + sysconfig.get_config_var("EXT_SUFFIX")
    library = ctypes.CDLL(str(Path(sysconfig.get_path("platlib"), "pylibffm", file_name)))

    def convert_to_binary(text_file: str) -> str:
        binary_file = str(Path(model).with_name(Path(text_file).name + ".cache"))
        library[_READ_PROBLEM](_string(text_file), _string(binary_file))
        return binary_file

    train_binary = convert_to_binary(data)
    valid_binary = convert_to_binary(valid) if valid else ""
    fitted = ctypes.create_string_buffer(64)  # Room for the ffm_model that is returned.
    parameters = _Parameters(
        eta=rate, l2=l2, epochs=epochs, k=factors, normalise=normalise, auto_stop=bool(valid)
    )
    library[_TRAIN](fitted, _string(train_binary), _string(valid_binary), parameters)
    library[_SAVE_MODEL](fitted, _string(model))


def predict(model: str, data: str, features: int) -> list[float]:
    import pylibffm

    from benchmarks.peers.sparse_text import read_libffm

    rows = read_libffm(data, features)
    return pylibffm.load(model).predict(rows.matrix, rows.fields).tolist()


def trials(task: Task, grid: list[dict[str, Any]]) -> list[Predictions]:
    import pylibffm

    from benchmarks.peers.sparse_text import read_parts

    _, *held_out = read_parts(task)
    model = f"{task['folder']}/libffm.model"
    results = []
    for settings in grid:
        train(f"{task['folder']}/train.ffm", model, f"{task['folder']}/valid.ffm", **settings)
        results.append(
            [pylibffm.load(model).predict(part.matrix, part.fields).tolist() for part in held_out]
        )
    return results
