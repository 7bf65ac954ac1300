"""Reads the model witness's exact bytes as conversations. One module a model API."""

from firsthand_reconciler.wire.types import Exchange, Item, Message

__all__ = ["Exchange", "Item", "Message"]
