"""Watermarks a trajectory while an agent makes it."""

from firsthand.marking.adapters.remote import RemoteMarker
from firsthand_reconciler.watermark.key import MarkKey
from firsthand_reconciler.watermark.marker import Marker

__all__ = ["MarkKey", "Marker", "RemoteMarker"]
