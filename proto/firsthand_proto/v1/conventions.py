"""What client and server agree on beside the messages themselves."""

import ipaddress

from firsthand_proto.events import MAX_PAYLOAD_BYTES

DEFAULT_PORT = 7455
GATEWAY_PORT = 7456
MAX_MESSAGE_BYTES = MAX_PAYLOAD_BYTES + (4 << 20)
MAX_REQUEST_EVENTS = 10_000
MAX_ENTRY_BYTES = 48 << 20  # of a run in the index
MAX_QUERY_TOKENS = 100_000
ATTEND_SECONDS = 2.0  # between a writer's calls of AttendRuns
AUTHORITY_INTERVAL_SECONDS = 15.0  # between requests to a time-stamping authority, as Sectigo asks
LEDGER_TRAILER = "firsthand-ledger"  # the SHA-256 of its origin, for a caller that has sent no token
RUN_TRAILER = "firsthand-run"
RETRY_TRAILER = "firsthand-retry-ms"


def is_local(address: str) -> bool:
    """Whether plaintext to `host:port` or `unix:PATH` stays on this machine."""
    host = address.rpartition(":")[0].strip("[]")
    if address.startswith("unix:") or host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
