"""Each target turns any bytes into a file for one of our parsers, and says if it was accepted.

A refusal must be a `FactorloomError`. Any other exception, and any crash, is a fault.
"""

import contextlib
import copy
import warnings
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import factorloom as fl
from factorloom._storage import read_model, write_model
from factorloom.errors import FactorloomError
from tests.click.tables.listings import FEATURES
from tests.saved_models import specimens

PEER_FILES = sorted(Path(__file__).parent.parent.glob("click/interop/peer_models/*.[bt][ix][nt]"))
_PIECES = [
    b"0",
    b"1",
    b" ",
    b":",
    b"\n",
    b"1 0:1:1 ",
    b"\n0 2:1",
    b"\n0 1:2:1",
    b"-",
    b".",
    b"e",
    b"9" * 9,
    b"#",
    b"qid:",
    b"\r",
]
_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    1000,
    2**31,
    10**30,
    0.5,
    -1e30,
    "",
    "ffm",
    "probit",
    [],
    [0],
    ["x"],
    {},
]


def sparse_text(data: bytes, path: Path) -> None:
    """Most bytes stand for pieces of the format, so that short inputs reach deep."""
    path.write_bytes(
        b"1 0:1:1\n" * (len(data) % 2)
        + b"".join(_PIECES[byte % len(_PIECES)] if byte < 240 else bytes([byte]) for byte in data)
    )
    fl.FMClassifier(2, epochs=1, threads=1).fit(path).predict(path)


def peer_model(data: bytes, path: Path) -> None:
    which, at, rest = data[0], int.from_bytes(data[1:3], "little") >> data[3] % 12, data[4:]
    content = PEER_FILES[which % len(PEER_FILES)].read_bytes()
    path.write_bytes(content[:at] + rest + content[at + len(rest) * (which < 200) :])
    fl.import_model(path).save(path)
    fl.load(path).predict(specimens.MATRIX)


def metadata(data: bytes, path: Path) -> None:
    """Change values in a saved model's metadata and arrays, under a checksum that is right."""
    original = (saved := specimens.saved())[data[0] % len(saved)]
    kind, contents = read_model(original)
    for where, what in zip(data[1:7:2], data[2:7:2], strict=False):
        if what < 200:
            holder, key = (slots := list(_slots(contents.meta)))[where % len(slots)]
            holder[key] = copy.copy(_VALUES[what % len(_VALUES)])
        else:
            array = contents.arrays[name := sorted(contents.arrays)[where % len(contents.arrays)]]
            contents.arrays[name] = (array[1:], array[::-1], array * 0, array + array)[what % 4]
    write_model(path, kind, contents)
    model = fl.load(path)
    model.describe()
    if kind == "click":
        rows = specimens.MATRIX if "sparse" in original.name else specimens.ROWS
        if "listings" in original.name:
            rows = pl.read_json(specimens.FOLDER / "listings.json").select(FEATURES)
        model.predict(rows)
        model.explain(rows)
    else:
        model.recommend_batch(specimens.QUERIES, explain=True)


def _slots(tree) -> Iterator[tuple]:
    for key in (
        tree
        if isinstance(tree, dict)
        else range(min(2, len(tree)))
        if isinstance(tree, list)
        else ()
    ):
        yield tree, key
        yield from _slots(tree[key])


TARGETS = {target.__name__: target for target in (sparse_text, peer_model, metadata)}


def accepts(name: str, data: bytes, path: Path) -> bool:
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(FactorloomError):
        TARGETS[name](data.ljust(4, b"\0"), path)
        return True
    return False
