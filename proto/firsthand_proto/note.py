"""C2SP signed notes (c2sp.org/signed-note), checkpoints (tlog-checkpoint) and cosignatures.

Signatures by unknown keys are ignored. A bad signature by a known key rejects the whole note.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.keys import SigningKey, verify_signature
from firsthand_proto.merkle import EMPTY_ROOT, HASH_BYTES, verify_consistency

MAX_NOTE_BYTES = 1 << 20
MAX_SIGNATURES = 100

_KEY_NAME = r"[^\s+]+"
_SIGNATURE_LINE = re.compile(rf"— ({_KEY_NAME}) (\S+)")
_VERIFIER_KEY = re.compile(rf"({_KEY_NAME})\+([0-9a-fA-F]{{8}})\+(\S+)")
_TREE_SIZE = re.compile("0|[1-9][0-9]{0,18}")
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f]")


class KeyType(IntEnum):
    ED25519 = 1
    ECDSA = 2
    COSIGNATURE = 4


@dataclass(frozen=True)
class Signature:
    name: str
    key_id: bytes
    value: bytes

    def line(self) -> bytes:
        return f"— {self.name} {encode_base64(self.key_id + self.value)}\n".encode()


@dataclass(frozen=True)
class NoteKey:
    """A named public key: 32 raw bytes, or a DER SubjectPublicKeyInfo for ECDSA."""

    name: str
    public: bytes
    type: KeyType = KeyType.ED25519

    @classmethod
    def parse(cls, text: str) -> "NoteKey":
        """Reads a verifier key, `name+id+key`."""
        match = _VERIFIER_KEY.fullmatch(text.strip())
        if not match:
            raise FormatError(f"{text[:200]!r} is not a verifier key, which looks like NAME+1a2b3c4d+BASE64")
        material = _decode_base64(match[3], "the verifier key")
        if material[0] not in list(KeyType):
            raise FormatError(f"key {match[1]} has type {material[0]}; Ed25519 and ECDSA keys are supported")
        key = cls(match[1], material[1:], KeyType(material[0]))
        if key.id.hex() != match[2].lower():
            raise FormatError(f"the verifier key of {key.name} does not match its id; copy it again")
        return key

    @property
    def id(self) -> bytes:
        named = b"" if self.type is KeyType.ECDSA else f"{self.name}\n".encode() + bytes([self.type])
        return hashlib.sha256(named + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{encode_base64(bytes([self.type]) + self.public)}"

    def signed(self, text: bytes, signature: bytes) -> bool:
        if self.type is KeyType.ECDSA:
            return _ecdsa_signed(self.public, text, signature)
        if self.type is KeyType.COSIGNATURE:
            text = b"cosignature/v1\ntime %d\n" % int.from_bytes(signature[:8]) + text
            signature = signature[8:]
        try:
            verify_signature(self.public, signature, text)
        except VerificationError:
            return False
        return True


@dataclass(frozen=True)
class Note:
    text: bytes
    signatures: tuple[Signature, ...]

    def encode(self) -> bytes:
        return self.text + b"\n" + b"".join(signature.line() for signature in self.signatures)


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes
    extensions: tuple[str, ...] = ()

    def body(self) -> bytes:
        lines = [self.origin, str(self.size), encode_base64(self.root), *self.extensions]
        return "".join(f"{line}\n" for line in lines).encode()

    def digest(self) -> bytes:
        """What a time-stamping authority is asked to stamp."""
        return hashlib.sha256(self.body()).digest()


def sign_checkpoint(checkpoint: Checkpoint, key: SigningKey, *more_keys: SigningKey) -> bytes:
    """A signed note whose key name is the origin. Several keys sign while one replaces another."""
    if not re.fullmatch(_KEY_NAME, checkpoint.origin) or _CONTROL.search(checkpoint.origin):
        raise FormatError(f"{checkpoint.origin!r} cannot name a log: use no spaces and no plus signs")
    body, name = checkpoint.body(), checkpoint.origin
    signatures = (Signature(name, NoteKey(name, k.public).id, k.sign(body)) for k in (key, *more_keys))
    return Note(body, tuple(signatures)).encode()


def parse_note(note: bytes) -> Note:
    """Splits a note into text and signatures, and verifies nothing."""
    if len(note) > MAX_NOTE_BYTES:
        raise FormatError(f"a signed note may have at most {MAX_NOTE_BYTES} bytes")
    try:
        whole = note.decode()
    except UnicodeDecodeError:
        raise FormatError("the signed note is not UTF-8") from None
    if _CONTROL.search(whole):
        raise FormatError("the signed note holds a control character; were its line endings changed?")
    text, blank, tail = whole.rpartition("\n\n")
    if not blank or not tail.endswith("\n"):
        raise FormatError("a signed note is text, a blank line and signature lines, each with its newline")
    lines = tail[:-1].split("\n")
    if len(lines) > MAX_SIGNATURES:
        raise FormatError(f"a signed note may have at most {MAX_SIGNATURES} signatures")
    return Note(f"{text}\n".encode(), tuple(map(_parse_signature, lines)))


def verify_note(note: bytes, keys: Iterable[NoteKey]) -> Note:
    """Returns the note with only those signatures that were verified, of which there is at least one."""
    parsed, known = parse_note(note), {(key.name, key.id): key for key in keys}
    verified = tuple(s for s in dict.fromkeys(parsed.signatures) if (s.name, s.key_id) in known)
    for signature in verified:
        if not known[signature.name, signature.key_id].signed(parsed.text, signature.value):
            raise VerificationError(f"the signature of {signature.name} does not match the note's text")
    if not verified:
        raise VerificationError("no trusted key has signed the note")
    return Note(parsed.text, verified)


def parse_checkpoint(note: bytes) -> Checkpoint:
    """Reads what a signed checkpoint claims, and verifies nothing."""
    lines = parse_note(note).text.decode()[:-1].split("\n")
    if len(lines) < 3 or not all(lines) or not _TREE_SIZE.fullmatch(lines[1]) or int(lines[1]) >> 63:
        raise FormatError("a checkpoint starts with three lines: an origin, a tree size and a root hash")
    size, root = int(lines[1]), _decode_base64(lines[2], "the checkpoint's root hash")
    if len(root) != HASH_BYTES or (size == 0 and root != EMPTY_ROOT):
        raise FormatError("the checkpoint's root hash is not that of a SHA-256 tree of its size")
    return Checkpoint(lines[0], size, root, tuple(lines[3:]))


def verify_checkpoint(note: bytes, origin: str, public_keys: Iterable[bytes | NoteKey]) -> Checkpoint:
    """The checkpoint, if it is of this log and one of the keys signed it. Raw keys are Ed25519."""
    checkpoint = parse_checkpoint(note)
    if checkpoint.origin != origin:
        raise VerificationError(f"the checkpoint is of the log {checkpoint.origin!r}, not of {origin!r}")
    try:
        verify_note(note, (k if isinstance(k, NoteKey) else NoteKey(origin, k) for k in public_keys))
    except VerificationError as error:
        raise VerificationError(f"checkpoint {checkpoint.size}: {error}") from None
    return checkpoint


def verify_extension(old: Checkpoint, new: Checkpoint, proof: Sequence[bytes]) -> None:
    """Raises unless `new` is the same log as `old`, with nothing but leaves added."""
    if old.origin != new.origin:
        raise VerificationError(f"the checkpoints are of two logs, {old.origin!r} and {new.origin!r}")
    if old.size:
        verify_consistency(old.size, new.size, proof, old.root, new.root)


def verify_cosignature(note: bytes, cosigner: NoteKey) -> int:
    """When, in seconds since 1970, the cosigner saw this checkpoint."""
    if cosigner.type is not KeyType.COSIGNATURE:
        raise FormatError(f"{cosigner.name} is not a cosigner's key (type 4)")
    return min(int.from_bytes(s.value[:8]) for s in verify_note(note, [cosigner]).signatures)


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _decode_base64(text: str, what: str) -> bytes:
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        raise FormatError(f"{what} is not base64") from None
    # Spare bits would give one note several spellings.
    if encode_base64(data) != text:
        raise FormatError(f"{what} is not canonical base64")
    return data


def _parse_signature(line: str) -> Signature:
    match = _SIGNATURE_LINE.fullmatch(line)
    data = _decode_base64(match[2], "a note's signature") if match else b""
    if not match or len(data) <= 4:
        raise FormatError(f"{line[:80]!r} is not a signature line")
    return Signature(match[1], data[:4], data[4:])


def _ecdsa_signed(public: bytes, text: bytes, signature: bytes) -> bool:
    try:
        key = serialization.load_der_public_key(public)
        if not isinstance(key, ec.EllipticCurvePublicKey):
            return False
        key.verify(signature, text, ec.ECDSA(hashes.SHA256()))
    except (InvalidSignature, UnsupportedAlgorithm, ValueError):
        return False
    return True
