"""Codex: a rollout in JSON Lines. `response_item` lines are the wire's items; `event_msg` lines repeat them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from firsthand_reconciler.harnesses.codex.events import CUT, output_of, with_events
from firsthand_reconciler.harnesses.codex.threads import (
    forked_lines,
    holes_in_parent,
    is_review_of,
    meta_of,
    passed_on,
    thread_of,
    with_reviews_presented,
)
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.cuts import Cut
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    as_int,
    dig,
    in_session,
    note,
    parsed,
    said,
    text_of,
    texts_of,
    units_of,
    unmatched,
)
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Kind, Place, Rule, Unit, Where
from firsthand_reconciler.wire import openai_responses
from firsthand_reconciler.wire.types import Exchange, Item
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

PLAN_LINES = Rule(
    "plan-guidance-dropped", "Lines about the plan tool are filed with the instructions but not sent.", True
)
NOT_YET_SENT = Rule(
    "context-never-sent",
    "Context for a turn that the session never took.",
    unwitnessed=True,
    only_at_end=True,
)
ABORTED_CALL = Rule("aborted-call", "A call without a result is resent with the result `aborted`.")

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,9})$", re.MULTILINE)
_PLAN = re.compile(r"update_plan|checklist|\bplan(ning|s)?\b", re.IGNORECASE)
_CONTEXT = ("<turn_aborted>", "<user_shell_command>", "<subagent_notification>")
_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context")


class _Codex(Dialect):
    resumable = True
    files_provider_tools = True
    keeps_block_order = True
    response_id_apis = ("openai-responses",)

    def __init__(self, holes_in_parents: Mapping[Place, Place], refers_to_history: bool) -> None:
        self.refers_to_history = refers_to_history
        self._holes_in_parents = holes_in_parents

    def copied_from(self, unit: Unit) -> Place | None:
        return self._holes_in_parents.get(unit.place.at(""))

    def side_call(self, exchange: Exchange) -> Rule | None:
        about = as_object(parsed(exchange.headers.get("x-codex-turn-metadata", "")))
        if about.get("thread_source") == "thread_title":
            return rules.TITLE_CALL
        kind = about.get("request_kind")
        if kind == "compaction" or exchange.path.endswith("/compact"):
            return rules.SUMMARY_CALL
        return None

    def stand_in(self, item: Item) -> Rule | None:
        return ABORTED_CALL if item.text == "aborted" else None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.place.field == "base_instructions" and _only_plan_lines_dropped(unit.text, seen.text):
            return PLAN_LINES
        if unit.kind is Kind.TOOL_RESULT and not (sent := Cut.at(CUT, seen.text)).is_whole:
            return rules.UNCUT_COPY if Cut.at(CUT, unit.text).holds(sent) else None
        return None


def _only_plan_lines_dropped(filed: str, sent: str) -> bool:
    ours, theirs = filed.split("\n"), sent.split("\n")
    return all(
        not missing and _PLAN.search("\n".join(ours[dropped.start : dropped.stop]))
        for dropped, missing in holes(common(ours, theirs), len(ours), len(theirs))
    )


def _recognises(source: Source) -> bool:
    return _is_early(source) or any(
        dig(line, "type") in _LINE_TYPES and "payload" in line for _, line in source.items
    )


def _is_early(source: Source) -> bool:
    """Early versions filed a header, and then the wire's items bare, between lines of state."""
    if not source.items or source.json is not None:
        return False
    first = as_object(source.items[0][1])
    is_header = first.keys() >= {"id", "timestamp"} and not first.keys() & {"role", "type", "kind", "source"}
    return source.any_item_has("record_type") or (
        is_header and source.any_item_has("type", "role", "content")
    )


def _read(sources: Sequence[Source]) -> Record:
    by_id = {as_name(meta_of(source).get("id")): source for source in sources}
    units = []
    lacking: dict[Place, Place] = {}
    copied: set[Where] = set()
    for source in sources:
        parent = by_id.get(as_name(meta_of(source).get("forked_from_id")) or "")
        repeated: set[str] = set()
        if parent and parent is not source:
            repeated = forked_lines(source, parent)
            copied |= {(source.name, entry) for entry in repeated}
            lacking |= holes_in_parent(source, parent)
        for unit in _rollout(source, by_id):
            is_own = unit.place.entry not in repeated or not all(copy.agrees for copy in unit.copies)
            units += [unit] if is_own else []
    bases = {as_name(dig(meta_of(source), "history_base", "thread_id")) for source in sources} - {None}
    dialect = _Codex(lacking, refers_to_history=bool(bases - by_id.keys()))
    return Record(
        "codex",
        tuple(units),
        dialect=dialect,
        repeated=frozenset(copied),
        documents=tuple(map(Document.of, sources)),
    )


