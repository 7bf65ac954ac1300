"""Decides whether a unit says what the witness saw. There is no threshold: it does, or a rule says why not."""

from dataclasses import dataclass
from enum import StrEnum

from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.values import (
    LOCAL_ID,
    canonical_arguments,
    keeps_unparsed,
    parsed,
    same_json,
)
from firsthand_reconciler.units import Kind, Rule, Unit
from firsthand_reconciler.wire.values import as_object


class Aspect(StrEnum):
    """What a unit can get wrong."""

    ROLE = "role"
    TOOL = "tool"
    ARGUMENTS = "arguments"
    TEXT = "text"
    CALL = "call"
    CALL_ID = "call id"
    RESPONSE_ID = "response id"
    ERROR_FLAG = "error flag"


@dataclass(frozen=True, slots=True)
class Same:
    """The two agree: exactly, or but for what `rule` explains."""

    rule: Rule | None = None


@dataclass(frozen=True, slots=True)
class Mismatch:
    """The first thing in which the two differ."""

    aspect: Aspect
    recorded: str
    witnessed: str


def filed_id(unit: Unit) -> str | None:
    """A call's id, unless the reader made it up."""
    if unit.call_id is None or unit.call_id.startswith(LOCAL_ID):
        return None
    return unit.call_id


def compare(unit: Unit, seen: Seen, dialect: Dialect, traffic: Traffic) -> Same | Mismatch:
    """Compares role, content and labels, in that order."""
    if not _has_same_role(unit, seen):
        return Mismatch(Aspect.ROLE, unit.kind.value, seen.kind.value)
    same = _same_call(unit, seen) if unit.kind is Kind.TOOL_INPUT else _same_text(unit, seen, dialect)
    if same is None and (rule := dialect.differs(unit, seen)):
        same = Same(rule)
    if same is None:
        return _content_mismatch(unit, seen)
    return compare_labels(unit, seen, dialect, traffic) or same


def _has_same_role(unit: Unit, seen: Seen) -> bool:
    if unit.kind is seen.kind:
        return True
    # Without tool calling, results and the harness's remarks reach the model as user messages.
    is_remark = unit.kind is Kind.SYSTEM_PROMPT and unit.unsent is not None
    return seen.kind is Kind.USER_TEXT and (unit.kind is Kind.TOOL_RESULT or is_remark)


def _same_call(unit: Unit, seen: Seen) -> Same | None:
    if unit.tool not in (None, seen.item.tool):
        return None
    if unit.as_sent == seen.text or canonical_arguments(unit.as_sent) == canonical_arguments(seen.text):
        return Same()
    return Same(rules.UNPARSED) if keeps_unparsed(unit.arguments, seen.text) else None


def _same_text(unit: Unit, seen: Seen, dialect: Dialect) -> Same | None:
    text = unit.as_sent
    is_result = unit.kind is Kind.TOOL_RESULT
    if text == seen.text:
        return Same(unit.rule)
    if unit.text == seen.text and not is_result:
        return Same()
    if dialect.trims and not is_result and text.strip() == seen.text.strip():
        return Same(rules.TRIMMED)
    if seen.excuse is rules.CUT_REPLY and seen.text.lstrip().startswith(text.strip()):
        return Same(rules.CUT_REPLY)
    if seen.kind is Kind.TOOL_RESULT and _is_sent_as_object(text, seen):
        return Same(rules.AS_JSON)
    return None


def _is_sent_as_object(filed: str, seen: Seen) -> bool:
    """Gemini's API takes a result only as an object, so clients parse theirs or put it in one."""
    if seen.exchange.api != "gemini":
        return False
    return same_json(filed, seen.text) or list(as_object(parsed(seen.text)).values()) == [filed]


def _content_mismatch(unit: Unit, seen: Seen) -> Mismatch:
    if unit.tool and seen.item.tool and unit.tool != seen.item.tool:
        return Mismatch(Aspect.TOOL, f"{unit.tool} {unit.text}", f"{seen.item.tool} {seen.text}")
    if unit.kind is Kind.TOOL_INPUT:
        return Mismatch(Aspect.ARGUMENTS, canonical_arguments(unit.text), canonical_arguments(seen.text))
    return Mismatch(Aspect.TEXT, unit.as_sent, seen.text)


def compare_labels(unit: Unit, seen: Seen, dialect: Dialect, traffic: Traffic) -> Mismatch | None:
    """Compares the call's id, the response's id and the error flag."""
    if _names_another_call(unit, seen, traffic):
        return Mismatch(Aspect.CALL_ID, unit.call_id or "", seen.item.call_id or "")
    exchange = seen.exchange
    files_response_id = seen.origin is Origin.REPLY and exchange.api in dialect.response_id_apis
    if files_response_id and unit.response_id and exchange.response_id not in (None, unit.response_id):
        return Mismatch(Aspect.RESPONSE_ID, unit.response_id, exchange.response_id or "")
    files_flag = unit.kind is Kind.TOOL_RESULT and dialect.files_error_flags
    if files_flag and bool(unit.failed) != seen.item.is_error:
        return Mismatch(Aspect.ERROR_FLAG, str(bool(unit.failed)), str(seen.item.is_error))
    return None


def _names_another_call(unit: Unit, seen: Seen, traffic: Traffic) -> bool:
    ours, theirs = filed_id(unit), seen.item.call_id
    if not ours or not theirs or ours == theirs:
        return False
    # Some clients respell an id to suit the provider.
    asked = traffic.calls.get(theirs) if unit.kind is Kind.TOOL_RESULT else None
    return asked is None or asked.item.call_id != ours
