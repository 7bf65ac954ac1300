"""A checkpoint's time-stamps.

A token that is not for this checkpoint, or whose signature is wrong, is tampering. A sound token that
leads to no root that the verifier chose is neither that nor verified: it is not checked.
"""

from dataclasses import dataclass

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.note import Checkpoint
from firsthand_proto.text import to_us
from firsthand_proto.trust import Trust
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.result import Stamped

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


def check_stamps(
    checkpoint: Checkpoint, stamps: tuple[Stamp, ...], trust: Trust, notes: Notes
) -> Stamped | None:
    """The best of those that verify: independent before local, then the earliest."""
    verified = []
    for stamp in stamps:
        with notes.checking("bad_stamp", f"A time-stamp of checkpoint {checkpoint.size}"):
            if stamped := _check_stamp(stamp, checkpoint.digest(), trust):
                verified.append(stamped)
    return min(verified, key=lambda stamped: (not stamped.independent, stamped.time_us), default=None)


def _check_stamp(stamp: Stamp, digest: bytes, trust: Trust) -> Stamped | None:
    # Imported late: whoever needs only the verifier's types does not pay for ASN.1.
    from firsthand_proto.timestamp import verify_timestamp
    from firsthand_proto.timestamp_token import Token, asn1_errors

    roots = [root.encode() for root in trust.authority_roots]
    try:
        timestamp = verify_timestamp(stamp.response, digest, roots, stamp.nonce)
    except (FormatError, VerificationError):
        with asn1_errors("the token"):
            token = Token(stamp.response)
            token.check_answers(digest, stamp.nonce)
            if token.certificates:
                token.check_signature()
        return None
    return Stamped(timestamp.authority, to_us(timestamp.time), timestamp.independent)
