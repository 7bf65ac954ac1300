"""Events, and the hashes that chain them. The SQL in the ledger's first migration computes the same."""

import re
import struct
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from firsthand_proto.errors import FormatError
from firsthand_proto.layout import domain

SALT_BYTES = 16
MAX_PAYLOAD_BYTES = 64 << 20

END = "end"  # a writer's last event; without it the chain may have been cut
GAP = "gap"  # the writer knows that it missed something; JSON with a `reason`
UNIT = "unit"  # an agent's own account of one step
SESSION = "record.session"  # one task of an agent's: JSON with its `id`, `name` and `labels`
SESSION_ATTRIBUTE = "firsthand.session"  # on a span: the id of the session in which it was started
TELEMETRY = "record.otlp"  # an export of OpenTelemetry's traces or logs, in OTLP's JSON encoding
REFUSED = "record.refused"  # a report of the agent's was past a limit; JSON with a `reason`
VERDICT = "audit.verdict"
ERASURE = "audit.erasure"

_KIND = re.compile(r"[a-z][a-z0-9_.-]{0,63}")
_WRITER = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")
_RUN = re.compile(r"[0-9a-f]{64}")
_PAYLOAD_DOMAIN = domain("payload")
_SEQ_AND_TIME = struct.Struct(">qq").pack


class Standing(StrEnum):
    """What a writer is in a position to know."""

    HARNESS = "harness"
    MODEL = "model"
    ENVIRONMENT = "environment"
    AUDITOR = "auditor"

    def allows(self, kind: str) -> bool:
        if kind in (END, GAP):
            return self is not Standing.AUDITOR
        return self is _RESERVED.get(kind[: kind.find(".") + 1], Standing.HARNESS)


_RESERVED = {"model.": Standing.MODEL, "env.": Standing.ENVIRONMENT, "audit.": Standing.AUDITOR}


class Event(NamedTuple):
    run: str
    writer: str
    seq: int  # from 1
    kind: str
    time_us: int  # by the writer's clock
    prev: bytes
    salt: bytes | None  # None once erased, like the payload
    payload: bytes | None
    commitment: bytes
    hash: bytes
    signature: bytes = b""  # on the last event of each batch
    received_us: int = 0  # by the database's clock; no hash covers it, so it is the operator's word


def commit(salt: bytes, payload: bytes) -> bytes:
    """Salted, so that an erased payload cannot be confirmed by guessing it."""
    return sha256(_PAYLOAD_DOMAIN + salt + payload).digest()


class ChainHasher:
    """Hashes the events of one writer in one run."""

    def __init__(self, run: str, writer: str) -> None:
        name = writer.encode()
        self._prefix = domain("event") + bytes.fromhex(run) + len(name).to_bytes(4) + name

    def hash(self, prev: bytes, seq: int, time_us: int, commitment: bytes, kind: str) -> bytes:
        return sha256(self._prefix + prev + _SEQ_AND_TIME(seq, time_us) + commitment + kind.encode()).digest()


def head_message(event_hash: bytes) -> bytes:
    """What a writer signs. The hash covers the run, the writer and every earlier event."""
    return domain("signed-head") + event_hash


def check_kind(kind: str) -> None:
    if not _KIND.fullmatch(kind):
        raise FormatError(
            f"{kind[:80]!r} is not an event kind: use a-z, then up to 63 of a-z, 0-9, '_', '.' and '-'"
        )


def check_writer_name(name: str) -> None:
    if not _WRITER.fullmatch(name):
        raise FormatError(
            f"{name[:80]!r} is not a writer's name: use a-z or 0-9, then up to 63 of those, '_', '.' and '-'"
        )


def check_team_name(name: str) -> None:
    """A team is named as a writer is."""
    if not _WRITER.fullmatch(name):
        raise FormatError(
            f"{name[:80]!r} is not a team's name: use a-z or 0-9, then up to 63 of those, '_', '.' and '-'"
        )


def check_run_id(run: str) -> None:
    if not _RUN.fullmatch(run):
        raise FormatError(f"{run[:80]!r} is not a run's id, which is 64 lower-case hex digits")
