"""Time-stamping (RFC 3161): the client that asks authorities, and the bundled local authority."""

from firsthand_ledger.tsa.local import LocalAuthority
from firsthand_ledger.tsa.stamper import NotYetError, Stamp, Stamper

__all__ = ["LocalAuthority", "NotYetError", "Stamp", "Stamper"]
