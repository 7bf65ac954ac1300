"""The model witness: a proxy that relays a harness's model traffic and records its exact bytes."""

from firsthand.run.witness.proxy.credentials import ProviderKey, public_url
from firsthand.run.witness.proxy.routes import Route
from firsthand.run.witness.proxy.server import Proxy

__all__ = ["ProviderKey", "Proxy", "Route", "public_url"]
