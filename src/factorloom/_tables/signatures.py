"""Recognising files that we cannot read by their first bytes, so that a message can name them."""

import contextlib
import gzip
import re
import zipfile
import zlib
from pathlib import Path

from factorloom._runtime.files import PathLike
from factorloom.errors import InputError

_START_BYTES = 512
_EXPORT = "export its rows as CSV or Parquet"
_UNPACK = "unpack it, or use gzip or zstd"
_DESCRIPTIONS = {
    rb"SQLite format 3\0": f"a SQLite database; {_EXPORT}",
    rb".{8}DUCK.\0\0\0": f"a DuckDB database; {_EXPORT}",
    rb"\0\x01\0\0Standard (Jet|ACE) DB": f"an Access database; {_EXPORT}",
    rb"PGDMP\x01": f"a PostgreSQL dump; {_EXPORT}",
    rb"ARROW1\0|\xff\xff\xff\xff|PAR1\x15": "a compressed Arrow or Parquet file; unpack it",
    rb"FEA1\0": f"a Feather file of version 1; {_EXPORT}",
    rb"Obj\x01": f"an Avro file; {_EXPORT}",
    rb"ORC.{0,4}[\0-\x08]": f"an ORC file; {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file; {_EXPORT}",
    rb"\x93NUMPY": f"a NumPy array; {_EXPORT}",
    rb"\x80[\x02-\x05]": f"a Python pickle; {_EXPORT}",
    rb"(RDX[23]\n)?X\n\0\0": f"an R data file; {_EXPORT}",
    rb"\$FL[23]@": f"an SPSS file; {_EXPORT}",
    rb"<stata_dta>": f"a Stata file; {_EXPORT}",
    rb"\0{12}\xc2\xea\x81\x60": f"a SAS file; {_EXPORT}",
    rb"MATLAB \d\.\d MAT-file": f"a MATLAB file; {_EXPORT}",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as xlsx or CSV",
    rb"%PDF-": "a PDF document, not a table",
    rb"\x89PNG|\xff\xd8\xff": "an image, not a table",
    rb"(?i:\s*<(!doctype html|html[\s>]))": (
        "a web page, not a table; if it was downloaded, fetch the raw file"
    ),
    rb".{4}\0{4}\{\"": "a saved model, not a table; check the order of the arguments",
    rb"BZh\d1AY": f"compressed with bzip2; {_UNPACK}",
    rb"\xfd7zXZ": f"compressed with xz; {_UNPACK}",
    rb"\x04\x22\x4d\x18": f"compressed with lz4; {_UNPACK}",
    rb"7z\xbc\xaf": f"a 7z archive; {_UNPACK}",
    rb"Rar!\x1a": f"a RAR archive; {_UNPACK}",
    rb".{257}ustar(\0|  \0)": "a tar archive; unpack it",
    rb"version https://git-lfs": "a Git LFS pointer; fetch its data with `git lfs pull`",
}


def first_bytes(path: PathLike) -> bytes:
    """Return the start of a file, without decompressing it."""
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"{path} is a device, not a file or a pipe")
    try:
        with Path(path).open("rb") as file:
            return file.read(_START_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def refuse_unreadable_kind(path: PathLike, start: bytes) -> None:
    """Refuse a file of a kind that we know but cannot read, even if it is compressed with gzip."""
    with contextlib.suppress(OSError, EOFError, zlib.error), gzip.open(path) as unpacked:
        start = unpacked.read(_START_BYTES)
    for signature, description in _DESCRIPTIONS.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{path} is {description}")


def refuse_other_zip(path: PathLike) -> None:
    """Refuse a zip archive that is not an Excel workbook."""
    if Path(path).suffix.lower() == ".zip":
        raise InputError(f"{path} is a zip archive; {_UNPACK}")
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return  # The workbook's reader reports the damage.
    if any(name.endswith(".npy") for name in names):
        raise InputError(f"{path} is an archive of NumPy arrays; {_EXPORT}")
    if "content.xml" in names:
        raise InputError(f"{path} is an OpenDocument file; save it as xlsx or CSV")
