"""mini-swe-agent: one JSON file whose `messages` are in chat form, with copies under `extra`."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.cuts import Cut, cut_copy
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    as_int,
    call,
    canonical_arguments,
    dig,
    exact_copy,
    in_session,
    note,
    parsed,
    result,
    said,
    stray,
    text_of,
    units_of,
    with_copies,
)
from firsthand_reconciler.units import MODEL_KINDS, Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire import anthropic, openai_chat, openai_responses
from firsthand_reconciler.wire.types import Item
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

OWN_TEMPLATE = Rule(
    "custom-observation", "`raw_output` was sent through a template of the user's own.", unwitnessed=True
)
LAST_COMPLAINT = Rule("last-complaint", "The run ended before this complaint was sent.", unwitnessed=True)

_STOCK_AGENTS = (
    "minisweagent.agents.default.DefaultAgent",
    "minisweagent.agents.interactive.InteractiveAgent",
)
_ACTIONS = (
    re.compile(r"```mswea_bash_command\s*\n(.*?)\n```", re.DOTALL),
    re.compile(r"<mswea_bash_command>(.*?)</mswea_bash_command>", re.DOTALL),
    re.compile(r"```bash\s*\n(.*?)\n```", re.DOTALL),
)
_ANY_FENCE = re.compile(r"```\w*\s*\n(.*?)\n```", re.DOTALL)
_TAGGED = re.compile(r"<returncode>-?\d+</returncode>\n<output>\n(.*)</output>\s*", re.DOTALL)
_TAGGED_ENDS = re.compile(
    r"<output_head>\n(.*)\n</output_head>\n<elided_chars>\n(\d{1,12}) characters elided\n</elided_chars>\n"
    r"<output_tail>\n(.*)\n</output_tail>",
    re.DOTALL,
)


class _Mini(Dialect):
    response_id_apis = ("openai-chat",)

    def __init__(self, left_out: Set[Kind], impossible: Set[Place]) -> None:
        self._left_out, self._impossible = left_out, impossible

    def is_impossible(self, result: Unit) -> bool:
        return result.place in self._impossible

    def unfiled(self, seen: Seen) -> Rule | None:
        return rules.NOT_FILED[seen.kind] if seen.kind in self._left_out else None


def _recognises(source: Source) -> bool:
    if as_text(dig(source.json, "trajectory_format")).startswith("mini-swe-agent"):
        return True
    messages = source.listed("messages") if source.has("messages") else source.items
    return any(as_object(message).keys() >= {"role", "content"} for _, message in messages[:3])


def _read(sources: Sequence[Source]) -> Record:
    runs = [(source, in_session(_trajectory(source), source.name)) for source in sources]
    units = [unit for _, run in runs for unit in run]
    impossible = {place for source, run in runs for place in _results_of_submitting(source, run)}
    # mini-swe-agent keeps whole replies. Other programs that borrow its format may keep only the words.
    left_out = rules.NOT_FILED.keys() - {unit.kind for unit in units}
    if any(unit.response_id for unit in units):
        left_out -= {Kind.REASONING}
    if any(dig(source.json, "info", "mini_version") for source in sources):
        left_out -= {Kind.SYSTEM_PROMPT}
    documents = tuple(map(Document.of, sources))
    return Record("mini-swe-agent", tuple(units), dialect=_Mini(left_out, impossible), documents=documents)


def _results_of_submitting(source: Source, units: Sequence[Unit]) -> list[Place]:
    """Submitting raises before there is a result, so the run's last call has none, or a stand-in with code -1."""
    info = as_object(dig(source.json, "info"))
    if info.get("exit_status") != "Submitted" or dig(info, "config", "agent_type") not in _STOCK_AGENTS:
        return []
    last = max((index for index, unit in enumerate(units) if unit.kind is Kind.TOOL_INPUT), default=None)
    if last is None:
        return []
    calls = [
        unit for unit in units if unit.kind is Kind.TOOL_INPUT and unit.place.entry == units[last].place.entry
    ]
    ran = [
        unit for unit in units[last:] if unit.kind is Kind.TOOL_RESULT and unit.exit_code not in (None, -1)
    ]
    return [unit.place for unit in ran[len(calls) - 1 :]]


def _trajectory(source: Source) -> list[Unit]:
    units: list[Unit] = []
    interrupted = False
    for place, message in source.objects_in("messages") if source.has("messages") else source.objects:
        extra = as_object(message.get("extra"))
        if message.get("role") == "exit":
            if interrupted and units:
                units[-1] = replace(units[-1], unsent=LAST_COMPLAINT)
            units.append(_exit(place, message, as_object(dig(source.json, "info"))))
        elif message.get("role") == "assistant" or message.get("object") == "response":
            units += _reply(place, message, extra)
        else:
            acted = bool(units) and units[-1].kind is Kind.TOOL_INPUT and units[-1].in_text
            units += _rejected_reply(place, extra) + _prompt(place, message, extra, acted)
        interrupted = "interrupt_type" in extra and message.get("role") == "user"
    return units if _may_act_in_text(source, units) else list(_as_plain_chat(units))


