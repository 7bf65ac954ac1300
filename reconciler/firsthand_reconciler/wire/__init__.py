"""Reads the model witness's exact bytes as conversations. One module a model API."""

from firsthand_reconciler.wire.chain import exchanges, tunnels
from firsthand_reconciler.wire.exchange import parse_exchange
from firsthand_reconciler.wire.types import Exchange, Item, Message, Tunnel

__all__ = ["Exchange", "Item", "Message", "Tunnel", "exchanges", "parse_exchange", "tunnels"]
