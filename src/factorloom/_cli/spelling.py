"""The library's messages name parameters as Python does. Here they become flags."""

import re

_NAMED = re.compile(r"""`([a-z][a-z0-9_]*)(?:=["']?([^`"']*)["']?)?`""")
_FLAGS = {"n_factors": "--factors", "random_state": "--seed", "columns": "--column", "k": "-k"}


def with_flags(message: str) -> str:
    """`l2` is shown as --l2, `model="fm"` as --model fm, and `early_stop=False` as --no-early-stop."""

    def flag(named: re.Match[str]) -> str:
        name, value = named.groups()
        spelled = _FLAGS.get(name) or ("--no-" if value == "False" else "--") + name.replace("_", "-")
        return spelled if value in (None, "True", "False") else f"{spelled} {value}"

    return _NAMED.sub(flag, message)
