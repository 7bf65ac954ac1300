"""Gets a digest time-stamped by the first of several authorities that gives a sound answer."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from firsthand_ledger.endpoint import Endpoint, TimedOutError
from firsthand_ledger.tsa.local import LocalAuthority
from firsthand_proto.errors import FirsthandError, UnreachableError, VerificationError

LOCAL = "local"

_RETRY_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Stamp:
    authority: str  # "local", or the URL without credentials or query
    nonce: int  # below 2**63, to fit a bigint
    response: bytes
    independent: bool


class Stamper:
    """With URLs it never falls back to `local`: unstamped time is better than a stamp that only looks good.

    `roots` (certificate files' contents) make it also refuse a token that would not verify against them.
    """

    def __init__(
        self,
        urls: Sequence[str],
        local: LocalAuthority | None = None,
        *,
        roots: Sequence[bytes] = (),
        timeout: float = 5.0,
        attempts: int = 2,
    ) -> None:
        if not urls and local is None:
            raise FirsthandError("there is no time-stamping authority; name one with --tsa URL")
        self._endpoints = [Endpoint(url) for url in urls]
        self._local = None if urls else local
        self._roots, self._timeout, self._attempts = roots, timeout, attempts

    def stamp(self, digest: bytes) -> Stamp:
        """Stamps a SHA-256 digest. Blocks, and raises UnreachableError if every authority fails."""
        if self._local:
            nonce = _new_nonce()
            return Stamp(LOCAL, nonce, self._local.stamp(digest, nonce), independent=False)
        failures: dict[Endpoint, FirsthandError] = {}
        for attempt in range(self._attempts):
            # One that stalled has had its share of the caller's time.
            for endpoint in [e for e in self._endpoints if not isinstance(failures.get(e), TimedOutError)]:
                time.sleep(attempt * _RETRY_PAUSE_SECONDS)
                try:
                    stamp = self._ask(endpoint, digest)
                except FirsthandError as error:
                    failures[endpoint] = error
                else:
                    self._endpoints = sorted(self._endpoints, key=lambda other: other is not endpoint)
                    return stamp
        causes = "; ".join(
            str(error) if isinstance(error, UnreachableError) else f"{endpoint}: {error}"
            for endpoint, error in failures.items()
        )
        raise UnreachableError(f"no authority gave a time-stamp ({causes})")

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
