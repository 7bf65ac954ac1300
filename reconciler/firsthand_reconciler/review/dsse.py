"""Dead Simple Signing Envelopes, version 1, with Ed25519 and an in-toto statement as the payload."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.keys import SigningKey, verify_signature
from firsthand_proto.payloads import from_json

PAYLOAD_TYPE = "application/vnd.in-toto+json"
_MOST_SIGNATURES = 16


@dataclass(frozen=True)
class Envelope:
    """Nothing in it has been checked until `is_signed_by` says so."""

    payload_type: str
    payload: bytes
    signatures: tuple[bytes, ...]

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """From its JSON."""
        fields = from_json(data)
        try:
            signatures = tuple(_from_base64(each["sig"]) for each in fields["signatures"][:_MOST_SIGNATURES])
            return cls(str(fields["payloadType"]), _from_base64(fields["payload"]), signatures)
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError("it is not a DSSE envelope") from error

    def is_signed_by(self, key: bytes) -> bool:
        """Whether it is signed as an in-toto statement. Whether that key counts is the caller's question."""
        for signature in self.signatures if self.payload_type == PAYLOAD_TYPE else ():
            with suppress(VerificationError):
                verify_signature(key, signature, _signed_bytes(self.payload))
                return True
        return False


def seal(payload: bytes, key: SigningKey) -> bytes:
    """The envelope as one line of JSON. Its key id is the public key in hex."""
    signature = {
        "keyid": key.public.hex(),
        "sig": base64.b64encode(key.sign(_signed_bytes(payload))).decode(),
    }
    fields = {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [signature],
    }
    return json.dumps(fields, separators=(",", ":")).encode()


def _signed_bytes(payload: bytes) -> bytes:
    """The specification's pre-authentication encoding. No other message that Firsthand signs starts like it."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _from_base64(text: str) -> bytes:
    """Either alphabet, as the specification requires."""
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
