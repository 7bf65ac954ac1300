"""The record follower: copies the harness's own record into the ledger while it is being written."""

from firsthand.run.witness.follower.follower import Follower
from firsthand.run.witness.follower.place import Earlier, RecordPlace
from firsthand.run.witness.follower.traffic import Traffic

__all__ = ["Earlier", "Follower", "RecordPlace", "Traffic"]
