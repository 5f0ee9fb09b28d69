"""What a user can say about a file, and the limits on what is read."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from factorloom._runtime.wording import Message
from factorloom.errors import InputError

FORMATS = (
    "csv",
    "tsv",
    "unquoted",
    "parquet",
    "arrow",
    "xlsx",
    "json",
    "jsonl",
    "libffm",
    "libsvm",
    "libfm",
    "criteo",
    "movielens",
    "snap",
    "tsmc2014",
)
QUOTED_FORMATS = ("csv", "tsv")

MAX_LINE_BYTES = 16 * 2**20
MAX_COLUMNS = 20_000
MAX_JSON_BYTES = 2**28
MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 50_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. An option that is None is inferred from the file."""

    encoding: str = "utf-8"
    format: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | int | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        _check_encoding(self.encoding)
        _check_choice("format", self.format, FORMATS)
        _check_choice("decimal", self.decimal, (".", ","))
        _check_choice("date_order", self.date_order, ("dmy", "mdy", "ymd"))

    def for_side_files(self) -> "ReadOptions":
        """Return the options for a file that goes with the main one, such as a list of friends."""
        is_about_quotes = self.format in (*QUOTED_FORMATS, "unquoted")
        return SharedOptions(
            encoding=self.encoding,
            format=self.format if is_about_quotes else None,
            decimal=self.decimal,
            date_order=self.date_order,
        )

    def beside_side_files(self) -> "ReadOptions":
        """Return the options for a main file that has side files.

        The format `unquoted` may then be meant for one of those.
        """
        return SharedOptions(**vars(self)) if self.format == "unquoted" else self


@dataclass(frozen=True)
class SharedOptions(ReadOptions):
    """Options that serve several files at once.

    Each file's format is detected, and `format` only says what to do about stray quotes.
    """


def _check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, TypeError, ValueError):
        message = Message(
            "unknown `encoding` {encoding!r}; try utf-8, cp1252, latin-1 or utf-16",
            encoding=encoding,
        )
        raise InputError(message) from None


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(Message("`{name}`", name=name) + f" takes one of {listed}, not {value!r}")
