"""Messages that name parameters.

Python users know a parameter as `n_factors`, and users of the command know it as --factors. A
`Message` records which parameters it mentions, so that each front end can spell them its own way.
"""

import ast
import re
import string
from collections.abc import Iterable
from typing import Any, NamedTuple

# In a template: `name` or `name=value`, where the name may be a {placeholder}.
_MENTION = re.compile(r"`((?:[a-z][a-z0-9_]*|\{[\w.]+\})(?:=[^`]*)?)`")
_FORMATTER = string.Formatter()


class Mention(NamedTuple):
    """A parameter that a message names, and the value that it suggests, if any."""

    name: str
    value: Any = None


class Message(str):
    """Text for an error, a warning or a notice, in which parameters are kept as data.

        Message("training diverged; lower `learning_rate`")
        Message("{source} has no fields; use `model='fm'`", source=path)

    The template marks parameters with backticks, and is filled as by `str.format`. With no values
    it is taken as it stands. Users' text must come in as a value, so that it is never mistaken for
    a parameter: a template is never an f-string.

    As a string, a message has Python's spelling. `parts` holds the same text as plain strings and
    `Mention`s. The parts survive `+`, and being a value in another message.
    """

    parts: tuple[str | Mention, ...]

    def __new__(cls, template: str, /, **values: Any) -> "Message":
        pieces: list[str] = []
        # Splitting gives plain text and mentions in turn.
        for position, section in enumerate(_MENTION.split(template)):
            filled = _fill(section, values)
            if position % 2:
                pieces.append(_mention("".join(filled)))
            else:
                pieces.extend(filled)
        return _concatenate(pieces)

    def __add__(self, other: str) -> "Message":
        return _concatenate([self, other])

    def __radd__(self, other: str) -> "Message":
        return _concatenate([other, self])

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_parts, (str(self), self.parts)


def message_of(problem: BaseException) -> str:
    """Return the text of an error or a warning. Unlike `str`, this keeps a `Message` whole."""
    if len(problem.args) == 1 and isinstance(problem.args[0], Message):
        return problem.args[0]
    return str(problem)


def join(separator: str, texts: Iterable[str]) -> Message:
    """Join texts as `str.join` does, but keep the parts of those that are messages."""
    pieces = []
    for text in texts:
        pieces += [separator, text]
    return _concatenate(pieces[1:])


def _fill(template: str, values: dict[str, Any]) -> list[str]:
    """Fill a template's placeholders, and return its pieces. A message among the values is kept."""
    if not values:
        return [template]
    pieces = []
    for literal, placeholder, format_spec, conversion in _FORMATTER.parse(template):
        pieces.append(literal)
        if placeholder is None:
            continue
        value, _ = _FORMATTER.get_field(placeholder, (), values)
        if isinstance(value, BaseException):
            value = message_of(value)
        value = _FORMATTER.convert_field(value, conversion)
        pieces.append(value if isinstance(value, Message) else format(value, format_spec or ""))
    return pieces


def _mention(text: str) -> Message:
    """Return the message that consists of one mention, given as `name` or `name=value`."""
    name, _, written = text.partition("=")
    try:
        value = ast.literal_eval(written)
    except (SyntaxError, ValueError):  # There is no value, or it is a stand-in such as NAME.
        value = written or None
    return _from_parts(f"`{text}`", (Mention(name, value),))


def _concatenate(pieces: list[str]) -> Message:
    parts: list[str | Mention] = []
    for piece in pieces:
        parts.extend(piece.parts if isinstance(piece, Message) else [piece])
    return _from_parts("".join(pieces), tuple(parts))


def _from_parts(text: str, parts: tuple[str | Mention, ...]) -> Message:
    message = str.__new__(Message, text)
    message.parts = parts
    return message
