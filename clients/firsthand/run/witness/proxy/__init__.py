"""The model witness: a proxy that relays a harness's model traffic and records its exact bytes."""

from typing import TYPE_CHECKING

from firsthand.run.witness.proxy.credentials import ProviderKey, public_url
from firsthand.run.witness.proxy.routes import Route, WitnessedHost

if TYPE_CHECKING:
    from firsthand.run.witness.proxy.server import Proxy

__all__ = ["ProviderKey", "Proxy", "Route", "WitnessedHost", "public_url"]


def __getattr__(name: str) -> object:
    """The server's libraries are slow to import, and planning a launch needs none of them."""
    if name != "Proxy":
        raise AttributeError(name)
    from firsthand.run.witness.proxy.server import Proxy

    return Proxy
