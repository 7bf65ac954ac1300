"""Receipts on this host whose ledger is nowhere to be found."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firsthand.home import Home
from firsthand.sdk.known import recall
from firsthand_ledger.credentials import saved_credentials
from firsthand_proto.errors import FormatError
from firsthand_proto.layout import MAX_RECORD_BYTES
from firsthand_proto.statements import Receipt, Signed


@dataclass(frozen=True)
class Stray:
    """The receipts that one lost ledger gave."""

    origin: str
    folder: Path
    runs: tuple[str, ...]

    @property
    def sentence(self) -> str:
        """What is here, what it means, and what to do."""
        first = f"run {self.runs[0][:12]}"
        held = (
            f"a receipt for {first}" if len(self.runs) == 1 else f"{len(self.runs):,} receipts ({first}, ...)"
        )
        return (
            f"This host holds {held} from ledger {self.origin}, and cannot find that ledger: it was deleted or "
            "replaced, or it is a shared one that FIRSTHAND_SERVER must name. "
            f"Once you have accounted for that, move {self.folder} away."
        )


def strays(home: Home, origin: str = "", server: str = "") -> list[Stray]:
    """Leaves out the ledger `origin`, which answers at `server`, and others that this host can still reach."""
    found = []
    for folder in sorted(home.all_receipts.glob("*")):
        files = sorted(folder.glob("[!.]*.receipt"))
        if not files or (origin and folder == home.receipts(origin)):
            continue
        giver = _giver(files)
        if not _is_elsewhere(home, giver, server):
            found.append(Stray(giver, folder, tuple(file.stem for file in files)))
    return found


def read_receipt(file: Path) -> bytes:
    """At most a byte more than a receipt can hold, which is enough to refuse it."""
    with file.open("rb") as stream:
        return stream.read(MAX_RECORD_BYTES + 1)


def _giver(files: list[Path]) -> str:
    for file in files:
        with suppress(FormatError, OSError):
            return Signed.decode(read_receipt(file)).read(Receipt).ledger
    return "(unreadable)"


def _is_elsewhere(home: Home, origin: str, server: str) -> bool:
    if origin == home.embedded_origin():
        return True
    if last_server := recall(home, origin).server:
        return last_server != server  # if not, another ledger has taken its place
    return any(saved.ledger == origin for saved in saved_credentials(home.root / "credentials").values())
