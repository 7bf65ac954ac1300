"""The log's leaves. None holds a payload, a run's name or a label, so the log can be shown to strangers.

Enrolments, revocations, successions and closings are logged as their `Signed` encoding.
"""

from dataclasses import dataclass

from firsthand_proto.errors import FormatError
from firsthand_proto.layout import Record
from firsthand_proto.statements import (
    Closing,
    Enrolment,
    Head,
    Manifest,
    Revocation,
    Signed,
    Succession,
    TeamEnrolment,
)


@dataclass(frozen=True)
class Opening(Record):
    NAME = "opening"
    run: str
    opener: str
    writers: tuple[str, ...]

    @classmethod
    def of(cls, manifest: Manifest) -> "Opening":
        return cls(manifest.run, manifest.opener, tuple(member.name for member in manifest.writers))


@dataclass(frozen=True)
class SealedHead(Record):
    NAME = "sealed-head"
    run: str
    head: Head


Entry = Opening | SealedHead | Closing | Enrolment | Revocation | Succession


def read_leaf(data: bytes) -> tuple[Entry, Signed | None]:
    """What a leaf says, and the signature that it carries, unchecked."""
    if Opening.matches(data):
        return Opening.decode(data), None
    if SealedHead.matches(data):
        return SealedHead.decode(data), None
    signed = Signed.decode(data)
    for shape in (Closing, Enrolment, TeamEnrolment, Revocation, Succession):
        if shape.matches(signed.body):
            return shape.decode(signed.body), signed
    raise FormatError("a leaf of a kind that this version does not know")
