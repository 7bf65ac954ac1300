"""A bundle's members: their names, their limits, and the signed list that covers them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from firsthand_proto.errors import FormatError
from firsthand_proto.events import check_run_id
from firsthand_proto.layout import Record

CONTENTS = "contents.signed"
SUMS = "SHA256SUMS"
README = "README.txt"
MANIFEST = "manifest.signed"
CLOSING = "closing.signed"
CHAINS, CHAIN_SUFFIX = "chains/", ".events"
RECORD = "record/"

MAX_MEMBERS = 16_384
MAX_NAME_BYTES = 512
MAX_NAME_DEPTH = 32
MAX_SMALL_MEMBER_BYTES = 16 << 20  # all but chains and the record's files

_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|^[A-Za-z]:")
_SUM = re.compile(r"([0-9a-f]{64})  (.+)")


@dataclass(frozen=True)
class Contents(Record):
    """Signed by the exporting auditor. The keys are the ledger's word, for a reader with no trust file."""

    NAME = "bundle"
    ledger: str
    log_key: bytes
    enrolment_key: bytes
    run: str
    exporter: str
    exported_us: int
    sums: bytes  # the SHA-256 of SHA256SUMS

    def __post_init__(self) -> None:
        check_run_id(self.run)


def chain_member(writer: str) -> str:
    return f"{CHAINS}{writer}{CHAIN_SUFFIX}"


def check_name(name: str) -> None:
    """Firsthand extracts nothing, but whoever is handed the bundle may."""
    parts = name.split("/")
    if _UNSAFE.search(name) or {"", ".", ".."} & set(parts):
        raise FormatError(f"the name {name[:200]!r} could escape the folder that it is unpacked in")
    if len(parts) > MAX_NAME_DEPTH or len(name.encode()) > MAX_NAME_BYTES:
        raise FormatError(
            f"the name {name[:80]!r} is past the limits of {MAX_NAME_DEPTH} levels and {MAX_NAME_BYTES} bytes"
        )


def encode_sums(digests: Mapping[str, bytes]) -> bytes:
    """What `sha256sum -c` reads."""
    return "".join(f"{digests[name].hex()}  {name}\n" for name in sorted(digests)).encode()


def decode_sums(data: bytes) -> dict[str, bytes]:
    if data.count(b"\n") > MAX_MEMBERS:
        raise FormatError(f"it lists more than {MAX_MEMBERS} members")
    matches = map(_SUM.fullmatch, data.decode(errors="replace").split("\n"))
    digests = {match[2]: bytes.fromhex(match[1]) for match in matches if match}
    if encode_sums(digests) != data:
        raise FormatError("it is not a sorted list of digests and names, each name once")
    return digests
