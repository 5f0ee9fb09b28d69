"""The library's messages name parameters as Python does. Here they become flags."""

import re

_NAMED = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")
_PAIR = re.compile(r"'(.*?)': '(.*?)'")
_FLAGS = {
    "n_factors": "--factors",
    "random_state": "--seed",
    "columns": "--column",
    "k": "-k",
    "features": "--feature",
}


def with_flags(message: str) -> str:
    """`l2` is shown as --l2, `model='fm'` as --model fm, and `early_stop=False` as --no-early-stop."""
    return _NAMED.sub(lambda named: _flag(*named.groups()), message)


def _flag(name: str, value: str | None) -> str:
    flag = _FLAGS.get(name) or ("--no-" if value == "False" else "--") + name.replace("_", "-")
    if value is None or value in ("True", "False"):
        return flag
    values = map("=".join, _PAIR.findall(value)) if value.startswith("{") else [value.strip("'\"")]
    return " ".join(
        f"{flag} {each}" if re.fullmatch(r"\w[\w=.-]*", each) else f"{flag} '{each}'"
        for each in values
    )
