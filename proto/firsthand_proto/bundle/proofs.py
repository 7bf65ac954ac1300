"""A `LogProof` as members. Checkpoints and tokens are files of their own, for other people's tools."""

import base64
import json
from collections.abc import Callable
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.note import encode_base64, parse_checkpoint
from firsthand_proto.payloads import from_json
from firsthand_proto.verify.proof import LogProof, ProvenLeaf
from firsthand_proto.verify.stamps import SignedCheckpoint, Stamp

PROOFS = "log/proofs.json"
CHECKPOINT = "log/checkpoint"
STAMPED = "log/stamped-checkpoint"

_MAX_LEAVES = 10_000
_MAX_STAMPS = 16
_MAX_NONCE_DIGITS = 128


def encode_proof(proof: LogProof) -> dict[str, bytes]:
    stamps = proof.stamped.stamps[:_MAX_STAMPS] if proof.stamped else ()
    document = {
        "leaves": [
            {"index": leaf.index, "data": encode_base64(leaf.data), "proof": [h.hex() for h in leaf.proof]}
            for leaf in proof.leaves
        ],
        "consistency": [value.hex() for value in proof.consistency],
        "nonces": [f"{stamp.nonce:x}" for stamp in stamps],
    }
    notes = {CHECKPOINT: proof.checkpoint, STAMPED: proof.stamped}
    return {
        PROOFS: json.dumps(document, indent=1).encode() + b"\n",
        **{name: signed.note for name, signed in notes.items() if signed},
        **{_stamp_member(number): stamp.response for number, stamp in enumerate(stamps)},
    }


def decode_proof(take: Callable[[str], bytes | None]) -> LogProof:
    """`take(name)` gives a member's bytes, or None if there is no such member."""
    document = from_json(take(PROOFS) or b"")
    try:
        leaves, nonces = document["leaves"], document["nonces"]
        if len(leaves) > _MAX_LEAVES or len(nonces) > _MAX_STAMPS:
            raise FormatError(f"it is past the limits of {_MAX_LEAVES} leaves and {_MAX_STAMPS} time-stamps")
        stamps = tuple(
            Stamp(int(nonce[:_MAX_NONCE_DIGITS], 16), take(_stamp_member(number)) or b"")
            for number, nonce in enumerate(nonces)
        )
        return LogProof(
            _checkpoint(take(CHECKPOINT), ()),
            tuple(map(_leaf, leaves)),
            _checkpoint(take(STAMPED), stamps),
            tuple(map(bytes.fromhex, document["consistency"])),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"{PROOFS} is malformed ({type(error).__name__}: {error})") from error


def _stamp_member(number: int) -> str:
    return f"log/stamp-{number}.tsr"


def _checkpoint(note: bytes | None, stamps: tuple[Stamp, ...]) -> SignedCheckpoint | None:
    return None if note is None else SignedCheckpoint(parse_checkpoint(note).size, note, stamps)


def _leaf(entry: dict[str, Any]) -> ProvenLeaf:
    if type(entry["index"]) is not int:
        raise ValueError("a leaf's index is not an integer")
    data = base64.b64decode(entry["data"], validate=True)
    return ProvenLeaf(entry["index"], data, tuple(map(bytes.fromhex, entry["proof"])))
