"""The log's leaves, sorted by what they are about. Whether they are in the tree is the caller's question."""

from collections import defaultdict
from dataclasses import dataclass, field

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.leaves import Opening, SealedHead, read_leaf
from firsthand_proto.statements import Closing, Head, Receipt, Signed
from firsthand_proto.trust import Trust
from firsthand_proto.verify.identities import Identities
from firsthand_proto.verify.notes import Notes


@dataclass(slots=True)
class RunLeaves:
    """What the log says of one run, by leaf index."""

    openings: dict[int, Opening] = field(default_factory=dict)
    heads: dict[int, Head] = field(default_factory=dict)
    closings: dict[int, Signed] = field(default_factory=dict)


class Logged:
    def __init__(self, trust: Trust, notes: Notes) -> None:
        self.identities = Identities(trust)
        self.runs: defaultdict[str, RunLeaves] = defaultdict(RunLeaves)
        self._notes = notes

    def add(self, index: int, data: bytes) -> None:
        """Leaves must come in the log's order."""
        with self._notes.checking("bad_leaf", f"Leaf {index} of the log"):
            entry, signed = read_leaf(data)
            if isinstance(entry, Opening):
                self.runs[entry.run].openings[index] = entry
            elif isinstance(entry, SealedHead):
                self.runs[entry.run].heads[index] = entry.head
            elif signed and isinstance(entry, Closing):
                self.runs[entry.run].closings[index] = signed
            elif signed and not isinstance(entry, Closing):
                self.identities.add(index, entry, signed)

    def check_receipt(self, run: str, encoded: bytes, notes: Notes) -> bool:
        """Whether the log keeps this promise. A damaged receipt is this host's fault, and proves nothing."""
        try:
            signed = Signed.decode(encoded)
            signed.verify()
            receipt = signed.read(Receipt)
        except (FormatError, VerificationError) as error:
            notes.gap("bad_receipt", f"This host's receipt for run {run} is damaged: {error}.")
            return False
        closing = self.runs.get(receipt.run, RunLeaves()).closings.get(receipt.leaf)
        if closing is None or closing.digest != receipt.closing:
            notes.tampered(
                "receipt_broken",
                f"The ledger gave a receipt for this run's closing at leaf {receipt.leaf}, and its log does "
                "not hold it there: the run was dropped or replaced, or an old backup was restored.",
            )
            return False
        if signed.key not in self.identities.log_keys(receipt.leaf + 1):
            notes.tampered("receipt_broken", "The run's receipt is not signed by a trusted log key.")
            return False
        return True
