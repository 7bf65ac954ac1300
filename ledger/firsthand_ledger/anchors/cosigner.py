"""Anchors with a cosigner that speaks c2sp.org/tlog-witness."""

from firsthand_ledger.anchors.target import ConflictError, Log, origin_hash, rollback, size_of, tidy_note
from firsthand_ledger.endpoint import Endpoint, Reply
from firsthand_proto.errors import FirsthandError, FormatError, RefusedError, UnreachableError
from firsthand_proto.note import MAX_NOTE_BYTES, KeyType, NoteKey, encode_base64, verify_note

_TIMEOUT_SECONDS = 15
_ATTEMPTS = 5


class Cosigner:
    def __init__(self, url: str, key: NoteKey) -> None:
        if key.type is not KeyType.COSIGNATURE:
            raise FormatError(f"{key.name} is a log's key; give the cosigner's own verifier key (type 4)")
        self._endpoint, self.key = Endpoint(url), key
        self._size = 0  # A guess. The cosigner corrects a wrong one.

    @property
    def name(self) -> str:
        return str(self._endpoint)

    def read(self, origin: str) -> list[bytes]:
        return read_published(self._endpoint, origin)

    def publish(self, log: Log) -> bytes:
        for _ in range(_ATTEMPTS):
            note = log.latest_extending([])
            old, new = self._size, size_of(note)
            if old > new:
                self._size = 0
                raise rollback(old, new)
            proof = "".join(f"{encode_base64(value)}\n" for value in log.proof(old, new))
            request = f"old {old}\n{proof}\n".encode() + note
            reply = self._endpoint.below("add-checkpoint").post(
                request, "text/plain", _TIMEOUT_SECONDS, MAX_NOTE_BYTES
            )
            if reply.status == 200:
                self._size = new
                return self._cosigned(note, reply.body)
            self._size = self._stated_size(reply, old, log.origin)
        raise UnreachableError(f"{self.name} moved on {_ATTEMPTS} times while it was being asked")

    def _stated_size(self, reply: Reply, old: int, origin: str) -> int:
        """The size that a refusal says to prove from. Any other refusal raises."""
        if reply.status in (403, 404):
            raise RefusedError(
                f"{self.name} does not know the log {origin} or its present key ({reply}); "
                "give its operator what `firsthand anchor --print-key` prints"
            )
        stated = reply.body.strip()
        if reply.status == 409 and stated.isdigit() and len(stated) < 20 and int(stated) != old:
            return int(stated)
        # Version 1.0 of the protocol answers a fork of the same size with 409, and later ones with 422.
        if reply.status in (409, 422):
            raise ConflictError(f"the log has forked from the {old} leaves that the cosigner saw ({reply})")
        raise UnreachableError(f"{self.name} answered {reply}")

    def _cosigned(self, note: bytes, lines: bytes) -> bytes:
        try:
            verified = verify_note(note + lines, [self.key])
        except FirsthandError as error:
            raise RefusedError(f"{self.name} gave no cosignature by {self.key.name}: {error}") from None
        return note + b"".join(signature.line() for signature in verified.signatures)


def read_published(prefix: Endpoint, origin: str) -> list[bytes]:
    """The newest checkpoint under a cosigner's monitoring prefix, or in an anchor folder on the web."""
    is_file = str(prefix).endswith("checkpoint")
    endpoint = prefix if is_file else prefix.below(f"{origin_hash(origin)}/checkpoint")
    reply = endpoint.get(_TIMEOUT_SECONDS, MAX_NOTE_BYTES)
    if reply.status != 200:
        raise UnreachableError(f"{endpoint} answered {reply}")
    return [tidy_note(reply.body, endpoint)]