def _may_act_in_text(source: Source, units: Sequence[Unit]) -> bool:
    """Any program's chat is a list of messages, and a code block in it is no command for that."""
    if source.has("messages") or any(dig(message, "extra") for _, message in source.items):
        return True
    return any(unit.in_text and unit.exit_code is not None for unit in units)


def _as_plain_chat(units: Sequence[Unit]) -> Iterator[Unit]:
    for unit in units:
        if not unit.in_text:
            yield unit
        elif unit.kind is Kind.TOOL_RESULT:
            yield Unit(Kind.USER_TEXT, unit.text, unit.place)


def _exit(place: Place, message: Object, info: Object) -> Unit:
    extra = as_object(message.get("extra"))
    copies = tuple(
        exact_copy(Place(place.file, "info", key), as_text(info[key]), as_text(extra[key]))
        for key in ("exit_status", "submission")
        if key in info and key in extra
    )
    return note(place, text_of(message.get("content")) or as_text(extra.get("exit_status")), copies=copies)


def _items(message: Any) -> list[Item]:
    """A chat message, or one in the form of the Responses or the Messages API."""
    fields = as_object(message)
    if fields.get("object") == "response":
        output = map(openai_responses.API.read_message, as_list(fields.get("output")))
        return [item for entry in output for item in entry.items]
    blocks = {as_text(dig(block, "type")) for block in as_list(fields.get("content"))}
    api = openai_responses.API if fields.get("type") else openai_chat.API
    api = anthropic.API if blocks & {"tool_use", "tool_result"} else api
    return list(api.read_message(message).items)


def _response_items(response: Object) -> list[Item]:
    choices = as_list(response.get("choices"))
    if choices:
        return _items({"role": "assistant"} | as_object(dig(choices[0], "message")))
    return _items(response) if response.get("object") == "response" else []


def _reply(place: Place, message: Object, extra: Object) -> list[Unit]:
    response = as_object(extra.get("response"))
    items = _items(message)
    if "actions" not in extra and not any(item.kind == "reasoning" for item in items):
        # Version 1 files a reply's words, and keeps its reasoning only in the copy of the response.
        items = [item for item in _response_items(response) if item.kind == "reasoning"] + items
    units = units_of(items, place, place.entry, response_id=as_name(response.get("id")))
    if not any(unit.kind is Kind.TOOL_INPUT for unit in units):
        units += _actions_in_text(place, "".join(u.text for u in units if u.kind is Kind.MODEL_TEXT), extra)
    copies = []
    if response.get("choices"):
        copy = _spelled(_response_items(response))
        copies.append(exact_copy(place.at("extra.response"), copy, _spelled(items)))
    if "actions" in extra:
        copies.append(_actions_copy(place, as_list(extra["actions"]), units))
    copies += _thought_copies(place, message, "".join(u.text for u in units if u.kind is Kind.REASONING))
    if not units:
        return [stray(copy.place, copy.text) for copy in copies if not copy.agrees]
    last = max(index for index, unit in enumerate(units) if not unit.in_text)
    units[last] = with_copies(units[last], *copies)
    return units


def _thought_copies(place: Place, message: Object, first: str) -> list[Copy]:
    """LiteLLM files reasoning again as blocks, and once more among the provider's own fields."""
    reply: object = next(
        (dig(choice, "message") for choice in as_list(dig(message, "extra", "response", "choices"))), {}
    )
    holders = {"": message, "extra.response.": reply}
    holders |= {
        f"{path}provider_specific_fields.": dig(h, "provider_specific_fields") for path, h in holders.items()
    }
    thoughts = {}
    for path, holder in holders.items():
        blocks = as_list(dig(holder, "thinking_blocks"))
        thoughts[f"{path}thinking_blocks"] = "".join(as_text(dig(block, "thinking")) for block in blocks)
        thoughts[f"{path}reasoning_content"] = as_text(dig(holder, "reasoning_content"))
    return [
        Copy(place.at(path), text, text.split() == first.split())
        for path, text in thoughts.items()
        if text and text != first
    ]


def _spelled(items: list[Item]) -> str:
    return "\n".join(
        f"{item.tool} {item.call_id} {canonical_arguments(item.text)}" if item.tool else item.text
        for item in items
    )


