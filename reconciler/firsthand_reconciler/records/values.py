"""Makes units of the shapes that many records share."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from posixpath import normpath
from typing import Any

from firsthand_reconciler.records import rules
from firsthand_reconciler.units import MODEL_KINDS, Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire.types import Item
from firsthand_reconciler.wire.values import as_list, as_name, as_object, as_text

KINDS = {
    "system_text": Kind.SYSTEM_PROMPT,
    "user_text": Kind.USER_TEXT,
    "model_text": Kind.MODEL_TEXT,
    "reasoning": Kind.REASONING,
    "tool_input": Kind.TOOL_INPUT,
    "tool_result": Kind.TOOL_RESULT,
    "provider_call": Kind.TOOL_INPUT,
    "provider_result": Kind.TOOL_RESULT,
}
LOCAL_ID = "local-"

_SHELL_TOOL = re.compile(r"bash|shell|terminal|command|cmd|exec|console|(^|[_.-])(z?sh|run)$", re.IGNORECASE)
_OTHER_TOOL = re.compile(r"python|sql|slash|output|status|kill|edit", re.IGNORECASE)
_COMMAND_KEYS = ("command", "cmd", "commands", "script", "keystrokes")
_SHELLS = re.compile(r"(.*/)?(ba|z|da)?sh")
_EXIT_KEYS = ("returncode", "exit_code", "exitCode", "return_code", "returnCode", "exit_status", "exit", "rc")
_EXIT_LINE = re.compile(r"(?:<exception>.*?</exception>\s*)?(?:<returncode>|Exit code:? )(-?\d{1,9})\b", re.S)


def parsed(text: str) -> Any:
    """The JSON in a text; None if it is not JSON, or gives one key two values."""
    try:
        return json.loads(text, object_pairs_hook=_unrepeated)
    except (ValueError, RecursionError):
        return None


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    built = dict(pairs)
    if len(built) < len(pairs):
        raise ValueError("a key is repeated")
    return built


def canonical(value: Any) -> str:
    """One spelling for JSON values that are equal, whichever language wrote them out."""
    return json.dumps(json.loads(json.dumps(value), parse_float=_number), sort_keys=True, ensure_ascii=False)


def _number(text: str) -> float | int:
    number = float(text)
    return int(number) if number.is_integer() else number


def canonical_arguments(text: str) -> str:
    value = parsed(text if text.strip() else "{}")
    try:
        return text if value is None else canonical(value)
    except RecursionError:
        return text


def same_json(one: str, other: str) -> bool:
    return isinstance(parsed(one), dict | list) and canonical_arguments(one) == canonical_arguments(other)


def added_arguments(extended: Any, asked: Any) -> dict[str, Any]:
    """What a call has beyond what the model gave, by its path. Empty if it lacks or changes any of that."""
    added: dict[str, Any] = {}
    pending = [("", extended, asked)]
    while pending:
        path, ours, theirs = pending.pop()
        if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() >= theirs.keys():
            added |= {path + key: value for key, value in ours.items() if key not in theirs}
            pending += [(f"{path}{key}.", ours[key], theirs[key]) for key in theirs]
        elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
            pending += [(path, one, other) for one, other in zip(ours, theirs, strict=True)]
        elif canonical(ours) != canonical(theirs):
            return {}
    return added


def keeps_unparsed(arguments: Any, said: str) -> bool:
    """Whether the model's arguments are no JSON, and these hold their text and no other."""
    return parsed(said) is None and [leaf for leaf in leaves(arguments) if isinstance(leaf, str)] == [said]


