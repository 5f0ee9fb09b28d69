"""Reading the model files of libffm and xLearn.

The sizes in a file's header are checked against the file's length before any array is made.
"""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from factorloom._fm.kernels.active import round_up
from factorloom._runtime.files import PathLike
from factorloom._runtime.memory import require_memory
from factorloom.errors import InputError

_HEAD_BYTES = 128
_LIBFFM_HEADER = struct.Struct("<iii?")
_XLEARN_MODELS = (b"linear", b"fm", b"ffm")
_XLEARN_TASKS = {b"cross-entropy": "classification", b"squared": "regression"}
_SSE_BLOCK = 4  # Both tools pad their vectors to a multiple of this.
_FEATURES_TO_CHECK_LAYOUT = 1000


@dataclass(frozen=True, kw_only=True)
class PeerModel:
    """The weights in another tool's file. An option is None if the file does not record it."""

    tool: str
    bias: float
    linear: np.ndarray
    factors: np.ndarray  # features × k for FM, and features × fields × blocks × block for FFM
    n_factors: int
    task: str | None = None
    normalised: bool | None = None

    @property
    def is_field_aware(self) -> bool:
        return self.factors.ndim == 4

    @property
    def model(self) -> str:
        if not self.n_factors:
            return "linear"
        return "ffm" if self.is_field_aware else "fm"


def read_peer_model(path: PathLike) -> PeerModel:
    """Read a model file, whose format is recognised from its first bytes."""
    with Path(path).open("rb") as file:
        head = file.read(_HEAD_BYTES).ljust(_HEAD_BYTES, b"\0")
    if head.removeprefix(b"\xef\xbb\xbf").startswith(b"bias:"):
        return _read_xlearn_text(path)
    for model in _XLEARN_MODELS:
        if head.startswith(_length_prefixed(model)):
            return _read_xlearn_binary(path, head, model)
    return _read_libffm(path, head)


def _length_prefixed(text: bytes) -> bytes:
    return struct.pack("<Q", len(text)) + text


def _map_floats(path: PathLike, start: int, count: int) -> np.ndarray | None:
    """Map the file from byte `start` on. Returns None unless it holds exactly `count` floats."""
    if count <= 0 or Path(path).stat().st_size != start + 4 * count:
        return None
    return np.memmap(path, dtype="<f4", mode="r", offset=start, shape=count)


