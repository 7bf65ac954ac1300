"""How an agent under `firsthand run` adds its own events: through the proxy, the one thing it can reach."""

from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Protocol
from urllib.parse import urlsplit

from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError
from firsthand_proto.events import END, Standing, check_kind
from firsthand_proto.layout import domain

PATH = "/_firsthand/events"

_DOMAIN = domain("inbox")
_TIMEOUT_SECONDS = 120


class _Chain(Protocol):
    def append(self, kind: str, payload: bytes) -> int: ...

    def flush(self) -> None: ...


def check_agent_kind(kind: str) -> None:
    """An agent shares its chain with the record follower, and must not be able to speak as it."""
    check_kind(kind)
    if kind == END or kind.startswith("record.") or not Standing.HARNESS.allows(kind):
        raise FormatError(
            f"the kind {kind!r} is reserved: `end`, `record.*`, `model.*`, `env.*` and `audit.*` are"
        )


class Inbox:
    def __init__(self, chain: _Chain) -> None:
        self._chain = chain

    def receive(self, body: bytes) -> None:
        """Blocks until the event is durable."""
        kind, separator, payload = body.removeprefix(_DOMAIN).partition(b"\0")
        if not body.startswith(_DOMAIN) or not separator:
            raise FormatError("not an event from the Firsthand SDK")
        check_agent_kind(kind.decode(errors="replace"))
        self._chain.append(kind.decode(), payload)
        self._chain.flush()


def post(proxy_url: str, kind: str, payload: bytes) -> None:
    url = urlsplit(proxy_url)
    connection = HTTPConnection(url.netloc, timeout=_TIMEOUT_SECONDS)
    try:
        connection.request("POST", url.path.rstrip("/") + PATH, _DOMAIN + kind.encode() + b"\0" + payload)
        response = connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise FirsthandError(f"the event was refused: {response.read(1000).decode(errors='replace')}")
    except (OSError, HTTPException) as error:
        raise UnreachableError(f"the run's proxy at {proxy_url} did not answer: {error}") from error
    finally:
        connection.close()