def _actions_in_text(place: Place, text: str, extra: Object) -> list[Unit]:
    found = next(filter(None, (pattern.findall(text) for pattern in _ACTIONS)), [])
    claimed = [as_text(dig(action, "command")) for action in as_list(extra.get("actions"))]
    if not found:  # the pattern can be configured
        found = _ANY_FENCE.findall(text) or [command for command in claimed if command and command in text]
    commands = [command.strip() for command in found]
    if len(commands) != 1 and commands != claimed:
        return []
    return [call(place, "bash", {"command": command}, turn=place.entry, in_text=True) for command in commands]


def _actions_copy(place: Place, actions: list[Any], units: list[Unit]) -> Copy:
    calls = [unit for unit in units if unit.kind is Kind.TOOL_INPUT]
    commands = [as_text(dig(action, "command")) for action in actions]
    agrees = len(actions) == len(calls) and all(
        command in (as_text(dig(unit.arguments, "command")), *unit.commands)
        and dig(action, "tool_call_id") in (None, unit.call_id)
        for action, command, unit in zip(actions, commands, calls, strict=True)
    )
    return Copy(place.at("extra.actions"), "\n".join(commands), agrees)


def _rejected_reply(place: Place, extra: Object) -> list[Unit]:
    """A reply without a usable action survives only inside the complaint about it."""
    response, text = as_object(extra.get("response")), as_text(extra.get("model_response"))
    inside = place.at("extra.response")
    units = units_of(_response_items(response), inside, place.entry, response_id=as_name(response.get("id")))
    if not units:
        return said(Kind.MODEL_TEXT, place.at("extra.model_response"), [text], turn=place.entry)
    if text:
        first = "".join(unit.text for unit in units if unit.kind is Kind.MODEL_TEXT)
        units[0] = with_copies(units[0], exact_copy(place.at("extra.model_response"), text, first))
    return [replace(unit, commands=()) for unit in units if unit.kind in MODEL_KINDS]


def _prompt(place: Place, message: Object, extra: Object, after_action: bool) -> list[Unit]:
    units = units_of(_items(message), place)
    if [unit.kind for unit in units] == [Kind.USER_TEXT] and "interrupt_type" not in extra:
        if extra.get("actions"):
            commands = [{"command": dig(action, "command")} for action in as_list(extra["actions"])]
            return units + [
                call(place, "bash", c, in_text=True, unsent=rules.TYPED_COMMAND) for c in commands
            ]
        if after_action or "returncode" in extra:
            units = [result(place, units[0].text, in_text=True)]
    return [_with_extra(unit, extra) if unit.kind is Kind.TOOL_RESULT else unit for unit in units]


def _with_extra(unit: Unit, extra: Object) -> Unit:
    copies = []
    code, sent = as_int(extra.get("returncode")), _sent_output(unit.text)
    if code is not None and unit.exit_code is not None:
        copies.append(exact_copy(unit.place.at("extra.returncode"), str(code), str(unit.exit_code)))
    output = unit.output or (sent[0].head if sent and sent[0].is_whole else None)
    if "raw_output" in extra:
        output = as_text(extra["raw_output"])
        copies.append(_raw_copy(unit.place.at("extra.raw_output"), output, unit.text, sent))
    code = code if unit.exit_code is None else unit.exit_code
    return replace(unit, exit_code=code, output=output, copies=tuple(copies))


def _sent_output(text: str) -> tuple[Cut, int | None] | None:
    """What the stock templates pass on of an output, and how many characters they say that they left out."""
    fields = as_object(parsed(text))
    if "output" in fields:
        return Cut.whole(as_text(fields["output"])), None
    if "output_head" in fields:
        head, tail = as_text(fields["output_head"]), as_text(fields.get("output_tail"))
        return Cut(head, tail), as_int(fields.get("elided_chars"))
    if whole := _TAGGED.fullmatch(text, max(0, text.find("<returncode>"))):
        return Cut.whole(whole[1]), None
    ends = _TAGGED_ENDS.match(text, max(0, text.find("<output_head>")))
    return (Cut(ends[1], ends[3]), int(ends[2])) if ends else None


def _raw_copy(place: Place, raw: str, text: str, sent: tuple[Cut, int | None] | None) -> Copy:
    if sent is None:
        return Copy(place, raw, True, None if raw.strip() in text else OWN_TEMPLATE)
    cut, elided = sent
    if cut.is_whole:
        return Copy(place, raw, cut.head in (raw, raw + "\n", raw.strip(), raw.rstrip() + "\n"))
    if elided is not None and len(raw) != len(cut.head) + elided + len(cut.tail):
        return Copy(place, raw, False)
    return cut_copy(place, raw, Cut.whole(raw), cut)


READER = Reader("mini-swe-agent", _recognises, _read, is_last_resort=True)
