"""The record follower: copies the harness's own record into the ledger while it is being written."""

from firsthand.witness.follower.follower import Follower
from firsthand.witness.follower.place import Earlier, RecordPlace
from firsthand.witness.follower.traffic import Traffic

__all__ = ["Earlier", "Follower", "RecordPlace", "Traffic"]
