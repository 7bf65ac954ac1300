"""Gets a digest time-stamped by the first of several authorities that gives a sound answer."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from firsthand_ledger.endpoint import Endpoint, TimedOutError
from firsthand_ledger.tsa.local import LocalAuthority
from firsthand_proto.errors import FirsthandError, UnreachableError, VerificationError

if TYPE_CHECKING:
    from firsthand_ledger.tsa.turns import Turns

LOCAL = "local"

_RETRY_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Stamp:
    authority: str  # "local", or the URL without credentials or query
    nonce: int  # below 2**63, to fit a bigint
    response: bytes
    independent: bool
    is_paced: bool = False  # its authority may not be asked again at once


class NotYetError(UnreachableError):
    """The authority that is to be asked has its next turn in so many seconds."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"the authority may not be asked for another {seconds:.0f} s")
        self.seconds = seconds


class _BusyError(UnreachableError):
    """An authority has said when to come back."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(f"{message}, and asked for a pause of {seconds:.0f} s")
        self.seconds = seconds


_NO_RETRY = (TimedOutError, _BusyError)


class Stamper:
    """With URLs it never falls back to `local`: unstamped time is better than a stamp that only looks good.

    `roots` (certificate files' contents) make it also refuse a token that would not verify against them.
    With `turns` it keeps to each authority's pace.
    """

    def __init__(
        self,
        urls: Sequence[str],
        local: LocalAuthority | None = None,
        *,
        roots: Sequence[bytes] = (),
        turns: "Turns | None" = None,
        timeout: float = 5.0,
        attempts: int = 2,
    ) -> None:
        if not urls and local is None:
            raise FirsthandError("there is no time-stamping authority; name one with --tsa URL")
        self._endpoints = [Endpoint(url) for url in urls]
        self._local = None if urls else local
        self._roots, self._timeout, self._attempts = roots, timeout, attempts
        self._turns = turns
        self.interval = turns.interval if turns and urls else 0

    def stamp(self, digest: bytes) -> Stamp:
        """Stamps a SHA-256 digest. Blocks, and raises UnreachableError if every authority fails.

        An authority that works is not passed over because its turn has not come: that raises NotYetError.
        """
        if self._local:
            nonce = _new_nonce()
            return Stamp(LOCAL, nonce, self._local.stamp(digest, nonce), independent=False)
        failures: dict[Endpoint, FirsthandError] = {}
        for attempt in range(self._attempts):
            # One that stalled has had its share of the caller's time.
            for endpoint in [e for e in self._endpoints if not isinstance(failures.get(e), _NO_RETRY)]:
                time.sleep(attempt * _RETRY_PAUSE_SECONDS)
                try:
                    stamp = self._ask_in_turn(endpoint, digest)
                except NotYetError:
                    raise
                except FirsthandError as error:
                    failures.setdefault(endpoint, error)
                else:
                    self._endpoints = sorted(self._endpoints, key=lambda other: other is not endpoint)
                    return stamp
        causes = "; ".join(
            str(error) if isinstance(error, UnreachableError) else f"{endpoint}: {error}"
            for endpoint, error in failures.items()
        )
        raise UnreachableError(f"no authority gave a time-stamp ({causes})")

    def _ask_in_turn(self, endpoint: Endpoint, digest: bytes) -> Stamp:
        """An address on this machine is paced only once it turns out to speak for an independent authority."""
        if self._turns is None:
            return self._ask(endpoint, digest)
        if wait := self._turns.take(endpoint.host):
            if wait.has_failed:
                raise UnreachableError(
                    f"{endpoint} failed, and is left alone for another {wait.seconds:.0f} s"
                )
            raise NotYetError(wait.seconds)
        try:
            stamp = self._ask(endpoint, digest)
        except FirsthandError as error:
            asked_for = error.seconds if isinstance(error, _BusyError) else 0
            self._turns.end(
                endpoint.host, max(asked_for, 0 if endpoint.is_loopback else self.interval), has_failed=True
            )
            raise
        pause = self.interval if stamp.independent or not endpoint.is_loopback else 0
        self._turns.end(endpoint.host, pause, has_failed=False)
        return replace(stamp, is_paced=pause > 0)

    def _ask(self, endpoint: Endpoint, digest: bytes) -> Stamp:
        # Imported late: a run that uses the local authority never pays for it.
        import rfc3161ng

        from firsthand_proto.timestamp_token import MAX_TOKEN_BYTES

        nonce = _new_nonce()
        request = rfc3161ng.make_timestamp_request(
            digest=digest, hashname="sha256", include_tsa_certificate=True, nonce=nonce
        )
        body = rfc3161ng.encode_timestamp_request(request)
        reply = endpoint.post(body, "application/timestamp-query", self._timeout, MAX_TOKEN_BYTES)
        if reply.status != 200 and reply.retry_after:
            raise _BusyError(f"{endpoint} answered {reply}", reply.retry_after)
        if reply.status != 200:
            raise UnreachableError(f"{endpoint} answered {reply}")
        return Stamp(str(endpoint), nonce, reply.body, self._check(reply.body, digest, nonce))

    def _check(self, response: bytes, digest: bytes, nonce: int) -> bool:
        """Raises unless the response is sound, and says whether its signer is independent."""
        from firsthand_proto.timestamp import is_local_authority, verify_timestamp
        from firsthand_proto.timestamp_token import Token, asn1_errors

        if self._roots:
            return verify_timestamp(response, digest, self._roots, nonce).independent
        with asn1_errors("the reply"):
            token = Token(response)
            token.check_answers(digest, nonce)
            signer = token.check_signature()
            if not signer.not_valid_before <= token.time <= signer.not_valid_after:
                raise VerificationError("the signer's certificate was not valid at the time-stamp's time")
            return not is_local_authority(signer)


def _new_nonce() -> int:
    return secrets.randbits(63)
