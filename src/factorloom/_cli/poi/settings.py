"""A place model's settings, as flags."""

import json
import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from factorloom._cli.options import split_names, split_pairs
from factorloom._poi.params import SETTINGS, ModelSettings
from factorloom._runtime.parameters import COMMAND
from factorloom.errors import InputError

_OTHERS = typer.Option(
    "--set", metavar="NAME=VALUE", help="Any other setting of the model.", rich_help_panel=SETTINGS
)


@dataclass(frozen=True)
class SettingFlags:
    settings: ModelSettings
    others: Annotated[list[str] | None, _OTHERS] = None

    def given(self, model: str) -> dict[str, Any]:
        """The settings that were given, checked against the named model's."""
        from factorloom._poi.registry import model_class

        settings = asdict(self.settings) | {"slots": _slot_counts(self.settings.slots)}
        others = split_pairs(self.others, "--set", "NAME=VALUE")
        settings |= {name.replace("-", "_"): setting_value(text) for name, text in others.items()}
        try:
            return model_class(model)(**settings).given
        except InputError as error:  # A setting that has no flag keeps the name that --set takes.
            flagged = {entry.name for entry in ModelSettings.entries(COMMAND)}
            raise InputError(
                re.sub(r"`(\w+)`", lambda name: name[name[1] not in flagged], str(error))
            ) from None


def setting_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _slot_counts(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(count) for count in split_names([text])]
    except ValueError:
        raise InputError(f"--slots takes counts such as 24 or 24,8,4, not {text!r}") from None
