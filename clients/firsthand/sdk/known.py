"""What this host last learnt from a ledger. It is a convenience, so losing it loses no evidence."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from firsthand.home import Home
from firsthand_ledger.files import write_private


@dataclass(frozen=True)
class Known:
    """Where a ledger answered (nowhere, if embedded), and each accepted writer's largest event."""

    server: str = ""
    writers: dict[str, int] = field(default_factory=dict)


def recall(home: Home, origin: str) -> Known:
    """Empty if nothing is known, or the file is damaged."""
    try:
        return Known(**json.loads(home.known(origin).read_bytes()))
    except (OSError, ValueError, TypeError):
        return Known()


def remember(home: Home, origin: str, known: Known) -> None:
    """Writes only what is new, and carries on if the home is read-only."""
    if known != recall(home, origin):
        with suppress(OSError):
            write_private(home.known(origin), json.dumps(asdict(known)).encode())
