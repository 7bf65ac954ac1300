"""What is kept outside the ledger, and can be held against it: receipts and anchors."""

import re
from collections.abc import Iterable
from pathlib import Path

from firsthand.home import Home
from firsthand.sdk.receipts import read_receipt
from firsthand_proto.bundle import checkpoints_in
from firsthand_proto.errors import FormatError, UnreachableError
from firsthand_proto.note import parse_checkpoint
from firsthand_proto.verify.anchors import Anchored
from firsthand_proto.verify.notes import Notes

_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|(?<=.)\?.*")


def read_receipts(home: Home, origin: str, prefix: str = "") -> dict[str, bytes]:
    """By run, for the runs whose id starts with `prefix`, which is hex."""
    folder = home.receipts(origin)
    files = [folder / f"{prefix}.receipt"] if len(prefix) == 64 else sorted(folder.glob(f"{prefix}*.receipt"))
    return {
        file.stem: read_receipt(file) for file in files if file.is_file() and not file.name.startswith(".")
    }


def named_anchors(targets: Iterable[str], origin: str) -> list[Anchored]:
    """Raises if one cannot be read: the user asked for exactly this check."""
    return [anchored for target in targets for anchored in _read_anchor(target, origin)]


def remembered_anchors(home: Home, origin: str, notes: Notes) -> list[Anchored]:
    """Wherever this host has anchored, and its monitor's checkpoint. One that cannot be read is a gap, never a pass."""
    from firsthand_ledger.anchors import remembered_targets
    from firsthand_ledger.anchors.target import origin_hash

    anchors, targets = [], remembered_targets(home.root, origin)
    if (monitored := home.root / "monitor" / origin_hash(origin) / "checkpoint").exists():
        targets.append(str(monitored))
    for target in targets:
        try:
            anchors += _read_anchor(target, origin)
        except (UnreachableError, FormatError, OSError) as error:
            notes.gap("anchor_not_checked", f"An anchor of this host could not be read: {error}.")
    return anchors


def _read_anchor(target: str, origin: str) -> list[Anchored]:
    from firsthand_ledger.anchors import read_anchors

    name = _CREDENTIALS.sub("", target) if "://" in target else target
    if target.lower().endswith(".zip"):
        with Path(target).open("rb") as file:
            notes = checkpoints_in(file)
    else:
        notes = read_anchors(target, origin)
    checkpoints = {note: parse_checkpoint(note) for note in notes}
    if not any(checkpoint.origin == origin for checkpoint in checkpoints.values()):
        raise FormatError(f"{name} holds no checkpoint of the log {origin}")
    return [Anchored(name, checkpoint.size, note) for note, checkpoint in checkpoints.items()]
