"""Decides whether a unit says what the witness saw. There is no threshold: it does, or a rule says why not."""

from dataclasses import dataclass

from firsthand_reconciler.checks.traffic import Traffic
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.values import LOCAL_ID, canonical_arguments, parsed, same_json
from firsthand_reconciler.units import Kind, Rule, Unit
from firsthand_reconciler.wire.values import as_object


@dataclass(frozen=True, slots=True)
class Comparison:
    rule: Rule | None = None
    differs_in: str | None = None  # None if the two agree
    recorded: str = ""
    witnessed: str = ""


def filed_id(unit: Unit) -> str | None:
    """A call's id, unless the reader made it up."""
    return None if unit.call_id is None or unit.call_id.startswith(LOCAL_ID) else unit.call_id


def compare(unit: Unit, seen: Seen, dialect: Dialect, traffic: Traffic) -> Comparison:
    if not _same_role(unit, seen):
        return Comparison(None, "role", unit.kind.value, seen.kind.value)
    same, rule = _same_content(unit, seen, dialect)
    if not same and unit.tool and seen.item.tool and unit.tool != seen.item.tool:
        return Comparison(None, "tool", f"{unit.tool} {unit.text}", f"{seen.item.tool} {seen.text}")
    if not same and unit.kind is Kind.TOOL_INPUT:
        return Comparison(None, "arguments", canonical_arguments(unit.text), canonical_arguments(seen.text))
    if not same:
        return Comparison(None, "text", unit.sent or unit.text, seen.text)
    return _labels(unit, seen, dialect, traffic) or Comparison(rule)


def _same_role(unit: Unit, seen: Seen) -> bool:
    # Without tool calling, results and the harness's remarks reach the model as user messages.
    sent_as_user = unit.kind is Kind.TOOL_RESULT or (unit.kind is Kind.SYSTEM_PROMPT and unit.unsent)
    return unit.kind is seen.kind or bool(sent_as_user and seen.kind is Kind.USER_TEXT)


def _same_content(unit: Unit, seen: Seen, dialect: Dialect) -> tuple[bool, Rule | None]:
    text = unit.text if unit.sent is None else unit.sent
    if unit.kind is Kind.TOOL_INPUT:
        same = text == seen.text or canonical_arguments(text) == canonical_arguments(seen.text)
        if same and unit.tool in (None, seen.item.tool):
            return True, None
    elif text == seen.text:
        return True, unit.rule
    elif unit.text == seen.text and unit.kind is not Kind.TOOL_RESULT:
        return True, None
    elif dialect.trims and unit.kind is not Kind.TOOL_RESULT and text.strip() == seen.text.strip():
        return True, rules.TRIMMED
    elif seen.excuse is rules.CUT_REPLY and seen.text.lstrip().startswith(text.strip()):
        return True, rules.CUT_REPLY
    elif seen.exchange.api == "gemini" and seen.kind is Kind.TOOL_RESULT and _is_as_object(text, seen.text):
        return True, rules.AS_JSON
    rule = dialect.differs(unit, seen)
    return rule is not None, rule


def _is_as_object(filed: str, sent: str) -> bool:
    """Gemini takes a result only as an object, so clients parse theirs or put it in one."""
    return same_json(filed, sent) or list(as_object(parsed(sent)).values()) == [filed]


def _labels(unit: Unit, seen: Seen, dialect: Dialect, traffic: Traffic) -> Comparison | None:
    ours, theirs, exchange = filed_id(unit), seen.item.call_id, seen.exchange
    if ours and theirs and ours != theirs:
        asked = traffic.calls.get(theirs) if unit.kind is Kind.TOOL_RESULT else None
        if asked is None or asked.item.call_id != ours:  # some clients respell an id to suit the provider
            return Comparison(None, "call id", ours, theirs)
    names_reply = seen.origin is Origin.REPLY and exchange.api in dialect.response_id_apis
    if names_reply and unit.response_id and exchange.response_id not in (None, unit.response_id):
        return Comparison(None, "response id", unit.response_id, exchange.response_id or "")
    if (
        unit.kind is Kind.TOOL_RESULT
        and dialect.files_error_flags
        and bool(unit.failed) != seen.item.is_error
    ):
        return Comparison(None, "error flag", str(bool(unit.failed)), str(seen.item.is_error))
    return None
