"""A checkpoint's time-stamps.

A token that is not for this checkpoint, or whose signature is wrong, is tampering. A sound token that
leads to no root that the verifier chose is neither that nor verified: it is not checked.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.note import Checkpoint
from firsthand_proto.text import to_us
from firsthand_proto.trust import Trust
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.result import Stamped

if TYPE_CHECKING:
    from firsthand_proto.timestamp import TimestampVerifier

ROOT_ADVICE = "If you trust the authority, give its root with --ca FILE or `firsthand trust add-root FILE`."


@dataclass(frozen=True)
class Stamp:
    nonce: int
    response: bytes


@dataclass(frozen=True)
class SignedCheckpoint:
    size: int
    note: bytes
    stamps: tuple[Stamp, ...] = ()


class StampCheck:
    """One for all of a ledger's checkpoints, whose stamps come from the same few authorities."""

    def __init__(self, trust: Trust, notes: Notes) -> None:
        self._trust, self._notes = trust, notes

    def check(self, checkpoint: Checkpoint, stamps: tuple[Stamp, ...]) -> Stamped | None:
        """The best of those that verify: independent before local, then the earliest."""
        verified = []
        for stamp in stamps:
            with self._notes.checking("bad_stamp", f"A time-stamp of checkpoint {checkpoint.size}"):
                if stamped := self._check_one(stamp, checkpoint.digest()):
                    verified.append(stamped)
        return min(verified, key=lambda stamped: (not stamped.independent, stamped.time_us), default=None)

    @cached_property
    def _verifier(self) -> "TimestampVerifier":
        # Imported late: whoever needs only the verifier's types does not pay for ASN.1.
        from firsthand_proto.timestamp import TimestampVerifier

        try:
            return TimestampVerifier(root.encode() for root in self._trust.authority_roots)
        except FormatError:  # a damaged root says nothing against a token
            return TimestampVerifier(())

    def _check_one(self, stamp: Stamp, digest: bytes) -> Stamped | None:
        from firsthand_proto.timestamp_token import asn1_errors

        try:
            timestamp = self._verifier.verify(stamp.response, digest, stamp.nonce)
        except (FormatError, VerificationError):
            with asn1_errors("the token"):
                token = self._verifier.parse(stamp.response)
                token.check_answers(digest, stamp.nonce)
                if token.certificates:
                    token.check_signature()
            return None
        return Stamped(timestamp.authority, to_us(timestamp.time), timestamp.independent)
