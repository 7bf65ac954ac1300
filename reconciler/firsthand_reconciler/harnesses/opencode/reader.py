"""opencode: sessions of messages and parts, in its SQLite database or from `opencode export`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.cuts import Cut, cut_copy
from firsthand_reconciler.records.database import tables
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Entry, Reader, Record
from firsthand_reconciler.records.source import Damage, Source
from firsthand_reconciler.records.values import (
    as_int,
    call,
    canonical,
    dig,
    in_session,
    parsed,
    path_copy,
    result,
    said,
    same_json,
    stray,
    with_copies,
)
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire.types import Exchange
from firsthand_reconciler.wire.values import Object, as_list, as_object, as_text, without

INVALID_CALL = Rule("invalid-call", "A call that opencode cannot make is kept as a call to `invalid`.")
TOOL_CASE = Rule("tool-name-case", "A tool's name is put in lower case.")
RENAMED = Rule("session-title", "A title that the user may have set.", unwitnessed=True)

_TABLES = ("session", "message", "part")
_TYPED = "The following tool was executed by the user"
_INTERRUPTED = "[Tool execution was interrupted]"
_SENT_TAIL = re.compile(r"\A\.\.\.output truncated\.\.\.\n\nFull output saved to: [^\n]*\n\n")
_SHOWN_TAIL = re.compile(r"\A\.\.\.\n\n")
_METADATA = re.compile(r"\n\n<(bash|shell)_metadata>\n.*</\1_metadata>\Z", re.DOTALL)
_IDS = ("id", "sessionID", "messageID")


class _Opencode(Dialect):
    resumable = True
    keeps_block_order = True
    keeps_result_order = False

    def __init__(self, absent: set[str]) -> None:
        self._absent = absent

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.SYSTEM_PROMPT:
            return rules.SYSTEM_NOT_FILED
        is_stand_in = seen.kind is Kind.TOOL_RESULT and seen.text == _INTERRUPTED
        return rules.FIXED_TURN if is_stand_in else None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.kind is Kind.TOOL_INPUT:
            if unit.tool == "invalid" and dig(unit.arguments, "tool") == seen.item.tool:
                as_resent = seen.resent_as in (None, seen.text) or same_json(unit.text, seen.resent_as or "")
                return INVALID_CALL if as_resent and unit.arguments.keys() == {"tool", "error"} else None
            same = canonical(unit.arguments) == canonical(parsed(seen.text))
            return TOOL_CASE if same and unit.tool == (seen.item.tool or "").lower() else None
        if unit.place.field == "title":
            return rules.TITLE_CALL if unit.text == _title(seen.text) else None
        return None

    def absent(self, exchange: Exchange) -> str | None:
        session = exchange.headers.get("x-session-id")
        if session not in self._absent:
            return None
        return f"An export holds one session, and lacks the sub-agent's ({session}). Hand in opencode.db."


def _title(reply: str) -> str:
    lines = re.sub(r"<think>.*?</think>", "", reply, flags=re.DOTALL).split("\n")
    title = next((line.strip() for line in lines if line.strip()), "")
    return title if len(title) <= 100 else title[:97] + "..."


@dataclass
class _Message:
    place: Place
    info: Object
    parts: list[tuple[Place, Object]] = field(default_factory=list)


@dataclass
class _Session:
    id: str
    parent: str
    title: str
    place: Place
    undone_from: str  # the id of the first message that /undo has taken back
    messages: list[_Message] = field(default_factory=list)

    def entries(self) -> list[Entry]:
        """The same whether the session comes from the database or from an export."""
        return [
            Entry(place, without(value, *_IDS, "time", "summary", "state") | _state(value))
            for message in self.messages
            for place, value in ((message.place, message.info), *message.parts)
        ]


def _state(part: Object) -> Object:
    return {"state": without(as_object(part["state"]), "time")} if "state" in part else {}


def _recognises(source: Source) -> bool:
    if source.is_database:
        return len(tables(source, _TABLES, rows=False)) == len(_TABLES)
    first: Object = next((message for _, message in source.listed("messages")), {"parts": []})
    return (
        source.has("info", "messages")
        and "parts" in as_object(first)
        and "id" in as_object(source.json["info"])
    )


def _read(sources: Sequence[Source]) -> Record:
    sessions: dict[str, _Session] = {}
    strays: list[Unit] = []
    for source in sorted(sources, key=lambda source: not source.is_database):
        for session in _stored(source) if source.is_database else [_exported(source)]:
            if sessions.setdefault(session.id, session) is not session:
                strays += in_session(_differences(sessions[session.id], session), session.id)
    units = [
        unit
        for session in sessions.values()
        for unit in in_session(_units(session), _name(session, sessions))
    ]
    children = {
        as_text(dig(part, "state", "metadata", "sessionId"))
        for session in sessions.values()
        for message in session.messages
        for _, part in message.parts
    }
    absent = set() if any(source.is_database for source in sources) else children - sessions.keys()
    documents = tuple(Document(session.id, tuple(session.entries())) for session in sessions.values())
    return Record("opencode", (*units, *strays), dialect=_Opencode(absent), documents=documents)


def _name(session: _Session, sessions: dict[str, _Session]) -> str:
    names = [session.id]
    while session.parent and session.parent not in names:
        names.append(session.parent)
        session = sessions.get(session.parent, session)
    return "/".join(reversed(names))


def _differences(first: _Session, second: _Session) -> list[Unit]:
    ours, theirs = first.entries(), second.entries()
    pairs = common([canonical(entry.value) for entry in ours], [canonical(entry.value) for entry in theirs])
    return [
        stray(entry.place, canonical(entry.value))
        for left, right in holes(pairs, len(ours), len(theirs))
        for i, j in zip_longest(left, right)
        for entry in [ours[i] if j is None else theirs[j]]
    ]


def _exported(source: Source) -> _Session:
    info = as_object(source.json["info"])
    facts = (as_text(info.get(key)) for key in ("id", "parentID", "title"))
    session = _Session(
        next(facts),
        next(facts),
        next(facts),
        Place(source.name, "info", "title"),
        as_text(dig(info, "revert", "messageID")),
    )
    for place, message in source.objects_in("messages"):
        parts = [(place.at(f"parts[{i}]"), as_object(p)) for i, p in enumerate(as_list(message.get("parts")))]
        session.messages.append(_Message(place, as_object(message.get("info")), parts))
    return session


def _stored(source: Source) -> list[_Session]:
    stored = tables(source, _TABLES)

    def ordered(table: str) -> list[tuple[Place, Object, Object]]:
        rows = []
        for row in stored[table]:
            place, data = Place(source.name, f"{table} {row.get('id')}"), row.get("data", "{}")
            value = parsed(data if isinstance(data, str | bytes) else "")  # type: ignore[arg-type]
            if not isinstance(value, dict):
                source.damage.append(Damage(place, "not a JSON object"))
            rows.append((place, row, as_object(value)))
        by_time = table != "part"
        return sorted(rows, key=lambda r: (by_time and (as_int(r[1].get("time_created")) or 0), r[0].entry))

    parts: dict[object, list[tuple[Place, Object]]] = defaultdict(list)
    for place, row, data in ordered("part"):
        parts[row.get("message_id")].append((place, data))
    messages: dict[object, list[_Message]] = defaultdict(list)
    for place, row, data in ordered("message"):
        messages[row.get("session_id")].append(
            _Message(place, data | {"id": row.get("id")}, parts[row.get("id")])
        )
    return [
        _Session(
            str(row.get("id")),
            str(row.get("parent_id") or ""),
            str(row.get("title") or ""),
            place.at("title"),
            as_text(dig(parsed(str(row.get("revert"))), "messageID")),
            messages[row.get("id")],
        )
        for place, row, _ in ordered("session")
    ]


def _units(session: _Session) -> list[Unit]:
    is_default = session.parent or session.title.startswith("New session - ")
    units = said(
        Kind.MODEL_TEXT, session.place, [] if is_default else [session.title], aside=True, unsent=RENAMED
    )
    typed = False
    kept = None
    for message in session.messages:
        if session.undone_from and message.info.get("id") == session.undone_from:
            kept = len(units)
        if message.info.get("role") == "assistant":
            found = _reply(message)
            units += [replace(unit, unsent=rules.TYPED_COMMAND) for unit in found] if typed else found
            continue
        texts = [(place, part) for place, part in message.parts if part.get("type") == "text"]
        typed = any(part.get("synthetic") and part.get("text") == _TYPED for _, part in texts)
        for place, part in texts:
            unsent = rules.NOTE if part.get("ignored") else rules.SYNTHETIC if part.get("synthetic") else None
            units += said(Kind.USER_TEXT, place, [as_text(part.get("text"))], unsent=unsent)
        units += _reply(replace(message, parts=[entry for entry in message.parts if entry not in texts]))
    if kept is not None:
        units[kept:] = [replace(unit, is_undone=True) for unit in units[kept:]]
    return units


def _reply(message: _Message) -> list[Unit]:
    units: list[Unit] = []
    results: list[Unit] = []
    turn = message.place.entry
    for place, part in message.parts:
        kind, state = part.get("type"), as_object(part.get("state"))
        if kind in ("text", "reasoning"):
            aside = message.info.get("summary") is True
            spoken = Kind.MODEL_TEXT if kind == "text" else Kind.REASONING
            units += said(spoken, place, [as_text(part.get("text"))], turn=turn, aside=aside)
        elif kind == "tool" and state.get("status") != "pending":
            units.append(_call(place, part, state, turn))
            results += _outcome(place, part, state)
        elif kind == "step-finish":
            units, results = units + results, []
    return units + results


def _in_state(place: Place, field: str) -> Place:
    return place.at(f"{place.field}.state.{field}".lstrip("."))


def _call(place: Place, part: Object, state: Object, turn: str) -> Unit:
    unit = call(place, part.get("tool"), state.get("input"), part.get("callID"), turn=turn)
    title = as_text(state.get("title"))
    if unit.tool != "bash" or not title:
        written = dig(state, "metadata", "filepath")
        return with_copies(
            unit, *path_copy(_in_state(place, "metadata.filepath"), written, dig(unit.arguments, "filePath"))
        )
    return with_copies(
        unit, Copy(_in_state(place, "title"), title, title in as_object(unit.arguments).values())
    )


def _outcome(place: Place, part: Object, state: Object) -> list[Unit]:
    if state.get("status") not in ("completed", "error"):
        return []
    failed, metadata = state["status"] == "error", as_object(state.get("metadata"))
    text = as_text(state.get("error" if failed else "output"))
    unit = result(place, text, part.get("callID"), failed=failed or None)
    unit = replace(unit, exit_code=as_int(metadata.get("exit")))
    if part.get("tool") == "read" and "<type>file</type>" in text:
        views = {"preview": metadata.get("preview"), "display.text": dig(metadata, "display", "text")}
        copies = (
            Copy(_in_state(place, f"metadata.{name}"), view, all(line in text for line in view.split("\n")))
            for name, view in views.items()
            if isinstance(view, str)
        )
        return [with_copies(unit, *copies)]
    if failed or part.get("tool") != "bash" or not isinstance(metadata.get("output"), str):
        return [unit]
    sent = _METADATA.sub("", text)
    shown = metadata["output"].removesuffix(text.removeprefix(sent))
    inside = _in_state(place, "metadata.output")
    if sent == "(no output)" or not shown:
        return [
            with_copies(
                replace(unit, output=""),
                Copy(inside, shown, shown in ("", sent) and sent in ("", "(no output)")),
            )
        ]
    if _SENT_TAIL.fullmatch(sent.removesuffix("(no output)")):  # its last line alone was too long to send
        sent = sent.removesuffix("(no output)")
    copy = cut_copy(inside, shown, Cut.at(_SHOWN_TAIL, shown), Cut.at(_SENT_TAIL, sent))
    return [with_copies(replace(unit, output=_SENT_TAIL.sub("", sent)), copy)]


READER = Reader("opencode", _recognises, _read)
