"""cline: `<session>.messages.json`, with content blocks much like Anthropic's."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.cuts import Cut
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import dig, in_session, note, parsed, result, said, text_of, units_of
from firsthand_reconciler.units import Kind, Place, Rule, Unit
from firsthand_reconciler.wire import anthropic
from firsthand_reconciler.wire.values import Object, as_list, as_object, as_text

USER_INPUT_TAG = Rule("user-input-tag", "A prompt is filed inside a tag that is not sent.")
DELEGATED = Rule(
    "delegated-instructions", "A sub-agent's system prompt is filed only in the call that starts it."
)

_USER_INPUT = re.compile(r"<user_input\b[^>]*>(.*)</user_input>", re.DOTALL)
_CUT = re.compile(
    r"\n\n\.\.\.\[truncated \d+ chars[^\]\n]*\]\.\.\.\n\n|\n\[\.\.\. output truncated: [^\]\n]*\]\n"
)
_OUTDATED = "[outdated - see the latest file content]"
_EXIT_CODE = re.compile(r"Command exited with code (-?\d{1,9})")


class _Cline(Dialect):
    resumable = True
    summary_prefix = "Context summary:\n\n"

    def __init__(self, units: Sequence[Unit]) -> None:
        self._delegated = {as_text(dig(unit.arguments, "systemPrompt")).strip() for unit in units}

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.SYSTEM_PROMPT and seen.text.strip() in self._delegated:
            return DELEGATED
        return None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        is_cut = unit.kind is Kind.TOOL_RESULT and _holds(_value(unit.text), _value(seen.text))
        return rules.UNCUT_COPY if is_cut else None

    def resent(self, seen: Seen) -> Rule | None:
        is_cut = seen.earlier and _holds(_value(seen.earlier.text), _value(seen.text), _OUTDATED)
        return rules.OUTPUT_CLEARED if is_cut else None


def _value(text: str) -> Any:
    value = parsed(text)
    return value if isinstance(value, dict | list) else text


def _holds(filed: Any, sent: Any, placeholder: str | None = None) -> bool:
    """Whether what was sent is what was filed, but for the middles of long strings."""
    if isinstance(filed, dict) and isinstance(sent, dict):
        return filed.keys() == sent.keys() and all(_holds(filed[k], sent[k], placeholder) for k in filed)
    if isinstance(filed, list) and isinstance(sent, list):
        return len(filed) == len(sent) and all(
            _holds(a, b, placeholder) for a, b in zip(filed, sent, strict=True)
        )
    if isinstance(sent, str) and filed != sent:
        cut = Cut.at(_CUT, sent)
        text = filed if isinstance(filed, str) else _compact(filed)
        return sent == placeholder or (not cut.is_whole and Cut.whole(text).holds(cut))
    return type(filed) is type(sent) and bool(filed == sent)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _is_of_the_extension(source: Source) -> bool:
    """A list of messages whose first holds the task and the editor's state, each in its tag."""
    if not isinstance(source.json, list) or not source.json:
        return False
    first = text_of(dig(source.json[0], "content"))
    return "<environment_details>" in first or source.name.endswith("api_conversation_history.json")


def _recognises(source: Source) -> bool:
    if _is_of_the_extension(source):
        return True
    if source.has("session_id", "provider", "workspace_root"):
        return True  # a session's description, which holds no message
    return source.has("messages", "version") and bool(
        {"sessionId", "system_prompt", "agent"} & source.json.keys()
    )


def _read(sources: Sequence[Source]) -> Record:
    if all(map(_is_of_the_extension, sources)):
        raise FormatError(
            f"{sources[0].name} is a history of Cline's editor extension, which cannot be read. "
            "Only the sessions of cline's command line can (*.messages.json)."
        )
    sources = [source for source in sources if source.has("messages")]
    # A compaction file is the context that cline sends from then on, not an account of the session.
    sources = [source for source in sources if not source.name.endswith(".compaction.json")] or sources
    units = [unit for source in sources for unit in in_session(_session(source), _name(source))]
    return Record("cline", tuple(units), dialect=_Cline(units), documents=tuple(map(_document, sources)))


def _name(source: Source) -> str:
    own, parent = as_text(source.json.get("sessionId")), as_text(dig(source.json, "origin", "parentThreadId"))
    folder, _, file = source.name.rpartition("/")
    if source.json.get("agent", "lead") == "lead":
        return own or file
    return f"{parent or folder.rpartition('/')[2] or own}/{file}"


def _document(source: Source) -> Document:
    entries = Document.of(source).entries
    header = [replace(entry, volatile=True) for entry in entries if "messages" not in entry.value]
    return Document(source.name, (*header, *(entry for entry in entries if "messages" in entry.value)))


def _session(source: Source) -> list[Unit]:
    units = said(
        Kind.SYSTEM_PROMPT, Place(source.name, "system_prompt"), [as_text(source.json.get("system_prompt"))]
    )
    for place, message in source.objects_in("messages"):
        if message.get("displayOnly") or dig(message, "metadata", "displayOnly"):
            units.append(note(place, text_of(message.get("content"))))
            continue
        for index, block in enumerate(as_list(message.get("content"))):
            units += _block(place.at(f"content[{index}]"), message.get("role"), block)
    return units


def _block(place: Place, role: object, block: Any) -> list[Unit]:
    if dig(block, "type") == "tool_result":
        return [_result(place, block)]
    units = units_of(anthropic.API.read_message({"role": role, "content": [block]}).items, place, place.entry)
    return [_prompt(unit) if unit.kind is Kind.USER_TEXT else unit for unit in units]


def _prompt(unit: Unit) -> Unit:
    if tagged := _USER_INPUT.fullmatch(unit.text):
        return replace(unit, sent=tagged[1], rule=USER_INPUT_TAG)
    return unit


def _result(place: Place, block: Object) -> Unit:
    content = block.get("content")
    is_blocks = (
        isinstance(content, list) and content and all(dig(b, "type") in ("text", "image") for b in content)
    )
    text = content if isinstance(content, str) else text_of(content) if is_blocks else _compact(content)
    unit = result(place, text, block.get("tool_use_id"), failed=block.get("is_error") is True or None)
    outcomes = [as_object(outcome) for outcome in as_list(_value(text))]
    failed = any(outcome.get("success") is False for outcome in outcomes) or unit.failed
    if block.get("name") != "run_commands" or len(outcomes) != 1 or "result" not in outcomes[0]:
        return replace(unit, failed=failed)
    code = _EXIT_CODE.fullmatch(as_text(outcomes[0].get("error")))
    exit_code = int(code[1]) if code else None if failed else 0
    return replace(unit, failed=failed, exit_code=exit_code, output=as_text(outcomes[0]["result"]))


READER = Reader("cline", _recognises, _read)
