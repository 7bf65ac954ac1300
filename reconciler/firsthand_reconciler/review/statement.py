"""The in-toto statement about a range of commits. It holds no prompt, output, command or line of code."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct, convert, field, to_builtins

from firsthand_proto.errors import FormatError
from firsthand_proto.payloads import from_json
from firsthand_reconciler.result import Verdict

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:firsthand:review:v1"

_Count = Annotated[int, Meta(ge=0, le=1 << 40)]
_Line = Annotated[int, Meta(ge=0, le=50_000_000)]
_Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_ObjectId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}([0-9a-f]{24})?\Z")]


class Version(Struct, frozen=True, omit_defaults=True):
    """A file with git's mode and id. Without them, it stands for there being no such file."""

    path: str
    mode: str = ""
    blob: str = ""


class Hunk(Struct, frozen=True, array_like=True):
    """From line `old`, `removed` lines gave way to `added` lines from line `new`. Lines count from 1."""

    old: _Line
    removed: _Line
    new: _Line
    added: _Line


class Lines(Struct, frozen=True):
    """Lines of the later version that one run wrote, both ends included."""

    first: _Line
    last: _Line
    run: _Digest


class FileChange(Struct, frozen=True):
    """How a file differs between the two commits, and which runs did that."""

    before: Version
    after: Version
    hunks: tuple[Hunk, ...] = ()
    is_binary: bool = False
    lines: tuple[Lines, ...] = ()
    others: tuple[_Digest, ...] = ()  # runs that removed lines or the file, or wrote a binary one

    @property
    def added_lines(self) -> list[int]:
        """The numbers of the later version's new lines."""
        return [line for hunk in self.hunks for line in range(hunk.new, hunk.new + hunk.added)]


class RunVerdict(Struct, frozen=True):
    """A run, as its audit found it."""

    run: _Digest
    verdict: Verdict
    name: str = ""
    harness: str = ""
    model: str = ""


class CommandResult(Struct, frozen=True):
    """How a command last ended on exactly the later commit's tree."""

    command: str  # see `Invocation.digest`
    run: _Digest
    exit_code: int
    time_us: int


class Leaf(Struct, frozen=True):
    """One of the log's, with its proof of inclusion."""

    index: _Count
    data: bytes
    proof: tuple[bytes, ...]


class Signer(Struct, frozen=True):
    """An auditor of the ledger."""

    name: str
    key: _Digest
    is_author: bool  # by its own account, it wrote one of the commits or holds a key of one of the runs


class Predicate(Struct, frozen=True, kw_only=True):
    """What the signer found in the ledger."""

    ledger: str
    signer: Signer
    time_us: int
    base: _ObjectId  # the commit that the changes start from
    tree: _ObjectId  # that of the later commit
    rules: _Digest | None  # of the rules file that the audits used
    files: tuple[FileChange, ...]
    runs: tuple[RunVerdict, ...]
    salt: str
    commands: tuple[CommandResult, ...]
    checkpoint: str
    leaves: tuple[Leaf, ...]  # the signer's enrolment, each run's closing, and every succession of keys


class _Subject(Struct):
    name: str
    digest: dict[str, str]


class _Statement(Struct, kw_only=True):
    type: Literal["https://in-toto.io/Statement/v1"] = field(name="_type")
    subject: list[_Subject]
    predicate_type: str = field(name="predicateType")
    predicate: Predicate


def encode(predicate: Predicate, sha256s: Mapping[str, str]) -> bytes:
    """The statement, whose subjects are the tree and each changed file. `sha256s` is by git's id."""
    files = [file.after for file in predicate.files if file.after.blob in sha256s]
    subjects = [_Subject(file.path, {"sha256": sha256s[file.blob], "gitBlob": file.blob}) for file in files]
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [*subjects, _Subject(".", {"gitTree": predicate.tree})],
        "predicateType": PREDICATE_TYPE,
        "predicate": predicate,
    }
    return json.dumps(to_builtins(statement), separators=(",", ":")).encode()


def decode(payload: bytes) -> Predicate:
    """Raises FormatError for any other kind of statement."""
    fields = from_json(payload)
    if fields.get("predicateType") != PREDICATE_TYPE:
        raise FormatError("it is a statement of another kind, or from a newer Firsthand")
    try:
        return convert(fields, _Statement).predicate
    except ValueError as error:
        raise FormatError(f"it is damaged: {error}") from error
