"""Spelling the parameters that a message mentions as the command's flags."""

import re

from factorloom._runtime.wording import Mention, Message

# The flags that are not simply the parameter's name with hyphens.
_FLAGS = {
    "columns": "--column",
    "features": "--feature",
    "k": "-k",
    "n_factors": "--factors",
    "random_state": "--seed",
}
_NEEDS_NO_QUOTES = re.compile(r"\w[\w=.-]*")


def with_flags(message: str) -> str:
    """Return a message with flags in place of its parameters. Any other text is left as it is."""
    if not isinstance(message, Message):
        return message
    return "".join(_as_flag(part) if isinstance(part, Mention) else part for part in message.parts)


def _as_flag(mention: Mention) -> str:
    """Spell `l2` as --l2, `model='fm'` as --model fm, and `early_stop=False` as --no-early-stop."""
    name, value = mention
    hyphenated = name.replace("_", "-")
    if value is False:
        return f"--no-{hyphenated}"
    flag = _FLAGS.get(name, f"--{hyphenated}")
    if value is None or value is True:
        return flag
    if isinstance(value, dict):
        return " ".join(f"{flag} {_quote(f'{key}={item}')}" for key, item in value.items())
    return f"{flag} {_quote(str(value))}"


def _quote(argument: str) -> str:
    return argument if _NEEDS_NO_QUOTES.fullmatch(argument) else f"'{argument}'"
