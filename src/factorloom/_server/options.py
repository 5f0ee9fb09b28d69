"""Who may call the server, and whom its page may call."""

import ipaddress
import re
from dataclasses import dataclass

from factorloom._runtime.wording import Message
from factorloom.errors import InputError

OPEN_STREET_MAP = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"


@dataclass(frozen=True)
class Access:
    token: str | None = None
    local_only: bool = (
        True  # Refuse other host names, by which a web page could reach a server on loopback.
    )
    tiles: str = OPEN_STREET_MAP


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def tile_origin(template: str) -> str:
    found = re.match(r"(https?://[A-Za-z0-9.-]+(?::[0-9]+)?)/", template)
    if not found or set(re.findall(r"\{.*?\}", template)) != {"{x}", "{y}", "{z}"}:
        raise InputError(
            Message(
                "`tiles` takes an address like {open_street_map}, not {template!r}",
                open_street_map=OPEN_STREET_MAP,
                template=template[:200],
            )
        )
    return found[1]
