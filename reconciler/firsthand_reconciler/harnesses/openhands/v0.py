"""The events of OpenHands before its SDK: actions and observations, with their fields flat or nested."""

from firsthand_reconciler.records.values import as_int, call, dig, result, said
from firsthand_reconciler.units import Kind, Place, Unit
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text, without

_HOUSEKEEPING = ("change_agent_state", "agent_state_changed", "null", "recall", "condensation")
_ENVELOPE = ("id", "timestamp", "source", "message", "action", "timeout", "thought", "tool_call_metadata")


def is_v0_event(value: object) -> bool:
    event = as_object(value)
    named = [key for key in ("action", "observation") if isinstance(event.get(key), str)]
    return (
        len(named) == 1
        and bool({"args", "extras", "content", "thought"} & event.keys())
        and "role" not in event
    )


def v0_units(events: list[tuple[Place, Object]]) -> list[Unit]:
    units: list[Unit] = []
    for place, event in events:
        if as_text(event.get("action") or event.get("observation")) in _HOUSEKEEPING:
            continue
        units += _action(place, event, bool(units)) if "action" in event else [_observation(place, event)]
    return units


def _action(place: Place, event: Object, begun: bool) -> list[Unit]:
    arguments, turn = as_object(event.get("args")) or event, str(place)
    if event["action"] in ("message", "system"):
        source = event.get("source") or ("agent" if begun and arguments.get("wait_for_response") else "user")
        spoken = Kind.MODEL_TEXT if source == "agent" else Kind.USER_TEXT
        kind = Kind.SYSTEM_PROMPT if event["action"] == "system" else spoken
        return said(
            kind, place, [as_text(arguments.get("content"))], turn=turn if source == "agent" else None
        )
    units = said(Kind.MODEL_TEXT, place, [as_text(arguments.get("thought"))], turn=turn)
    call_id = as_name(dig(event, "tool_call_metadata", "tool_call_id"))
    for choice in as_list(dig(event, "tool_call_metadata", "model_response", "choices")):
        for made in as_list(dig(choice, "message", "tool_calls")):
            if dig(made, "id") == call_id:
                function = as_object(dig(made, "function"))
                return [
                    *units,
                    call(place, function.get("name"), function.get("arguments"), call_id, turn=turn),
                ]
    return [
        *units,
        call(place, event["action"], without(arguments, *_ENVELOPE), call_id, turn=turn, in_text=True),
    ]


def _observation(place: Place, event: Object) -> Unit:
    extras = as_object(event.get("extras")) or event
    code = as_int(extras.get("exit_code", dig(extras, "metadata", "exit_code")))
    failed = event.get("observation") == "error" or event.get("success") is False
    call_id = dig(event, "tool_call_metadata", "tool_call_id")
    text = as_text(event.get("content"))
    return result(place, text, call_id, exit_code=code, failed=failed or None, in_text=call_id is None)
