"""Units: the pieces of a run, in one shape whichever harness filed them or whichever witness saw them."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    SYSTEM_PROMPT = "system_prompt"
    USER_TEXT = "user_text"
    MODEL_TEXT = "model_text"
    REASONING = "reasoning"
    TOOL_INPUT = "tool_input"
    TOOL_RESULT = "tool_result"
    NOTE = "note"  # the harness in its own voice, such as a closing status; never said to or by the model


MODEL_KINDS = frozenset({Kind.MODEL_TEXT, Kind.REASONING, Kind.TOOL_INPUT})


Where = tuple[str, str]  # a file and an entry


@dataclass(frozen=True, slots=True)
class Place:
    """Where something stands in a record: `entry` is a JSON path, `line N`, or a table and a row."""

    file: str = ""
    entry: str = ""
    field: str = ""  # a path inside the entry

    @property
    def where(self) -> Where:
        return self.file, self.entry

    def at(self, field: str) -> "Place":
        return Place(self.file, self.entry, field)

    def __str__(self) -> str:
        inside = ", ".join(part for part in (self.entry, self.field) if part)
        return ": ".join(part for part in (self.file, inside) if part)

    def to_json(self) -> dict[str, str]:
        return {"file": self.file, "entry": self.entry, "field": self.field}


@dataclass(frozen=True, slots=True)
class Rule:
    """A named habit of an honest harness."""

    name: str
    description: str
    unwitnessed: bool = False  # it allows for content that no witness saw
    only_at_end: bool = False  # and only where no witnessed reply follows in the session
    is_listed: bool = False  # what it lets a record leave out is shown in full


@dataclass(frozen=True, slots=True)
class Copy:
    """Another place where a record repeats a unit, and whether it says the same there."""

    place: Place
    text: str
    agrees: bool
    rule: Rule | None = None  # set where it agrees only as far as the two overlap
    may_be_new: bool = (
        False  # it has no counterpart, and may be a kind of entry that the reader does not know
    )


@dataclass(frozen=True, slots=True)
class Unit:
    """One thing that a record says happened."""

    kind: Kind
    text: str  # for a tool input, its arguments
    place: Place = Place()
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None  # a tool input's arguments, parsed; None if they are not JSON
    commands: tuple[str, ...] = ()  # the shell commands that a tool input asks for
    exit_code: int | None = None  # what a tool result claims
    failed: bool | None = None  # a tool result's error flag, where the record has one
    output: str | None = None  # a tool result's bare output, where `text` wraps or cuts it
    session: str = ""  # a sub-agent's is "PARENT/CHILD"
    turn: str | None = None  # shared by the units of one model reply
    response_id: str | None = None
    in_text: bool = False  # an action written inside the model's text, or the result of one
    copies: tuple[Copy, ...] = ()
    sent: str | None = None  # the text as the harness sends it, where `rule` says that this differs
    rule: Rule | None = None
    unsent: Rule | None = None  # why the wire need not have carried it
    is_fragment: bool = False  # context that is merged with other text for sending
    aside: bool = False  # the reply to a side call, such as a title or a summary
    is_undone: bool = False  # the user has undone its turn, and the harness will delete it
    is_summary: bool = False  # it takes the place of the session's earlier units

    @property
    def as_sent(self) -> str:
        return self.text if self.sent is None else self.sent

    def to_json(self) -> dict[str, Any]:
        optional = {
            "tool": self.tool,
            "call_id": self.call_id,
            "commands": list(self.commands) or None,
            "exit_code": self.exit_code,
            "session": self.session or None,
        }
        known = {name: value for name, value in optional.items() if value is not None}
        return {"kind": self.kind.value, "text": self.text, **known, "where": self.place.to_json()}


@dataclass(frozen=True, slots=True)
class EventRef:
    """A ledger event of the run."""

    writer: str
    seq: int

    def __str__(self) -> str:
        return f"{self.writer} #{self.seq}"

    def to_json(self) -> dict[str, Any]:
        return {"writer": self.writer, "seq": self.seq}


@dataclass(frozen=True, slots=True)
class Task:
    """One of the things that an agent does in a run, each of which a report shows as a session."""

    id: str
    name: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    events: tuple[EventRef, ...] = ()  # of its exchanges, once they are known
    has_gaps: bool = False  # an audit shows only the first of several gaps that are alike


def task_of(session: str) -> str:
    """The id of the task that a unit's session belongs to."""
    return session.partition("/")[0]


@dataclass(frozen=True, slots=True)
class Witnessed:
    """One thing that the model witness saw: in a reply, or in the first request that carried it."""

    kind: Kind
    text: str
    event: EventRef
    time_us: int = 0
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None

    def to_json(self) -> dict[str, Any]:
        optional = {"tool": self.tool, "call_id": self.call_id}
        known = {name: value for name, value in optional.items() if value is not None}
        return {"kind": self.kind.value, "text": self.text, **known, **self.event.to_json()}
