"""What keys put their names to: who may write, what a run is, and how it ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from typing import Self, TypeVar

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing, check_run_id, check_team_name, check_writer_name
from firsthand_proto.keys import SigningKey, verify_signature
from firsthand_proto.layout import Record

MAX_TEXT_CHARACTERS = 1024
MAX_LABELS = 64
MAX_MEMBERS = 1024

_Statement = TypeVar("_Statement", bound=Record)


@dataclass(frozen=True)
class Signed(Record):
    """A statement's bytes and a signature over them. A non-signing writer leaves key and signature empty."""

    NAME = "signed"
    body: bytes
    key: bytes
    signature: bytes

    @classmethod
    def by(cls, key: SigningKey | None, statement: Record) -> Self:
        body = statement.encode()
        return cls(body, key.public, key.sign(body)) if key else cls(body, b"", b"")

    @property
    def digest(self) -> bytes:
        return sha256(self.body).digest()

    def verify(self) -> None:
        """Checks the signature by `self.key`. Whether that key may say this is the caller's question."""
        verify_signature(self.key, self.signature, self.body)

    def read(self, shape: type[_Statement]) -> _Statement:
        return shape.decode(self.body)


@dataclass(frozen=True)
class Enrolment(Record):
    """Signed by the enrolment key. A new key for the same writer is the next generation."""

    NAME = "enrolment"
    ledger: str
    name: str
    standing: Standing
    key: bytes  # empty for a writer that does not sign its events
    may_erase: bool
    generation: int  # from 1
    time_us: int

    def __post_init__(self) -> None:
        check_writer_name(self.name)


@dataclass(frozen=True)
class TeamEnrolment(Enrolment):
    """The enrolment of a writer that belongs to a team. As an auditor it may act on that team's runs only."""

    VERSION = 2
    team: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_team_name(self.team)


@dataclass(frozen=True)
class Revocation(Record):
    """Signed by the enrolment key. What the writer wrote before stays valid."""

    NAME = "revocation"
    ledger: str
    name: str
    time_us: int


class KeyRole(StrEnum):
    LOG = "log"
    ENROLMENT = "enrolment"


@dataclass(frozen=True)
class Succession(Record):
    """Signed by the key that retires."""

    NAME = "succession"
    ledger: str
    role: KeyRole
    successor: bytes
    time_us: int


@dataclass(frozen=True)
class Member:
    name: str
    standing: Standing
    key: bytes  # empty for a writer that does not sign its events

    def __post_init__(self) -> None:
        check_writer_name(self.name)


@dataclass(frozen=True)
class Manifest(Record):
    """Signed by the opener. Erasure cannot reach it, so it holds no command line and no prompt."""

    NAME = "manifest"
    ledger: str
    nonce: bytes
    opened_us: int
    opener: str
    writers: tuple[Member, ...]
    name: str = ""
    harness: str = ""
    upstream: str = ""
    isolation: str = ""
    marking: str = ""  # empty unless the run is watermarked
    witnesses: Mapping[str, str] = field(default_factory=dict)  # each witness: how it watched, or why not
    labels: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = {member.name for member in self.writers}
        if len(names) != len(self.writers) or len(names) > MAX_MEMBERS:
            raise FormatError(f"a run names each writer once, and at most {MAX_MEMBERS} of them")
        if self.opener not in names:
            raise FormatError("a run's opener must be one of its writers")
        if any(member.standing is Standing.AUDITOR for member in self.writers):
            raise FormatError("an auditor cannot be one of a run's writers")
        if max(len(self.labels), len(self.witnesses)) > MAX_LABELS:
            raise FormatError(f"a run has at most {MAX_LABELS} labels")
        pairs = [*self.labels.items(), *self.witnesses.items()]
        texts = [self.name, self.harness, self.upstream, self.isolation, self.marking]
        for text in (*texts, *(text for pair in pairs for text in pair)):
            if not isinstance(text, str) or len(text) > MAX_TEXT_CHARACTERS or "\0" in text:
                raise FormatError(
                    f"a run's name and labels are text of at most {MAX_TEXT_CHARACTERS} characters, without NUL"
                )

    @property
    def run(self) -> str:
        return sha256(self.encode()).hexdigest()

    @property
    def agent(self) -> str:
        """The writer for which a gateway opened the run, if one did. The run belongs to that writer's team."""
        return self.witnesses.get("agent", "")

    def member(self, name: str) -> Member | None:
        return next((member for member in self.writers if member.name == name), None)


@dataclass(frozen=True)
class Head:
    writer: str
    seq: int  # 0 for an empty chain, whose hash is then the run's id
    hash: bytes


@dataclass(frozen=True)
class Closing(Record):
    """Signed by the opener, or by an auditor for an abandoned run. Annex chains start from its digest."""

    NAME = "closing"
    run: str
    closer: str
    closed_us: int
    heads: tuple[Head, ...]  # of every writer in the manifest, in its order

    def __post_init__(self) -> None:
        check_run_id(self.run)


@dataclass(frozen=True)
class Receipt(Record):
    """Signed by the log's key: its promise that the log holds this closing at this place."""

    NAME = "receipt"
    ledger: str
    run: str
    closing: bytes  # the closing's digest
    leaf: int

    def __post_init__(self) -> None:
        check_run_id(self.run)
