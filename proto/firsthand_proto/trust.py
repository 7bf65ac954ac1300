"""Trust files: the keys and roots that a verifier chose. Nothing in a ledger or a bundle adds to them."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Self

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

MAX_TRUST_BYTES = 8 << 20

_FORMAT = "firsthand-trust"
_VERSION = 1
_KEY = re.compile(r"[0-9a-fA-F]{64}")


@dataclass(frozen=True)
class Trust:
    """The two keys are the first of their lines, so one file serves before and after any rotation."""

    origin: str
    log_key: bytes
    enrolment_key: bytes
    authority_roots: tuple[str, ...] = ()  # PEM
    one_holder: bool = False
    source: str | None = field(default=None, compare=False)  # None: only the evidence's own word

    @property
    def pins(self) -> tuple[str, bytes, bytes]:
        return self.origin, self.log_key, self.enrolment_key

    def encode(self) -> bytes:
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "origin": self.origin,
            "log_key": self.log_key.hex(),
            "enrolment_key": self.enrolment_key.hex(),
            "authority_roots": self.authority_roots,
            "one_holder": self.one_holder,
        }
        return json.dumps(document, indent=2).encode() + b"\n"

    @classmethod
    def parse(cls, data: bytes, source: str = "a trust file") -> Self:
        document = _document(data)
        origin, roots = document.get("origin"), document.get("authority_roots", [])
        one_holder = document.get("one_holder", False)
        if not isinstance(origin, str) or not origin:
            raise FormatError('"origin" must be the name of the ledger')
        if not isinstance(one_holder, bool):
            raise FormatError('"one_holder" must be true or false')
        keys = _key(document, "log_key"), _key(document, "enrolment_key")
        if not isinstance(roots, list) or not all(isinstance(root, str) for root in roots):
            raise FormatError('"authority_roots" must be a list of PEM certificates')
        pems = tuple(pem for root in roots for pem in roots_in(root.encode(errors="replace")))
        return cls(origin, *keys, pems, one_holder, source)


def roots_in(certificate_file: bytes) -> list[str]:
    """Each certificate of a PEM or DER file, as PEM."""
    from asn1crypto import pem

    from firsthand_proto.timestamp_certificates import read_certificates

    return [pem.armor("CERTIFICATE", root.dump()).decode() for root in read_certificates(certificate_file)]


def _document(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_TRUST_BYTES:
        raise FormatError(f"a trust file has at most {MAX_TRUST_BYTES} bytes")
    advice = "not a trust file; the ledger's owner makes one with `firsthand trust export -o FILE`"
    try:
        document = json.loads(decode_text(data))
    except (ValueError, RecursionError, FormatError) as error:
        raise FormatError(f"{advice} ({error})") from error
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise FormatError(advice)
    if type(version := document.get("version")) is not int:
        raise FormatError('"version" must be a whole number, without quotes')
    if version != _VERSION:
        raise FormatError(f"a trust file of version {version} needs a newer Firsthand")
    return document


def _key(document: dict[str, Any], name: str) -> bytes:
    value = document.get(name)
    if not isinstance(value, str) or not _KEY.fullmatch(value.strip()):
        raise FormatError(f'"{name}" must be 64 hex digits')
    return bytes.fromhex(value)
