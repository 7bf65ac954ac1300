"""Finds the calls to a model among spans and events, each once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from firsthand_reconciler.records.threads import Turn, asked, link, said
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.telemetry import messages
from firsthand_reconciler.telemetry.messages import CutContentError, NoContentError
from firsthand_reconciler.telemetry.spans import Event, Span
from firsthand_reconciler.wire.types import Item
from firsthand_reconciler.wire.values import Object, as_list, as_name, as_object, as_text

INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"

_OPERATIONS = ("chat", "text_completion", "generate_content", "completion")
_DETAILS = "gen_ai.client.inference.operation.details"
_CHOICE = "gen_ai.choice"
_ROLE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_NUMBERED = {
    INPUT: ("gen_ai.prompt", "llm.input_messages"),
    OUTPUT: ("gen_ai.completion", "llm.output_messages"),
}


class Lack(Enum):
    """Why a call's messages are not all there."""

    CONTENT = auto()
    CUT = auto()
    REPLY = auto()
    REQUEST = auto()  # some give a call its messages only once it has succeeded


@dataclass(eq=False)
class ModelCall:
    """One request and its reply, as an instrumentation tells them."""

    span: Span
    attributes: Object
    sent: list[Item] = field(default_factory=list)
    reply: list[Item] = field(default_factory=list)
    lack: Lack | None = None

    @property
    def response_id(self) -> str | None:
        return as_name(self.attributes.get("gen_ai.response.id"))

    @property
    def is_read(self) -> bool:
        return self.lack in (None, Lack.REPLY)

    @property
    def turn(self) -> Turn:
        previous = as_name(self.attributes.get("gen_ai.request.previous_response.id"))
        return Turn(self.sent, self.reply, self.response_id, previous, self.span.trace)


def model_calls(spans: Sequence[Span]) -> tuple[list[ModelCall], list[ModelCall]]:
    """The calls, and those that only tell one of them again, as a framework does around its client's."""
    limit = length_limit(spans)
    calls = [call for span in spans for call in _calls_in(span, limit)]
    repeats = _repeats_by_descent(calls, spans)
    repeats |= _repeats_side_by_side([call for call in calls if call not in repeats])
    return [call for call in calls if call not in repeats], [call for call in calls if call in repeats]


def length_limit(spans: Iterable[Span]) -> int | None:
    """The length that attributes were cut to. It shows when the longest is JSON that breaks off."""
    texts = [value for span in spans for value in span.attributes.values() if isinstance(value, str)]
    longest = max(map(len, texts), default=0)
    is_cut = any(
        len(text) == longest and text.startswith(('[{"', '{"')) and parsed(text) is None for text in texts
    )
    return longest if is_cut and sum(len(text) == longest for text in texts) > 1 else None


def _is_inference(attributes: Object) -> bool:
    if kind := attributes.get("openinference.span.kind"):
        return bool(kind == "LLM")
    if operation := attributes.get("gen_ai.operation.name") or attributes.get("llm.request.type"):
        return operation in _OPERATIONS
    has_messages = INPUT in attributes or "gen_ai.prompt.0.content" in attributes
    return has_messages or "gen_ai.response.finish_reasons" in attributes


def _calls_in(span: Span, limit: int | None) -> Iterator[ModelCall]:
    """Content may be in the span, in one event for the whole call, or in an event for each message."""
    is_inference = _is_inference(span.attributes)
    own = span.attributes if is_inference else {}
    details = [event for event in span.events if event.name == _DETAILS]
    told = [own | event.attributes | as_object(event.body) for event in details]
    told = [each for each in told if _is_inference(each)]
    told += [own | each for each in _from_message_events(span.events)] if not told else []
    for attributes in told or ([own] if is_inference else []):
        yield _read(ModelCall(span, attributes), limit)
    if told and INPUT in own and (own[INPUT], own.get(OUTPUT)) != (told[0][INPUT], told[0].get(OUTPUT)):
        yield _read(ModelCall(span, own), limit)


def _from_message_events(events: Iterable[Event]) -> Iterator[Object]:
    """The conventions before 1.37. A choice ends a call."""
    call: Object = {}
    for event in events:
        body = event.body if event.body is not None else event.attributes.get("gen_ai.event.content")
        fields = as_object(parsed(body) if isinstance(body, str) else body) or event.attributes
        if event.name == _CHOICE:
            message = fields.get("message")
            call.setdefault(INPUT, [])
            call.setdefault(OUTPUT, []).append(message if isinstance(message, dict) else {"content": message})
        elif event.name in _ROLE_EVENTS:
            if OUTPUT in call:
                yield call
                call = {}
            call.setdefault(INPUT, []).append({"role": _ROLE_EVENTS[event.name], **fields})
    if call:
        yield call


