"""Reads the model witness's exact bytes as conversations. One module a model API."""

from firsthand_reconciler.wire.chain import exchanges
from firsthand_reconciler.wire.exchange import parse_exchange
from firsthand_reconciler.wire.notes import service_calls, tunnels
from firsthand_reconciler.wire.types import Exchange, Item, Message, ServiceCall, Tunnel

__all__ = [
    "Exchange",
    "Item",
    "Message",
    "ServiceCall",
    "Tunnel",
    "exchanges",
    "parse_exchange",
    "service_calls",
    "tunnels",
]
