"""Hosts and ports that come from files and programs, and so are checked before anything is opened."""

import ipaddress
import re
from typing import NamedTuple, Self
from urllib.parse import urlsplit

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")

_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}")
_USUAL_PORTS = {"http": 80, "https": 443}


class Endpoint(NamedTuple):
    """One host and one port."""

    host: str
    port: int

    @classmethod
    def of_url(cls, url: str) -> Self | None:
        """None unless it is an http or https address of a plain host. A password in it goes no further."""
        try:
            parts = urlsplit(url.strip())
            scheme = parts.scheme.rpartition("+")[2]  # as in sparse+https
            found = cls((parts.hostname or "").rstrip("."), parts.port or _USUAL_PORTS.get(scheme, 0))
        except ValueError:
            return None
        return found if scheme in _USUAL_PORTS and is_plain_host(found.host) else None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_plain_host(host: str) -> bool:
    """Whether it is one host's name or address, which a shell or ssh would take for nothing else.

    An address of the link is not: that is where a cloud machine's credentials are.
    """
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(_NAME.fullmatch(host))
    address = getattr(address, "ipv4_mapped", None) or address
    return not address.is_link_local and "%" not in host
