"""What every place that holds checkpoints has in common."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Protocol

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.note import Checkpoint, parse_checkpoint, verify_extension
from firsthand_proto.text import decode_text


class ConflictError(VerificationError):
    """The log is not the one that an anchor holds."""


@dataclass(frozen=True)
class Log:
    """As much of a ledger as anchoring needs."""

    origin: str
    latest: Callable[[], bytes]
    verify: Callable[[bytes], Checkpoint]
    prove_consistency: Callable[[int, int], Sequence[bytes]]

    def latest_extending(self, held: Iterable[bytes]) -> bytes:
        """The newest checkpoint, if it extends all of these.

        They are read before it is, so one that another publisher has just added cannot look like a rollback.
        """
        notes = list(held)
        note = self.latest()
        try:
            earlier = [self.verify(note) for note in notes]
        except VerificationError as error:
            raise ConflictError(f"what is anchored was not signed by this log ({error})") from None
        newest = self.verify(note)
        for anchored in earlier:
            if anchored.size > newest.size:
                raise rollback(anchored.size, newest.size)
            try:
                verify_extension(anchored, newest, self.proof(anchored.size, newest.size))
            except VerificationError as error:
                raise ConflictError(f"the log has forked from what is anchored: {error}") from None
        return note

    def proof(self, old: int, new: int) -> Sequence[bytes]:
        return self.prove_consistency(old, new) if 0 < old < new else []


class Target(Protocol):
    @property
    def name(self) -> str:
        """How `read_anchors` finds it again. It holds no credentials."""

    def read(self, origin: str) -> list[bytes]:
        """The checkpoints of this log that it holds, unverified."""

    def publish(self, log: Log) -> bytes:
        """Adds the newest checkpoint and returns it, or raises ConflictError and adds nothing."""


def rollback(anchored: int, present: int) -> ConflictError:
    return ConflictError(f"the log was rolled back: it has {present} leaves, and {anchored} are anchored")


def origin_hash(origin: str) -> str:
    """A log's folder name, the same as in a cosigner's monitoring URL."""
    return sha256(origin.encode()).hexdigest()


def tidy_note(saved: bytes, where: object) -> bytes:
    """Undoes what editors, mail and version control do to a text file. The signature decides the rest."""
    try:
        lines = decode_text(saved).replace("\r\n", "\n").replace("\r", "\n").strip().split("\n")
        note = "".join(f"{line.strip()}\n" for line in lines).encode()
        parse_checkpoint(note)
    except FormatError as error:
        raise FormatError(f"{where} is not a checkpoint: {error}") from None
    return note


def size_of(note: bytes) -> int:
    return parse_checkpoint(note).size


def largest(notes: Sequence[bytes]) -> list[bytes]:
    """Each publisher checked the checkpoint before its own, so these stand for all."""
    size = max(map(size_of, notes), default=0)
    return [note for note in notes if size_of(note) == size]
