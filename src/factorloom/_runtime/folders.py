"""The files that a folder or a pattern such as `logs/*.csv` stands for."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from factorloom.errors import InputError

MAX_FILES = 10_000
PARQUET_SUFFIXES = (".parquet", ".pq")
COMPRESSED_SUFFIXES = (".gz", ".zst")

_WILDCARD = re.compile(r"[*?[]")
# What tools and people leave beside data: markers, checksums, locks and notes.
_NOT_DATA = re.compile(
    r"\..*|_(?!.*\.[ct]sv(\.gz|\.zst)?$).*|~\$.*|.*\.(crc|md5|sha\d+|md|ini|db)"
    r"|(readme|licen[cs]e|manifest|metadata|schema)(\.(txt|rst|html|json|xml|ya?ml))?",
    re.IGNORECASE,
)


def expand(paths: Iterable[str]) -> list[str]:
    """Return the files that these paths name, once each. A folder of Parquet stays one path."""
    files: dict[Path, str] = {}
    for path in paths:
        for match in _matches(path):
            for file in _files_in(match):
                files.setdefault(Path(file).resolve(), file)
        if len(files) > MAX_FILES:
            raise InputError(f"{path} brings the files past the limit of {MAX_FILES:,}")
    _refuse_compressed_copies(files)
    return _without_parts_of_folders(files)


def data_files(folder: Path) -> list[Path]:
    """Return the data files in a folder and its subfolders, in the order of their names."""
    files: dict[Path, Path] = {}
    walked = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        if Path(parent).resolve() in walked:  # A link has led back to it.
            subfolders.clear()
            continue
        walked.add(Path(parent).resolve())
        subfolders[:] = sorted(name for name in subfolders if not _is_hidden(name))
        for name in sorted(names):
            file = Path(parent, name)
            if file.is_file() and not _is_skipped(file) and not is_blank(file):
                files.setdefault(file.resolve(), file)
    return sorted(files.values(), key=_natural_order)


def is_blank(file: Path) -> bool:
    """Parquet has bytes even with no rows, so one without any is damaged, and is not blank."""
    return file.stat().st_size == 0 and file.suffix.lower() not in PARQUET_SUFFIXES


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def _is_skipped(path: Path) -> bool:
    return _is_hidden(path.name) if path.is_dir() else bool(_NOT_DATA.fullmatch(path.name))


def _matches(path: str) -> list[str]:
    """Neither a name that exists nor a URL, which only Spark reads, is taken for a pattern."""
    if not _WILDCARD.search(path) or "://" in path or Path(path).exists():
        return [path]
    n_literal = len(list(takewhile(lambda name: not _WILDCARD.search(name), Path(path).parts)))
    matches = [
        match
        for match in glob.glob(path, recursive=True)  # noqa: PTH207
        if not any(map(_is_hidden, Path(match).parts[n_literal:-1]))
        and not _is_skipped(Path(match))
    ]
    if not matches:
        raise InputError(f"no file matches {path}")
    return sorted(matches, key=_natural_order)


def _without_parts_of_folders(paths: dict[Path, str]) -> list[str]:
    """Leave out the files and subfolders that a folder of Parquet already stands for."""
    covered: set[Path] = set()
    for folder in filter(Path.is_dir, paths if len(paths) > 1 else ()):
        for file in data_files(folder):
            covered.add(file.resolve())
            covered.update(parent.resolve() for parent in file.parents if folder in parent.parents)
    return [name for location, name in paths.items() if location not in covered]


def _files_in(path: str) -> list[str]:
    if not Path(path).is_dir():
        return [path]
    files = data_files(Path(path))
    if not files:
        raise InputError(f"{path} is a folder with no data files")
    if all(file.suffix.lower() in PARQUET_SUFFIXES for file in files):
        return [path]
    return [str(file) for file in files]


def _natural_order(path: Path | str) -> list[str | int]:
    """Return a key by which `day2` comes before `day10`."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def _refuse_compressed_copies(files: dict[Path, str]) -> None:
    for location, name in files.items():
        if location.suffix in COMPRESSED_SUFFIXES and location.with_suffix("") in files:
            raise InputError(
                f"{name} looks like a compressed copy of {files[location.with_suffix('')]}, "
                "so their rows would count twice; name one of them"
            )
