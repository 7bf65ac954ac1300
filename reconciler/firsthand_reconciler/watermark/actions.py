"""Visible actions: from a record's units, and to and from JSON Lines."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from firsthand_proto.errors import FormatError
from firsthand_reconciler.units import Kind, Unit
from firsthand_reconciler.watermark.carriers import canonical
from firsthand_reconciler.watermark.profile import Canonical
from firsthand_reconciler.watermark.seals import Seal, parse_seal
from firsthand_reconciler.watermark.tools import action_text

Status = Literal["success", "failed", "unknown"]

_CONTENT = re.compile(r"[^\s\ufeff]")
_OPENING = re.compile(r"\s*+(?:[#`/][^\n]*+\s*+)?\[?\s*+(?=\{)")  # past a stray line, which is then named
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("success", "succeeded", "ok", "true", "0"), "success"),
    **dict.fromkeys(("failed", "failure", "fail", "error", "false"), "failed"),
}


@dataclass(frozen=True)
class Action:
    """All that verification trusts is `text` and `status`. The units say where it came from, if a record."""

    text: str
    status: Status = "unknown"
    call: Unit | None = field(default=None, compare=False)
    result: Unit | None = field(default=None, compare=False)

    @cached_property
    def canonical(self) -> Canonical:
        return canonical(self.text)

    @cached_property
    def seal(self) -> Seal | None:
        return parse_seal(self.text)


def sessions(units: Iterable[Unit]) -> dict[str, list[Action]]:
    """The actions of each session, each joined to its result. A sub-agent has a trajectory of its own."""
    found: dict[str, list[Action]] = {}
    unanswered: dict[tuple[str, str | None], int] = {}
    for unit in units:
        if unit.kind is Kind.TOOL_INPUT:
            actions = found.setdefault(unit.session, [])
            unanswered[unit.session, unit.call_id] = len(actions)
            actions.append(Action(_text(unit), call=unit))
        elif unit.kind is Kind.TOOL_RESULT and (unit.session, unit.call_id) in unanswered:
            actions, index = found[unit.session], unanswered.pop((unit.session, unit.call_id))
            status: Status = "failed" if unit.failed or unit.exit_code else "success"
            actions[index] = replace(actions[index], status=status, result=unit)
    return found


def _text(unit: Unit) -> str:
    is_object = isinstance(unit.arguments, dict)
    if unit.commands and not is_object:
        return "\n".join(unit.commands)
    return action_text(unit.tool or "", unit.arguments if is_object else unit.text)


def to_lines(actions: Sequence[Action]) -> str:
    return "".join(json.dumps({"action": action.text, "status": action.status}) + "\n" for action in actions)


def looks_like_lines(start: str) -> bool:
    """Whether a file that starts so is a list of actions, or what is left of one, and no harness's record."""
    opening = _OPENING.match(start)
    if not opening:
        return not start.strip()
    try:
        first = json.JSONDecoder().raw_decode(start, opening.end())[0]
    except (ValueError, RecursionError):
        return bool(re.match(r'\{\s*"(action|status)"', start[opening.end() :]))
    # OpenHands's older events have an `action` too, and their `args` beside it.
    return ("action" in first and "args" not in first) or first.keys() == {"status"}


def from_lines(text: str) -> list[Action]:
    """Also takes the objects indented or in an array, as `jq` leaves them. Any other field is ignored."""
    actions, decoder, position = [], json.JSONDecoder(), 0
    while content := _CONTENT.search(text, position):
        try:
            value, position = decoder.raw_decode(text, content.start())
        except (ValueError, RecursionError):
            value = None
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict) or not isinstance(item.get("action"), str):
                line = text.count("\n", 0, content.start()) + 1
                raise FormatError(
                    f'line {line} is no action; write one like {{"action": "ls", "status": "success"}}'
                )
            actions.append(
                Action(item["action"], _STATUSES.get(str(item.get("status")).strip().lower(), "unknown"))
            )
    return actions