def _read(call: ModelCall, limit: int | None) -> ModelCall:
    attributes = call.attributes
    try:
        sent, reply = _messages(attributes, INPUT, limit), _messages(attributes, OUTPUT, limit)
        instructions = messages.instructions_of(attributes.get("gen_ai.system_instructions") or [])
        call.sent = instructions + messages.items_of(sent, "user")
        call.reply = messages.items_of(reply, "assistant")
    except (NoContentError, CutContentError) as error:
        call.sent = []
        call.lack = Lack.CUT if isinstance(error, CutContentError) else Lack.CONTENT
        return call
    if not sent or (call.sent and not any(item.text for item in (*call.sent, *call.reply))):
        call.sent, call.reply = [], []
        call.lack = Lack.REQUEST if call.span.has_failed else Lack.CONTENT
    elif not reply and not call.span.has_failed:
        call.lack = Lack.REPLY
    return call


def _messages(attributes: Object, name: str, limit: int | None) -> list[object]:
    if name in attributes:
        return as_list(messages.decoded(attributes[name]))
    for key, value in attributes.items():
        if key.startswith(_NUMBERED[name]) and len(as_text(value)) == limit:
            raise CutContentError
    return [message for prefix in _NUMBERED[name] for message in messages.numbered(attributes, prefix)]


def _repeats_by_descent(calls: Sequence[ModelCall], spans: Iterable[Span]) -> set[ModelCall]:
    """The inner of two is nearer to the wire, and is kept unless only the outer has content."""
    parent_of = {(span.trace, span.id): span.parent for span in spans}
    by_span: dict[tuple[str, str], list[ModelCall]] = defaultdict(list)
    for call in calls:
        if call.attributes is call.span.attributes or _is_inference(call.span.attributes):
            by_span[call.span.trace, call.span.id].append(call)
    repeats = set()
    for call in calls:
        outers = [each for key in _ancestors(call.span, parent_of) for each in by_span.get(key, ())]
        for outer in filter(lambda outer: _tells_the_same(outer, call), outers):
            repeats.add(outer if call.is_read or not outer.is_read else call)
    for alike in by_span.values():
        # A span and its event may both hold the content. The span's own then comes last.
        if (
            len(alike) == 2
            and alike[0].span is alike[1].span
            and alike[1].attributes is alike[1].span.attributes
        ):
            repeats.add(alike[1])
    return repeats


def _tells_the_same(outer: ModelCall, inner: ModelCall) -> bool:
    """A tool may run, and call a model, while the span of a streamed reply is still open."""
    return not (outer.response_id and inner.response_id) or not _differ_in_id_and_reply(outer, inner)


def _differ_in_id_and_reply(one: ModelCall, other: ModelCall) -> bool:
    return one.response_id != other.response_id and _reply_key(one) != _reply_key(other)


def _ancestors(span: Span, parent_of: dict[tuple[str, str], str]) -> Iterator[tuple[str, str]]:
    seen = {span.id}
    above = span.parent
    while above and above not in seen:
        yield span.trace, above
        seen.add(above)
        above = parent_of.get((span.trace, above), "")


def _reply_key(call: ModelCall) -> tuple[Hashable, ...]:
    return tuple(map(link, said(call.reply)))


def _repeats_side_by_side(calls: Sequence[ModelCall]) -> set[ModelCall]:
    """Two instrumentations may each tell a call, with neither's span inside the other's."""
    alike: dict[Hashable, list[ModelCall]] = defaultdict(list)
    repeats: set[ModelCall] = set()
    for call in reversed(calls):  # the inner one starts later
        keys = _identities(call)
        inner = next((one for key in keys for one in alike[key] if _is_around(call, one)), None)
        if inner:
            repeats.add(call if inner.is_read or not call.is_read else inner)
            for key in _identities(inner):
                alike[key].remove(inner)
        else:
            for key in keys:
                alike[key].append(call)
    return repeats


def _identities(call: ModelCall) -> list[Hashable]:
    keys: list[Hashable] = [call.response_id] if call.response_id else []
    if reply := _reply_key(call):
        keys.append((*map(link, asked(call.sent)[-1:]), *reply))
    return keys


def _is_around(outer: ModelCall, inner: ModelCall) -> bool:
    """Within one trace the ids may differ, since some frameworks make up their own."""
    if outer.span.scope == inner.span.scope or outer.span.end_ns < inner.span.start_ns:
        return False
    ids = {outer.response_id, inner.response_id} - {None}
    return outer.span.trace == inner.span.trace or len(ids) < 2
