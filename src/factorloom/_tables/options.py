"""What a user can say about a file, and the limits on what is read."""

import io
from dataclasses import dataclass

from factorloom.errors import InputError

FORMATS: tuple[str, ...] = (
    "csv",
    "tsv",
    "unquoted",
    "parquet",
    "xlsx",
    "json",
    "jsonl",
    "libffm",
    "libsvm",
    "libfm",
)
FORMATS += ("criteo", "movielens", "snap", "tsmc2014")
QUOTED_FORMATS = ("csv", "tsv")

MAX_LINE_BYTES = 16 * 2**20
MAX_COLUMNS = 20_000
MAX_JSON_BYTES = 2**28
MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 50_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is settled from the file itself."""

    encoding: str = "utf-8"
    format: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | int | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"unknown `encoding` {self.encoding!r}; try utf-8, cp1252, latin-1 or utf-16"
            ) from None
        for flag, value, choices in (
            ("`format`", self.format, FORMATS),
            ("`decimal`", self.decimal, (".", ",")),
            ("`date_order`", self.date_order, ("dmy", "mdy", "ymd")),
        ):
            if value is not None and value not in choices:
                raise InputError(
                    f"{flag} takes one of {', '.join(map(repr, choices))}, not {value!r}"
                )

    def for_side_files(self) -> "ReadOptions":
        """For a file of another kind that goes with the main one, such as friends beside check-ins."""
        quoting = self.format if self.format in (*QUOTED_FORMATS, "unquoted") else None
        return SharedOptions(self.encoding, quoting, self.decimal, self.date_order)

    def beside_side_files(self) -> "ReadOptions":
        """For a main file that has side files, since `format='unquoted'` may be meant for one of those."""
        return SharedOptions(**vars(self)) if self.format == "unquoted" else self


@dataclass(frozen=True)
class SharedOptions(ReadOptions):
    """For one of several files. Each shows its own format, and `format` only says what to do about stray quotes."""
