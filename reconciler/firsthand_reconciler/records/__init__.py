"""Reads the records that harnesses write."""

from firsthand_reconciler.records.record import Damage, Record

__all__ = ["Damage", "Record"]
