"""Reading the model files of libffm and xLearn. Every size is checked against the file's before anything is made."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from factorloom._fm.kernels.active import round_up
from factorloom._runtime.files import PathLike
from factorloom._runtime.memory import require_memory
from factorloom.errors import InputError

_LIBFFM_HEADER = struct.Struct("<iii?")
_XLEARN_SCORES = (b"linear", b"fm", b"ffm")
_XLEARN_TASKS = {b"cross-entropy": "classification", b"squared": "regression"}
_BLOCK = 4  # Both tools pad vectors for SSE.
_ROWS_TO_TELL_LAYOUT = 1000


@dataclass(frozen=True)
class PeerModel:
    tool: str
    bias: float
    linear: np.ndarray
    factors: np.ndarray  # features × k for FM, features × fields × blocks × block for FFM
    n_factors: int
    task: str | None = None  # None where the file does not say.
    normalised: bool | None = None

    @property
    def is_field_aware(self) -> bool:
        return self.factors.ndim == 4

    @property
    def model(self) -> str:
        """As xLearn names it, and so do we."""
        return _XLEARN_SCORES[bool(self.n_factors) + self.is_field_aware].decode()


def read_peer_model(path: PathLike) -> PeerModel:
    with Path(path).open("rb") as file:
        head = file.read(128)
    if head.removeprefix(b"\xef\xbb\xbf").startswith(b"bias:"):
        return _xlearn_text(path)
    if any(head.startswith(_counted(score)) for score in _XLEARN_SCORES):
        return _xlearn_binary(path, head)
    return _libffm(path, head)


def _counted(text: bytes) -> bytes:
    return struct.pack("<Q", len(text)) + text


def _floats(path: PathLike, start: int, count: int) -> np.ndarray | None:
    """The rest of the file, if it holds just so many numbers."""
    fits = count > 0 and Path(path).stat().st_size == start + 4 * count
    return np.memmap(path, "<f4", "r", start, count) if fits else None


def _libffm(path: PathLike, head: bytes) -> PeerModel:
    """Weights and accumulators alternate in blocks of 4, or of 1 without SSE. An accumulator is never below 1."""
    features, fields, k, normalised = _LIBFFM_HEADER.unpack_from(
        head.ljust(_LIBFFM_HEADER.size, b"\0")
    )
    for block in (_BLOCK, 1) if min(features, fields, k) > 0 else ():
        shape = features, fields, round_up(k, block) // block, 2, block
        numbers = _floats(path, _LIBFFM_HEADER.size, features * fields * round_up(k, block) * 2)
        if (
            numbers is not None
            and (numbers.reshape(shape)[:_ROWS_TO_TELL_LAYOUT, :, :, 1] >= 1).all()
        ):
            factors = numbers.reshape(shape)[:, :, :, 0]
            return PeerModel(
                "libffm",
                0.0,
                np.zeros(features, np.float32),
                factors,
                k,
                "classification",
                normalised,
            )
    raise InputError(f"{path} is truncated, or is not a model file of libffm or xLearn")


def _xlearn_binary(path: PathLike, head: bytes) -> PeerModel:
    """Two names and the sizes; then linear weights, bias and factors, each followed by its optimiser's state."""
    damaged = InputError(f"{path} begins like a model of xLearn, but is truncated or damaged")
    score = next(score for score in _XLEARN_SCORES if head.startswith(_counted(score)))
    loss = next(
        (loss for loss in _XLEARN_TASKS if head.startswith(_counted(score) + _counted(loss))), None
    )
    if loss is None:
        raise damaged
    start = len(_counted(score) + _counted(loss))
    features, fields, k, copies = struct.unpack_from("<4I", head.ljust(128, b"\0"), start)
    k, vectors = (0, 0) if score == b"linear" else (k, fields if score == b"ffm" else 1)
    padded, linear_end = round_up(k, _BLOCK), features * copies
    numbers = _floats(
        path, start + 4 * (5 + bool(vectors)), linear_end + copies + linear_end * vectors * padded
    )
    if numbers is None or not features or (score != b"linear" and not k * vectors):
        raise damaged
    factors = numbers[linear_end + copies :]
    if score == b"ffm":
        factors = factors.reshape(features, fields, -1, copies, _BLOCK)[:, :, :, 0]
    else:
        factors = factors.reshape(features, copies * padded)[:, :k]
    return PeerModel(
        "xLearn",
        float(numbers[linear_end]),
        numbers[:linear_end:copies],
        factors,
        k,
        _XLEARN_TASKS[loss],
    )


def _xlearn_text(path: PathLike) -> PeerModel:
    """`bias: b`, then `i_J: w` for each feature, then `v_J: ...` or `v_J_FIELD: ...` in order."""
    require_memory(
        8 * Path(path).stat().st_size,
        f"reading {path}",
        "import xLearn's binary model file instead",
    )
    text = Path(path).read_bytes().decode("utf-8-sig", "replace")
    if not text.endswith("\n"):
        raise InputError(f"{path} is truncated: its last line has no end")
    lines = pl.Series([text.rstrip()]).str.split("\n").explode()
    names, rest = lines.str.splitn(":", 2).struct.unnest()
    numbers = rest.fill_null("").str.extract_all(r"\S+").cast(pl.List(pl.Float32), strict=False)
    features = int(names.str.starts_with("i_").sum())
    vectors, field_aware = len(names) - 1 - features, names[-1].count("_") == 2
    each = -(-vectors // max(features, 1)) if field_aware else 1
    counter = pl.int_range(vectors, eager=True)
    of_vectors = "v_" + (counter // each).cast(pl.String)
    of_vectors += "_" + (counter % each).cast(pl.String) if field_aware else ""
    expected = pl.concat(
        [pl.Series(["bias"]), "i_" + pl.int_range(features, eager=True).cast(pl.String), of_vectors]
    )
    counts = numbers.list.len().to_numpy()
    k = int(counts[1 + features]) if vectors else 0
    wrong = (names != expected).to_numpy() | (
        counts != np.where(np.arange(len(names)) > features, max(k, 1), 1)
    )
    wrong |= numbers.list.drop_nulls().list.len().to_numpy() != counts
    if wrong.any():
        line = int(wrong.argmax())
        raise InputError(
            f"{path}, line {line + 1}: expected {expected[line]!r} and its numbers, not {lines[line][:60]!r}"
        )
    if not features or vectors not in (0, features * each):
        raise InputError(
            f"{path} is truncated: it has {features:,} linear weights and {vectors:,} vectors"
        )
    flat = numbers.explode().to_numpy()
    factors = flat[1 + features :].reshape((features, each, 1, k) if field_aware else (features, k))
    return PeerModel("xLearn", float(flat[0]), flat[1 : 1 + features], factors, k)
