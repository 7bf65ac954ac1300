"""Whether settings may name a server: the user has named its address, and it shows the keys that are pinned.

A ledger's name and keys are public, so any server can show them. It can also pass a challenge on to the real one.
So nothing that a server says can earn it a token.
"""

from collections.abc import Iterable
from contextlib import closing
from hashlib import sha256
from typing import Any

import grpc

from firsthand.auditing.evidence.fetching import claims_of
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.home import Home
from firsthand.sdk.channel import Server, is_passing, unreachable
from firsthand.sdk.known import recall
from firsthand.sdk.ledger import connect
from firsthand_ledger.credentials import saved_credentials
from firsthand_proto.errors import FirsthandError
from firsthand_proto.text import split_addresses
from firsthand_proto.v1.conventions import LEDGER_TRAILER
from firsthand_proto.v1.ledger_pb2 import GetWriterRequest

_SECONDS_TO_ANSWER = 10
_HOW_TO_PIN = "Get the ledger's trust file from its owner, and type: firsthand trust import FILE"


def require_pinned(addresses: str, home: Home, named_by_user: Iterable[str]) -> None:
    """Calls no server unless the user has named all of them, or this host's last run went there."""
    saved = {**saved_credentials(home.credentials), **saved_credentials(home.embedded_credentials)}
    origins = {credential.ledger for credential in saved.values()}
    wanted = split_addresses(addresses) or [addresses]
    _require_named(wanted, [*named_by_user, *(recall(home, origin).server for origin in origins)])
    ours = {sha256(origin.encode()).hexdigest() for origin in origins}
    for address in wanted:
        if not ours or _ledger_named_by(address) not in ours:
            raise FirsthandError(
                f"settings can name only a server whose trust is pinned, and {address} does not serve a ledger "
                f"that this host has credentials for. {_HOW_TO_PIN}"
            )
        with connect(address, home) as ledger:
            claimed = claims_of(ledger)
        pinned = TrustStore(home=home).find(claimed)
        if pinned is None or pinned.pins != claimed.pins:
            raise FirsthandError(
                f"settings can name only a server whose trust is pinned, and the keys of {address} are not. "
                f"{_HOW_TO_PIN}"
            )


def _require_named(wanted: Iterable[str], named: Iterable[str]) -> None:
    known = {address for addresses in named for address in split_addresses(addresses)}
    if unknown := [address for address in wanted if address not in known]:
        raise FirsthandError(
            f"settings can name only a server whose trust is pinned, and you have never named {unknown[0]} yourself. "
            "It would get your credentials and your runs. Get the ledger's address and trust file from its owner, "
            "not from the project, and type: firsthand trust import FILE && firsthand approve --server HOST:PORT"
        )


def _ledger_named_by(address: str) -> str | None:
    """A server says so when it refuses a call that has no token."""
    server = Server(address)
    with closing(server.channel):
        try:
            server.calls["GetWriter"](GetWriterRequest(), timeout=_SECONDS_TO_ANSWER)
        except grpc.RpcError as error:
            if is_passing(error):
                raise unreachable(server, error) from None
            trailers: Any = error.trailing_metadata() or ()
            named: str | None = dict(trailers).get(LEDGER_TRAILER)
            return named
    return None
