"""A place model's settings, as flags."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from factorloom._cli.options import split_names, split_pairs
from factorloom._poi.params import SETTINGS, ModelSettings
from factorloom._runtime.parameters import COMMAND
from factorloom._runtime.wording import Mention, Message, join, message_of
from factorloom.errors import InputError

_OTHERS = typer.Option(
    "--set", metavar="NAME=VALUE", help="Any other setting of the model.", rich_help_panel=SETTINGS
)


@dataclass(frozen=True)
class SettingFlags:
    """The settings that have flags of their own, and --set for the rest."""

    settings: ModelSettings
    others: Annotated[list[str] | None, _OTHERS] = None

    def given(self, model: str) -> dict[str, Any]:
        """Return the settings that were given, checked against those of the named model."""
        from factorloom._poi.registry import model_class

        settings = asdict(self.settings)
        settings["slots"] = _slot_counts(self.settings.slots)
        for name, text in split_pairs(self.others, "--set", "NAME=VALUE").items():
            settings[name.replace("-", "_")] = setting_value(text)
        try:
            return model_class(model)(**settings).given
        except InputError as error:
            raise InputError(_with_set_names(message_of(error))) from None


def setting_value(text: str) -> Any:
    """Read a value of --set as JSON, or else as text."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _with_set_names(message: str) -> str:
    """Spell each setting that has no flag by its plain name, which is what --set takes."""
    if not isinstance(message, Message):
        return message
    has_flag = {entry.name for entry in ModelSettings.entries(COMMAND)}
    parts = []
    for part in message.parts:
        if not isinstance(part, Mention):
            parts.append(part)
        elif part.name in has_flag:
            parts.append(Message("`{name}`", name=part.name))
        else:
            parts.append(part.name)
    return join("", parts)


def _slot_counts(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(count) for count in split_names([text])]
    except ValueError:
        raise InputError(f"--slots takes counts such as 24 or 24,8,4, not {text!r}") from None