def leaves(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += reversed(list(value.values()) if isinstance(value, dict) else value)
        else:
            yield value


def as_int(value: object) -> int | None:
    return value if type(value) is int else None


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = as_object(value).get(key)
    return value


def texts_of(content: object) -> list[str]:
    """The text of a string, or of each text block of a list."""
    blocks = (block.get("text") if isinstance(block, dict) else block for block in as_list(content))
    return [as_text(text) for text in blocks if text not in (None, "")]


def text_of(content: object) -> str:
    return "\n".join(texts_of(content))


def commands_of(tool: str | None, arguments: Any) -> tuple[str, ...]:
    """The shell commands that a call asks for."""
    if tool and (not _SHELL_TOOL.search(tool) or _OTHER_TOOL.search(tool)):
        return ()
    if isinstance(arguments, str):
        return (arguments,)
    key = next((key for key in _COMMAND_KEYS if as_object(arguments).get(key)), None)
    if key == "commands":
        return tuple(filter(None, map(command_line, as_list(arguments[key]))))
    return (command_line(arguments[key]),) if key else ()


def command_line(command: Any) -> str:
    """A command that is given as text, as an argv, or as an object with a program and its arguments."""
    if isinstance(command, dict):
        program, arguments = as_text(command.get("command")), as_list(command.get("args"))
        return command_line([program, *arguments]) if arguments else program
    if not isinstance(command, list):
        return as_text(command)
    argv = [as_text(word) for word in command]
    wrapped = len(argv) == 3 and _SHELLS.fullmatch(argv[0]) and argv[1] in ("-c", "-lc")
    return argv[2] if wrapped else shlex.join(argv)


def call(place: Place, tool: object, arguments: Any, call_id: object = None, **more: Any) -> Unit:
    """A tool input, from arguments that are text or already parsed."""
    text, name = as_text(arguments), as_name(tool)
    value = parsed(text) if isinstance(arguments, str) else arguments
    more.setdefault("commands", commands_of(name, text if value is None and name != "exec" else value))
    return Unit(Kind.TOOL_INPUT, text, place, name, as_name(call_id), value, **more)


def result(place: Place, text: str, call_id: object = None, **more: Any) -> Unit:
    """A tool result, with the exit code and the bare output if its text gives them in a common form."""
    fields = as_object(parsed(text)) if text.startswith("{") else {}
    key = next((key for key in _EXIT_KEYS if as_int(fields.get(key)) is not None), None)
    line = _EXIT_LINE.match(text)
    if more.get("exit_code") is None:
        more["exit_code"] = fields[key] if key else int(line[1]) if line else None
    elif key and "output" in fields:
        more["copies"] = (exact_copy(place, str(more["exit_code"]), str(fields[key])),)
    if key and isinstance(fields.get("output"), str):
        more.setdefault("output", fields["output"])
    return Unit(Kind.TOOL_RESULT, text, place, call_id=as_name(call_id), **more)


def note(place: Place, text: str, rule: Rule = rules.NOTE, **more: Any) -> Unit:
    return Unit(Kind.NOTE, text, place, unsent=rule, **more)


def stray(place: Place, text: str) -> Unit:
    """A second copy of something of which the record has no first."""
    return note(place, text, copies=(Copy(place, text, agrees=False),))


def unmatched(place: Place, text: str) -> Unit:
    """Looks like a second copy of a prompt or of context, of which the record has no first."""
    return note(place, text, copies=(Copy(place, text, agrees=False, may_be_new=True),))


def said(kind: Kind, place: Place, texts: Iterable[str], **more: Any) -> list[Unit]:
    return [Unit(kind, text, place, **more) for text in texts if text]


def units_of(items: Iterable[Item], place: Place, turn: str | None = None, **more: Any) -> list[Unit]:
    """For a record that files messages in an API's own form, read by that API's reader."""
    units = []
    for item in items:
        kind = KINDS.get(item.kind)
        if kind is Kind.TOOL_INPUT:
            units.append(call(place, item.tool, item.text, item.call_id, turn=turn, **more))
        elif kind is Kind.TOOL_RESULT:
            failed = item.is_error or None
            units.append(result(place, item.text, item.call_id, tool=item.tool, failed=failed, **more))
        elif kind:
            units.append(Unit(kind, item.text, place, turn=turn if kind in MODEL_KINDS else None, **more))
    return units


def with_copies(unit: Unit, *copies: Copy) -> Unit:
    return replace(unit, copies=(*unit.copies, *copies))


def exact_copy(place: Place, text: str, first: str) -> Copy:
    return Copy(place, text, text == first)


def path_copy(place: Place, copy: object, first: object) -> list[Copy]:
    """A tool reports the path that it was given, resolved. Only an absolute one can be compared."""
    if not (isinstance(copy, str) and isinstance(first, str) and first.startswith("/")):
        return []
    return [Copy(place, copy, normpath(copy) == normpath(first))]


def in_session(units: Iterable[Unit], session: str) -> list[Unit]:
    """Gives a session's units its name, and ties results to calls where the format has no ids."""
    named: list[Unit] = []
    waiting: dict[str, Unit] = {}
    tools: dict[str | None, str | None] = {}
    for unit in units:
        call_id, tool = unit.call_id, unit.tool
        if unit.kind is Kind.TOOL_INPUT:
            if named and named[-1].kind is not Kind.TOOL_INPUT:
                waiting.clear()
            call_id = call_id or f"{LOCAL_ID}{len(named)}"
            waiting[call_id], tools[call_id] = unit, tool
        elif unit.kind is Kind.TOOL_RESULT:
            call_id = call_id or next(iter(waiting), None)
            waiting.pop(call_id or "", None)
            tool = tool or tools.get(call_id)
        named.append(replace(unit, session=unit.session or session, call_id=call_id, tool=tool))
    return named
