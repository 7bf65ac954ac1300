"""The model witness: a proxy that relays a harness's model traffic and records its exact bytes."""

from firsthand.witness.proxy.credentials import ProviderKey, public_url
from firsthand.witness.proxy.routes import Route
from firsthand.witness.proxy.server import Proxy

__all__ = ["ProviderKey", "Proxy", "Route", "public_url"]