def _rollout(source: Source, threads: Mapping[str | None, Source]) -> list[Unit]:
    units: list[Unit] = []
    events: list[tuple[int, Place, Object]] = []
    meta: tuple[Place, Object] | None = None
    unanswered = 0
    for place, line in source.objects:
        kind, payload = line.get("type"), as_object(line.get("payload"))
        if kind == "session_meta":
            meta = meta or (place, payload)
        elif kind == "response_item":
            units += _item(place, payload)
        elif kind and "payload" not in line:
            units += _item(place, line)
        elif kind == "compacted":
            units += _compacted(place, payload, units)
        elif kind == "event_msg" and thread_of(payload, source, threads) is source:
            events.append((len(units), place, payload))
        elif kind == "token_usage_record":
            _name_reply(units, unanswered, as_name(payload.get("response_id")))
            unanswered = len(units)
    events += [(len(units), place, payload) for place, payload in passed_on(source, threads)]
    if any(is_review_of(source, other) for other in threads.values()):
        units = with_reviews_presented(units)
    units = with_events(units, events)
    return in_session([*_instructions(meta, units), *units], _session(meta[1] if meta else {}, source.name))


def _session(meta: Object, fallback: str) -> str:
    parent = meta.get("parent_thread_id") or dig(
        meta, "source", "subagent", "thread_spawn", "parent_thread_id"
    )
    own = as_name(meta.get("id")) or fallback.replace("/", " ")
    root = meta.get("session_id") if meta.get("session_id") not in (None, own) else parent
    return f"{root}/{own}" if parent else own


def _instructions(meta: tuple[Place, Object] | None, units: list[Unit]) -> list[Unit]:
    text = as_text(dig(meta[1], "base_instructions", "text")) if meta else ""
    if meta is None or any(unit.kind is Kind.SYSTEM_PROMPT and unit.text == text for unit in units):
        return []
    return said(Kind.SYSTEM_PROMPT, meta[0].at("base_instructions"), [text])


def _name_reply(units: list[Unit], start: int, response_id: str | None) -> None:
    """A usage line follows the last item of its reply."""
    if len(units) > start and units[-1].turn:
        units[-1] = replace(units[-1], response_id=response_id)


def _item(place: Place, payload: Object) -> list[Unit]:
    units = units_of(openai_responses.API.read_message(payload).items, place, place.entry)
    if not units and payload.get("type") not in ("message", "reasoning") and text_of(payload.get("content")):
        return [note(place, text_of(payload["content"]))]  # an item of a type that this version does not know
    return [_detailed(unit) for unit in units]


def _detailed(unit: Unit) -> Unit:
    if unit.kind is Kind.TOOL_RESULT:
        header, output = output_of(unit.text)
        code = _EXIT_CODE.search(header)
        nested = as_int(dig(parsed(unit.text), "metadata", "exit_code"))
        return replace(unit, exit_code=int(code[1]) if code else nested, output=output if header else None)
    return replace(unit, unsent=NOT_YET_SENT) if unit.text.startswith(_CONTEXT) and not unit.turn else unit


def _compacted(place: Place, payload: Object, before: list[Unit]) -> list[Unit]:
    """What the history that replaces the old one adds to it: the summary, and fresh context."""
    summary = as_text(payload.get("message"))
    if before and before[-1].kind is Kind.MODEL_TEXT and summary.endswith(before[-1].text):
        before[-1] = replace(before[-1], aside=True)
    known = {(unit.kind, unit.text) for unit in before}
    units = [
        unit
        for index, item in enumerate(as_list(payload.get("replacement_history")))
        for unit in _item(place.at(f"replacement_history[{index}]"), as_object(item))
        if (unit.kind, unit.text) not in known
    ]
    if not any(unit.text == summary for unit in units):
        units += said(Kind.USER_TEXT, place.at("message"), [summary])
    return [replace(unit, unsent=NOT_YET_SENT, is_summary=True) for unit in units] + _retained(
        place, payload, before
    )


def _retained(place: Place, payload: Object, before: list[Unit]) -> list[Unit]:
    """Messages that a compaction keeps at hand, where they are none of those that came before it."""
    spoken = "\0".join(unit.text for unit in before if unit.kind in (Kind.USER_TEXT, Kind.MODEL_TEXT))
    return [
        unmatched(place.at(f"retained_context.{key}"), text)
        for key in ("user_messages", "assistant_messages")
        for text in texts_of(dig(payload, "retained_context", key))
        if not all(line in spoken for line in text.split("\n")) and "truncated" not in text
    ]


READER = Reader("codex", _recognises, _read)
