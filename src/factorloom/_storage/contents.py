"""What a model file holds, and checked access to it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

FORMAT_VERSION = 3


@dataclass
class Contents:
    """JSON metadata and named arrays. The parts of a model nest through `add` and `part`.

    Kernels check no bounds, so a loader must take every array through `array` or `indices`.
    """

    meta: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, name: str, part: "Contents") -> None:
        """Nest a part under a name."""
        self.meta[name] = part.meta
        for key, array in part.arrays.items():
            self.arrays[f"{name}/{key}"] = array

    def part(self, name: str) -> "Contents":
        """Return the part that `add` nested under a name."""
        prefix = f"{name}/"
        arrays = {
            key.removeprefix(prefix): array
            for key, array in self.arrays.items()
            if key.startswith(prefix)
        }
        return Contents(dict(self.meta[name]), arrays)

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> np.ndarray:
        """Return an array, after checking its type and shape. A length of None allows any."""
        array = self.arrays[name]
        if array.dtype != dtype or not _has_shape(array, shape):
            raise ValueError(f"the array {name} has the wrong type or shape")
        return array

    def indices(self, name: str, dtype: DTypeLike, *shape: int | None, below: int) -> np.ndarray:
        """Like `array`, and also check that every value lies in `range(below)`."""
        array = self.array(name, dtype, *shape)
        if array.size and (int(array.min()) < 0 or int(array.max()) >= below):
            raise ValueError(f"the array {name} points outside the model")
        return array


def _has_shape(array: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    if array.ndim != len(shape):
        return False
    return all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True))


def pack_texts(texts: Iterable[str | None]) -> np.ndarray:
    """Return texts as an array: the bytes of a JSON list.

    They cannot go in the metadata, as a vocabulary may be far larger than a safetensors header.
    """
    encoded = json.dumps(list(texts), separators=(",", ":")).encode()
    return np.frombuffer(encoded, np.uint8)


def unpack_texts(packed: np.ndarray) -> list[Any]:
    """Return the list that `pack_texts` packed."""
    texts = json.loads(packed.tobytes())
    if not isinstance(texts, list) or not set(map(type, texts)) <= {str, type(None)}:
        raise ValueError("a list of texts holds something else")
    return texts
