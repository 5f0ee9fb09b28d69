"""Who may call the server, which other host its page may call, and where it stores changes."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

from factorloom._runtime.wording import Message
from factorloom.errors import InputError

OPEN_STREET_MAP = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"


@dataclass(frozen=True)
class Access:
    token: str | None = None
    # Whether to refuse other host names, through which a web page could reach a local server.
    local_only: bool = True
    tiles: str = OPEN_STREET_MAP
    store: Path | None = None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def tile_origin(template: str) -> str:
    """Check the URL template of the map's tiles, and return its scheme, host and port."""
    origin = re.match(r"(https?://[A-Za-z0-9.-]+(?::[0-9]+)?)/", template)
    placeholders = set(re.findall(r"\{.*?\}", template))
    if not origin or placeholders != {"{x}", "{y}", "{z}"}:
        raise InputError(
            Message(
                "`tiles` takes an address like {example}, not {given!r}",
                example=OPEN_STREET_MAP,
                given=template[:200],
            )
        )
    return origin[1]
