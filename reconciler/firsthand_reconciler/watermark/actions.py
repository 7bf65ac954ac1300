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


def looks_like_lines(text: str) -> bool:
    """Whether this is a list of actions, or what is left of one, and not a harness's record."""
    try:
        first, _ = json.JSONDecoder().raw_decode(text.lstrip() or '{"action": ""}')
    except (ValueError, RecursionError):
        return bool(re.match(r'\s*\{\s*"(action|status)"', text))
    # OpenHands's older events have an `action` too, and their `args` beside it.
    return isinstance(first, dict) and isinstance(first.get("action"), str) and "args" not in first


def from_lines(text: str) -> list[Action]:
    """Any other field of a line is ignored."""
    return [
        _action(line, number) for number, line in enumerate(re.split("\r?\n|\r", text), 1) if line.strip()
    ]


def _action(line: str, number: int) -> Action:
    try:
        value = json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict) or not isinstance(value.get("action"), str):
        raise FormatError(
            f'line {number} is not an action; write it like {{"action": "ls", "status": "success"}}'
        )
    return Action(value["action"], _STATUSES.get(str(value.get("status")).strip().lower(), "unknown"))
