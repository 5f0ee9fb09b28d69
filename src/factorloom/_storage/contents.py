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
    """JSON metadata and named arrays. A model's parts nest through `add` and `part`.

    Kernels check no bounds, so loaders take every array through `array` or `indices`.
    """

    meta: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, name: str, part: "Contents") -> None:
        """Nest a part under a name."""
        self.meta[name] = part.meta
        self.arrays.update({f"{name}/{key}": array for key, array in part.arrays.items()})

    def part(self, name: str) -> "Contents":
        """The part that `add` nested."""
        prefix = f"{name}/"
        arrays = {
            key.removeprefix(prefix): array
            for key, array in self.arrays.items()
            if key.startswith(prefix)
        }
        return Contents(dict(self.meta[name]), arrays)

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> np.ndarray:
        """An array of this type and shape. None stands for any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            want is None or want == have for want, have in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ValueError(f"the array {name} has the wrong type or shape")
        return array

    def indices(self, name: str, dtype: DTypeLike, *shape: int | None, below: int) -> np.ndarray:
        """An array whose values all lie in `range(below)`."""
        array = self.array(name, dtype, *shape)
        if array.size and not 0 <= int(array.min()) <= int(array.max()) < below:
            raise ValueError(f"the array {name} points outside the model")
        return array


def pack_texts(texts: Iterable[str | None]) -> np.ndarray:
    """Texts as the bytes of a JSON list: a vocabulary can be far larger than a safetensors header."""
    return np.frombuffer(json.dumps(list(texts), separators=(",", ":")).encode(), np.uint8)


def unpack_texts(packed: np.ndarray) -> list[Any]:
    """The list that `pack_texts` packed."""
    texts = json.loads(packed.tobytes())
    if not isinstance(texts, list) or not set(map(type, texts)) <= {str, type(None)}:
        raise ValueError("a list of texts holds something else")
    return texts