def _read_libffm(path: PathLike, head: bytes) -> PeerModel:
    """Weights alternate with accumulators in blocks of 4, or of 1 in a build without SSE.

    The file does not say which. An accumulator is never below 1, and that tells them apart.
    """
    unrecognised = InputError(f"{path} is truncated, or is not a model file of libffm or xLearn")
    n_features, n_fields, n_factors, normalised = _LIBFFM_HEADER.unpack_from(head)
    if min(n_features, n_fields, n_factors) <= 0:
        raise unrecognised
    for block in (_SSE_BLOCK, 1):
        shape = (n_features, n_fields, round_up(n_factors, block) // block, 2, block)
        numbers = _map_floats(path, _LIBFFM_HEADER.size, math.prod(shape))
        if numbers is None:
            continue
        blocks = numbers.reshape(shape)
        accumulators = blocks[:_FEATURES_TO_CHECK_LAYOUT, :, :, 1]
        if (accumulators >= 1).all():
            return PeerModel(
                tool="libffm",
                bias=0.0,
                linear=np.zeros(n_features, np.float32),
                factors=blocks[:, :, :, 0],
                n_factors=n_factors,
                task="classification",
                normalised=normalised,
            )
    raise unrecognised


def _read_xlearn_binary(path: PathLike, head: bytes, model: bytes) -> PeerModel:
    """The header names the model and the loss, and gives the sizes.

    The linear weights, the bias and the factors follow. Each weight takes `stride` floats, of which
    all but the first are the optimiser's state.
    """
    damaged = InputError(f"{path} begins like a model of xLearn, but is truncated or damaged")
    for loss in _XLEARN_TASKS:
        names = _length_prefixed(model) + _length_prefixed(loss)
        if head.startswith(names):
            break
    else:
        raise damaged
    n_features, n_fields, n_factors, stride = struct.unpack_from("<4I", head, len(names))
    if model == b"linear":
        n_factors = n_vectors = 0
        n_header_sizes = 5
    else:
        n_vectors = n_fields if model == b"ffm" else 1
        n_header_sizes = 6
        if not n_factors or not n_vectors:
            raise damaged

    padded_length = round_up(n_factors, _SSE_BLOCK)
    bias_position = n_features * stride
    factors_start = bias_position + stride
    n_floats = factors_start + n_features * n_vectors * padded_length * stride
    numbers = _map_floats(path, len(names) + 4 * n_header_sizes, n_floats)
    if numbers is None or not n_features:
        raise damaged

    factors = numbers[factors_start:]
    if model == b"ffm":
        factors = factors.reshape(n_features, n_fields, -1, stride, _SSE_BLOCK)[:, :, :, 0]
    else:
        factors = factors.reshape(n_features, stride * padded_length)[:, :n_factors]
    return PeerModel(
        tool="xLearn",
        bias=float(numbers[bias_position]),
        linear=numbers[:bias_position:stride],
        factors=factors,
        n_factors=n_factors,
        task=_XLEARN_TASKS[loss],
    )


def _read_xlearn_text(path: PathLike) -> PeerModel:
    """The lines are `bias: b`, `i_J: w` for each feature J, then `v_J: ...` or `v_J_FIELD: ...`."""
    lines = _read_lines(path)
    names, texts = lines.str.splitn(":", 2).struct.unnest()
    numbers = texts.fill_null("").str.extract_all(r"\S+").cast(pl.List(pl.Float32), strict=False)
    counts = numbers.list.len().to_numpy()

    n_features = int(names.str.starts_with("i_").sum())
    first_vector = 1 + n_features
    n_vectors = len(lines) - first_vector
    n_factors = int(counts[first_vector]) if n_vectors else 0
    is_field_aware = names[-1].count("_") == 2
    n_fields = math.ceil(n_vectors / max(n_features, 1)) if is_field_aware else 1

    expected_names = _expected_names(n_features, n_vectors, n_fields, is_field_aware)
    expected_counts = np.where(np.arange(len(lines)) < first_vector, 1, max(n_factors, 1))
    is_wrong = (names != expected_names).to_numpy() | (counts != expected_counts)
    is_wrong |= numbers.list.drop_nulls().list.len().to_numpy() != counts
    if is_wrong.any():
        line = int(is_wrong.argmax())
        raise InputError(
            f"{path}, line {line + 1}: expected {expected_names[line]!r} and its numbers, "
            f"not {lines[line][:60]!r}"
        )
    if not n_features or n_vectors not in (0, n_features * n_fields):
        raise InputError(
            f"{path} is truncated: it has {n_features:,} linear weights and {n_vectors:,} vectors"
        )

    values = numbers.explode().to_numpy()
    shape = (n_features, n_fields, 1, n_factors) if is_field_aware else (n_features, n_factors)
    return PeerModel(
        tool="xLearn",
        bias=float(values[0]),
        linear=values[1:first_vector],
        factors=values[first_vector:].reshape(shape),
        n_factors=n_factors,
    )


def _read_lines(path: PathLike) -> pl.Series:
    advice = "import xLearn's binary model file instead"
    require_memory(8 * Path(path).stat().st_size, f"reading {path}", advice)
    text = Path(path).read_bytes().decode("utf-8-sig", "replace")
    if not text.endswith("\n"):
        raise InputError(f"{path} is truncated: its last line has no end")
    return pl.Series([text.rstrip()]).str.split("\n").explode()


def _expected_names(
    n_features: int, n_vectors: int, n_fields: int, is_field_aware: bool
) -> pl.Series:
    """Return the name that should start each line of an xLearn text file."""
    linear_names = "i_" + pl.int_range(n_features, eager=True).cast(pl.String)
    vectors = pl.int_range(n_vectors, eager=True)
    vector_names = "v_" + (vectors // n_fields).cast(pl.String)
    if is_field_aware:
        vector_names += "_" + (vectors % n_fields).cast(pl.String)
    return pl.concat([pl.Series(["bias"]), linear_names, vector_names])
