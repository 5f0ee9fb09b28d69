"""Recognising a file's format from its contents and its name."""

import codecs
import re
from pathlib import Path

from factorloom._runtime.files import PathLike
from factorloom._runtime.folders import COMPRESSED_SUFFIXES, is_blank
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.wording import Message
from factorloom._tables import arrow
from factorloom._tables.options import ReadOptions, SharedOptions
from factorloom._tables.signatures import first_bytes, refuse_other_zip, refuse_unreadable_kind
from factorloom._tables.streams import ENCODING_ADVICE, open_bytes
from factorloom.errors import InputError

# A JSON array is told from JSON Lines by the text itself, whichever name the user gives.
_ALIASES = {"tsv": "csv", "libfm": "libsvm", "json": "jsonl"}
_FORMATS_BY_SUFFIX = {
    ".ffm": "libffm",
    ".libffm": "libffm",
    ".svm": "libsvm",
    ".libsvm": "libsvm",
    ".libfm": "libsvm",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".xlsx": "xlsx",
}

_JSON_ARRAY = re.compile(r"\s*\[\s*(\{|\]\s*$|\[|\n)")
_JSON_OBJECT = re.compile(r'\s*\{\s*("|\}|$)')
_CRITEO_LINE = re.compile(r"([01]\t)?(-?\d*\t){13}([0-9a-f]{8})?(\t([0-9a-f]{8})?){25}")
_TSMC_LINE = re.compile(r"\d+(\t[0-9a-f]{24}){2}\t[^\t]*(\t-?[\d.]+){3}\t\w{3} \w{3} .*")
_MOVIELENS_LINE = re.compile(r"[^\s,;:]+::")
_SPARSE_LINE = re.compile(r"\s*([^\s:,;]+\s+)?(qid:\S+\s+)?\d+:[^\s,;]+(\s+[^\s,;]+)*\s*")
_STRICT_SPARSE_LINE = re.compile(r"([-+.\deE]+ )?((qid|\d+)(:\d+)?:[-+.\deE]+( |$))+")
_LABEL = re.compile(r"[-+.\deE]+")
_TIME_OF_DAY = re.compile(r"[0-2]?\d(:[0-5]\d){1,2}")


def detect_format(path: PathLike, options: ReadOptions) -> str:
    """Return a file's format: one of `options.FORMATS`, other than the aliases tsv and libfm.

    For text, the format that the user names comes first, then what the text shows, then the suffix.
    Of several files, the first is looked at.
    """
    path = files_with_rows(InputFile.of(path))[0]
    if Path(path).is_dir():
        if options.format not in (None, "parquet") and not isinstance(options, SharedOptions):
            raise InputError(f"{path} is a folder of Parquet files, not of {options.format}")
        return "parquet"

    signature = first_bytes(path)
    named = _named_format(options)
    if named in ("parquet", "arrow", "xlsx"):
        return named
    if signature.startswith(b"PAR1\x15"):
        return "parquet"
    if signature.startswith((arrow.FILE_SIGNATURE, arrow.STREAM_SIGNATURE)):
        return "arrow"
    if signature.startswith(b"PK\x03\x04"):
        refuse_other_zip(path)
        return "xlsx"
    refuse_unreadable_kind(path, signature)

    shown = _text_format(_first_lines(path, options))
    if named == "jsonl" and shown == "json":
        return shown
    name = Path(Path(path).name.lower())
    if name.suffix in COMPRESSED_SUFFIXES:
        name = Path(name.stem)
    return named or shown or _FORMATS_BY_SUFFIX.get(name.suffix, "csv")


def files_with_rows(path: InputFile) -> list[InputFile]:
    """Return an input's files. Among several, one of no bytes simply has no rows."""
    files = path.files
    if len(files) == 1:
        return files
    return list(filter(_has_bytes, files)) or files[:1]


def _has_bytes(file: InputFile) -> bool:
    if not Path(file).is_file():
        return True
    if Path(file).suffix not in COMPRESSED_SUFFIXES:
        return not is_blank(Path(file))
    with open_bytes(file, ReadOptions()) as stream:
        return bool(stream.peek(1))


def _named_format(options: ReadOptions) -> str | None:
    if options.format is None or isinstance(options, SharedOptions):
        return None
    return _ALIASES.get(options.format, options.format)


def _first_lines(path: PathLike, options: ReadOptions) -> list[str]:
    """Return the first lines that are not blank. Refuse a file that is empty or is not text."""
    with open_bytes(path, options) as stream:
        if _JSON_ARRAY.match(stream.peek(1).decode(errors="replace")):
            return ["[{"]  # The real line may be the whole file.
        start = stream.read_lines(2**16, 1)
        is_whole_file = not stream.peek(1)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(Message("{path} is UTF-16 text; pass `encoding='utf-16'`", path=path))
    if is_whole_file and not start.strip():
        raise InputError(f"{path} is empty")
    first_line = start.partition(b"\n")[0]
    if b"\0" in first_line or start.count(b"\0") > len(start) / 4:
        problem = f"{path} is not {options.encoding} text; if it is text at all, "
        raise InputError(problem + ENCODING_ADVICE)
    lines = start.decode(errors="replace").split("\n")
    return [line.rstrip("\r") for line in lines if line.strip()][:200]


def _text_format(lines: list[str]) -> str | None:
    """Return the format that these lines show, or None if they could be CSV."""
    if not lines:
        return None
    if _JSON_ARRAY.match(lines[0]):
        return "json"
    if _JSON_OBJECT.match(lines[0]):
        return "jsonl"
    if _CRITEO_LINE.fullmatch(lines[0]):
        return "criteo"
    if _TSMC_LINE.fullmatch(lines[0]):
        return "tsmc2014"
    if all(_MOVIELENS_LINE.match(line) for line in lines[:5]):
        return "movielens"
    return _sparse_format(_tokenize(lines, r"\S+"), _SPARSE_LINE) or _comma_sparse_format(lines)


def _comma_sparse_format(lines: list[str]) -> str | None:
    """Recognise sparse text with commas between its tokens, which xLearn accepts.

    Such a line might be CSV, so every token must fit, and not all may be times of day.
    """
    rows = _tokenize(lines, r"[^\s,]+")
    with_colons = [token for row in rows for token in row if ":" in token]
    if all(_TIME_OF_DAY.fullmatch(token) for token in with_colons):
        return None
    return _sparse_format(rows, _STRICT_SPARSE_LINE)


def _tokenize(lines: list[str], token_pattern: str) -> list[list[str]]:
    """Return the first tokens of each line that has any before its comment."""
    rows = []
    for line in lines:
        uncommented = line.partition("#")[0]
        tokens = re.findall(token_pattern, uncommented[:10_000])
        if tokens:
            rows.append(tokens[:50])
    return rows


def _sparse_format(rows: list[list[str]], line_pattern: re.Pattern[str]) -> str | None:
    """Return libffm or libsvm, if the first row that has features fits the pattern."""
    with_features = [row for row in rows if len(row) > 1 or ":" in row[0]]
    if not with_features or not line_pattern.fullmatch(" ".join(with_features[0])):
        return None
    # Sparse text has no header, so a first row without features must be a label.
    if rows[0] is not with_features[0] and not _LABEL.fullmatch(rows[0][0]):
        return None
    features = [token for row in with_features for token in row if re.match(r"\d+:", token)]
    n_with_field = sum(token.count(":") > 1 for token in features)
    return "libffm" if 2 * n_with_field >= len(features) else "libsvm"
