"""Claude Code: a transcript in JSON Lines, with a line for each content block and a file for each sub-agent."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from firsthand_reconciler.harnesses.claude_code.results import with_details
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Entry, Logged, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.unread import unread
from firsthand_reconciler.records.values import (
    call,
    canonical,
    dig,
    exact_copy,
    in_session,
    note,
    parsed,
    said,
    text_of,
    texts_of,
    units_of,
    unmatched,
    with_copies,
)
from firsthand_reconciler.units import Kind, Place, Rule, Unit
from firsthand_reconciler.wire import anthropic
from firsthand_reconciler.wire.types import Exchange
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

HELPER_CALL = Rule(
    "helper-call",
    "A side call that offers no tool, such as for a title or a web page's gist.",
    is_listed=True,
)
SYSTEM_IN_PIECES = Rule("system-prompt-in-pieces", "System text is filed in pieces or not at all.")
NORMALISED = Rule("input-normalised", "Defaults are added to a call, and a `cd` to where it runs is dropped.")
LOCAL = Rule("local-message", "A command, an interruption or context that no request followed.", True)

_LOCAL = (
    "[Request interrupted by user",
    "<command-name>",
    "<command-message>",
    "<local-command-",
    "<bash-",
    "/",
)
_WRAPPED = re.compile(r"<system-reminder>\n?(.*?)\n?</system-reminder>", re.DOTALL)
_CD = re.compile(r"cd ([\w./~@+ -]+|'[^']+'|\"[^\"$`]+\") && ")


@dataclass
class _ClaudeCode(Dialect):
    resumable = True
    trims = True
    keeps_block_order = True
    files_error_flags = True
    files_provider_tools = True
    response_id_apis = ("anthropic-messages",)

    folders: set[str] = field(default_factory=set)
    has_tools: bool = False

    def side_call(self, exchange: Exchange) -> Rule | None:
        if any(message.role == "assistant" for message in exchange.request[:-1]):
            return None
        return HELPER_CALL if self.has_tools and not exchange.tools else None

    def unfiled(self, seen: Seen) -> Rule | None:
        return SYSTEM_IN_PIECES if seen.kind is Kind.SYSTEM_PROMPT else None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.kind is Kind.TOOL_RESULT:
            return rules.TRIMMED if unit.text.strip() == seen.text.strip() else None
        if unit.kind is not Kind.TOOL_INPUT or unit.tool != seen.item.tool:
            return None
        filed, asked = as_object(unit.arguments), as_object(parsed(seen.text))
        if not filed or any(key not in asked and value is not False for key, value in filed.items()):
            return None
        is_kept = all(key in filed and self._is_normalised(key, filed[key], asked[key]) for key in asked)
        return NORMALISED if is_kept else None

    def _is_normalised(self, key: str, filed: Any, asked: Any) -> bool:
        if not isinstance(asked, str) or filed == asked:
            return canonical(filed) == canonical(asked)
        if key == "command":
            moved = _CD.match(asked)
            here = moved and moved[1].strip("'\"") in self.folders
            return bool(filed == (asked[moved.end() :] if moved and here else asked).replace("\\\\;", "\\;"))
        if key in ("content", "new_string"):
            return bool(filed == re.sub(r"[ \t]+(?=\r?\n|\Z)", "", asked))
        return not isinstance(filed, str) and canonical(parsed(asked)) == canonical(filed)


def _recognises(source: Source) -> bool:
    return any(
        dig(line, "type") in ("user", "assistant") and dig(line, "message", "role")
        for _, line in source.items
    )


def _read(sources: Sequence[Source]) -> Record:
    units = [unit for source in sources for unit in _transcript(source)]
    lines = [entry for source in sources for entry in source.objects]
    logged = [entry for place, line in lines for entry in _logged(place, line)]
    dialect = _ClaudeCode(
        {as_text(line.get("cwd")) for _, line in lines},
        any(unit.kind is Kind.TOOL_INPUT for unit in units)
        or any(dig(line, "shape", "tools") for _, line in lines),
    )
    return Record("claude-code", tuple(units), (), dialect, tuple(map(Document.of, sources)), tuple(logged))


def _logged(place: Place, line: Object) -> Iterator[Logged]:
    if line.get("type") == "api-request-shape":
        message = {"role": "system", "content": dig(line, "shape", "system")}
    elif line.get("type") == "api-request-blob":
        message = as_object(line.get("message"))
    else:
        return
    texts = Dialect().logged_texts(anthropic.API.read_message(message).items)
    yield Logged(place, tuple((place, text) for text in texts), is_excerpt=True)


def _rendered(line: Object) -> list[str]:
    texts = [text for block in as_list(line.get("rendered")) for text in texts_of(dig(block, "content"))]
    return [piece.strip() for text in texts for piece in _WRAPPED.findall(text) or [text] if piece.strip()]


def _transcript(source: Source) -> list[Unit]:
    root = next(
        (line["sessionId"] for _, line in reversed(source.objects) if line.get("sessionId")), source.name
    )
    sessions: dict[str, list[tuple[Place, Object]]] = {}
    for place, line in source.objects:
        child = as_name(line.get("agentId")) or ("sidechain" if line.get("isSidechain") else None)
        name = as_text(root).replace("/", " ")
        sessions.setdefault(f"{name}/{child}" if child else name, []).append((place, line))
    units = [unit for name, lines in sessions.items() for unit in in_session(_session(lines), name)]
    return units + in_session(_stray_prompts(source.objects, units), units[0].session if units else "")


def _session(lines: list[tuple[Place, Object]]) -> list[Unit]:
    units: list[Unit] = []
    calls: dict[str | None, int] = {}
    started: list[tuple[int, Unit]] = []
    summaries = 0  # that compactions have announced, and that are yet to come
    pending = 0  # the first unit that no reply has followed yet
    for place, line in lines:
        if line.get("type") == "call-started":
            started.append(
                (len(units), call(place, line.get("name"), line.get("input"), line.get("toolUseId")))
            )
        if line.get("subtype") == "compact_boundary" or line.get("interruptedMessageId"):
            _may_be_unsent(units, pending)
        summaries += (line.get("subtype") == "compact_boundary") - bool(line.get("isCompactSummary"))
        for unit in _line(place, line | {"isCompactSummary": False} if summaries < 0 else line):
            asked = units[calls[unit.call_id]] if unit.call_id in calls else None
            units.append(with_details(unit, asked, line) if unit.kind is Kind.TOOL_RESULT else unit)
            if unit.kind is Kind.TOOL_INPUT:
                calls[unit.call_id] = len(units) - 1
            pending = len(units) if unit.turn else pending
    _may_be_unsent(units, pending)
    for _, copy in started:
        if (index := calls.get(copy.call_id)) is not None:
            ours, theirs = (f"{unit.tool} {canonical(unit.arguments)}" for unit in (copy, units[index]))
            units[index] = with_copies(units[index], exact_copy(copy.place, ours, theirs))
    for index, copy in reversed(started):
        if copy.call_id not in calls:  # it began to run while a reply was streaming that then broke off
            units.insert(index, copy)
    return units


def _stray_prompts(lines: list[tuple[Place, Object]], units: list[Unit]) -> Iterator[Unit]:
    """The queue's and the session list's copies of prompts, where they are of none that the session holds."""
    prompts = "\0".join(" ".join(unit.text.split()) for unit in units if unit.kind is Kind.USER_TEXT)
    queue = [line.get("operation") for _, line in lines if line.get("type") == "queue-operation"]
    all_taken = queue.count("enqueue") == queue.count("dequeue")
    for place, line in lines:
        is_queued = line.get("operation") == "enqueue" and all_taken
        copy = line.get("content") if is_queued else line.get("lastPrompt")
        is_prompt = isinstance(copy, str) and not re.search(r"^[/!<]|\[(Pasted|Image)", copy)
        if is_prompt and prompts and " ".join(as_text(copy).removesuffix("…").split()) not in prompts:
            yield unmatched(place, as_text(copy))


def _may_be_unsent(units: list[Unit], start: int) -> None:
    units[start:] = [replace(unit, unsent=LOCAL) if unit.is_fragment else unit for unit in units[start:]]


def _line(place: Place, line: Object) -> list[Unit]:
    message, attachment = as_object(line.get("message")), as_object(line.get("attachment"))
    if line.get("type") == "attachment":
        kind = Kind.SYSTEM_PROMPT if line.get("renderedRole") == "system" else Kind.USER_TEXT
        queued = texts_of(attachment.get("prompt")) if attachment.get("type") == "queued_command" else []
        return said(kind, place, _rendered(line) or queued, is_fragment=True)
    if line.get("subtype") == "local_command":
        return said(Kind.USER_TEXT, place, [as_text(line.get("content"))], unsent=LOCAL)
    if line.get("type") == "progress" and dig(line, "data", "type") != "hook_progress":
        return [unread(Entry(place, line))]
    if line.get("type") not in ("user", "assistant"):
        return []
    if message.get("model") == "<synthetic>" and all(
        dig(b, "type") == "text" for b in as_list(message.get("content"))
    ):
        return [note(place, text_of(message.get("content")))]
    response_id = as_name(message.get("id"))
    units = units_of(
        anthropic.API.read_message(message).items, place, response_id or place.entry, response_id=response_id
    )
    return [_prompt(unit, line) if unit.kind is Kind.USER_TEXT else unit for unit in units]


def _prompt(unit: Unit, line: Object) -> Unit:
    if unit.text.startswith(_LOCAL):
        return replace(unit, unsent=LOCAL)
    if line.get("isCompactSummary"):
        return replace(unit, unsent=rules.SYNTHETIC, is_summary=True)
    return replace(unit, unsent=rules.SYNTHETIC) if line.get("isMeta") else unit


READER = Reader("claude-code", _recognises, _read)
