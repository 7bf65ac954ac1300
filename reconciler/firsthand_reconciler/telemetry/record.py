"""An agent's telemetry as its record, and the ways in which that may honestly differ from its traffic."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from firsthand_proto.events import SESSION_ATTRIBUTE
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.record import Document, Entry, Record
from firsthand_reconciler.records.values import in_session
from firsthand_reconciler.telemetry.calls import INPUT, Lack, ModelCall, length_limit, model_calls
from firsthand_reconciler.telemetry.conversations import Conversations, as_logged, with_id
from firsthand_reconciler.telemetry.retellings import Retellings
from firsthand_reconciler.telemetry.spans import Span
from firsthand_reconciler.telemetry.spelling import is_sent_in_parts, plain_spelling
from firsthand_reconciler.units import Kind, Rule, Task, Unit, task_of
from firsthand_reconciler.wire.types import Exchange, Item
from firsthand_reconciler.wire.values import Object, as_text

NAME = "opentelemetry"
IN_PARTS = Rule("result-in-parts", "The result was sent as blocks of text, or as an object's one field.")
FAILED_NOT_FILED = Rule(
    "failed-call-not-filed",
    "This was sent in a call that failed, whose span holds no message.",
    is_listed=True,
)

_NO_CALLS = (
    "The telemetry holds no call to a model. Instrument the model's client as well, "
    "and see that the agent flushes its spans before it ends."
)
_ADVICE = {
    Lack.CONTENT: (
        "The telemetry lacks the content of messages. Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT to "
        "SPAN_ONLY, or to true for an older instrumentation, and switch off any setting that hides content."
    ),
    Lack.CUT: (
        "The telemetry's messages are cut short. Unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
        "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT, and raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."
    ),
    Lack.REPLY: "A call's span holds no reply. The agent may have stopped reading a stream before its end.",
}
_STATED = {
    "model": ("gen_ai.response.model",),
    "asked_for": ("gen_ai.request.model",),
    "input": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
}
_LABELS = ("gen_ai.conversation.id", "gen_ai.agent.name", "gen_ai.workflow.name", "session.id")


class Telemetry(Dialect):
    """What any instrumentation may do. `lacking` says why steps may be missing, if the telemetry shows that."""

    trims = True
    keeps_result_order = False
    system_has_no_place = True
    joins_branches = True

    def __init__(
        self, units: Iterable[Unit], inherited: set[str], lacking: str | None, has_bare_failure: bool
    ) -> None:
        self._has_bare_failure = has_bare_failure
        self._has_system = any(unit.kind is Kind.SYSTEM_PROMPT for unit in units)
        self._inherited = inherited
        self._lacking = lacking

    def unfiled(self, seen: Seen) -> Rule | None:
        if self._has_bare_failure and seen.origin is Origin.SENT and seen.exchange.outcome != "complete":
            return FAILED_NOT_FILED
        if seen.kind is Kind.SYSTEM_PROMPT and self._has_system:
            return None
        return rules.NOT_FILED.get(seen.kind)

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.kind is not Kind.TOOL_RESULT:
            return None
        if plain_spelling(unit.text) == plain_spelling(seen.text):
            return rules.AS_JSON
        return IN_PARTS if is_sent_in_parts(unit.text, seen.text) else None

    def resent(self, seen: Seen) -> Rule | None:
        if seen.origin is Origin.OPENING and seen.kind is Kind.REASONING:
            return rules.REASONING_NOT_FILED
        return rules.HISTORY_NOT_FILED if as_logged(seen.item) in self._inherited else None

    def absent(self, exchange: Exchange) -> str | None:
        return self._lacking

    def logged_texts(self, items: Iterable[Item]) -> list[str]:
        """An instrumentation may join the blocks of a message."""
        blocks = defaultdict(list)
        for item in (items := list(items)):
            blocks[item.kind].append(item.text)
        joined = [
            Item(kind, mark.join(texts)) for kind, texts in blocks.items() for mark in ("", "\n", "\n\n")
        ]
        return [*map(as_logged, (*items, *joined)), *map(with_id, items)]


def telemetry_record(
    spans: Sequence[Span], opened: Iterable[Task] = (), refusal: str | None = None
) -> Record:
    """`opened` are the sessions that the agent opened. `refusal` says why an export was not taken, if one was not."""
    calls, repeats = model_calls(spans)
    conversations = Conversations([call for call in calls if call.is_read])
    units = _with_retellings(_by_session(conversations.units), spans, calls, repeats)
    lacks = {call.lack for call in calls}
    lacking = next((advice for lack, advice in _ADVICE.items() if lack in lacks), refusal)
    if not calls:
        lacking = refusal or _NO_CALLS
    return Record(
        NAME,
        tuple(units),
        dialect=Telemetry(units, conversations.inherited, lacking, Lack.REQUEST in lacks),
        documents=_documents(spans, calls),
        logged=tuple(conversations.logged),
        repeated=frozenset(span.place.where for span in spans),
        tasks=_tasks(spans, units, {task.id: task for task in opened}),
        unfinished=_unfinished(spans, calls),
    )


def tells_of_a_model(spans: Iterable[Span]) -> bool:
    """Whether any span or event is of the GenAI conventions, or of OpenInference's."""
    names = (name for span in spans for name in (*span.attributes, *(event.name for event in span.events)))
    return any(name.startswith(("gen_ai.", "openinference.")) for name in names)


def _by_session(units: Iterable[Unit]) -> list[Unit]:
    sessions: dict[str, list[Unit]] = defaultdict(list)
    for unit in units:
        sessions[unit.session].append(unit)
    return [unit for name, own in sessions.items() for unit in in_session(own, name)]


def _with_retellings(
    units: Iterable[Unit], spans: Sequence[Span], calls: Sequence[ModelCall], repeats: Sequence[ModelCall]
) -> list[Unit]:
    retellings = Retellings(units, spans, length_limit(spans))
    history = {item.call_id for call in calls for item in call.sent}
    if calls and not any(
        call.lack in _ADVICE for call in calls
    ):  # or a tool's call may be in what is lacking
        retellings.add_executions(spans, history)
    for call in repeats:
        retellings.add_items(call.span, call.span.place.at(INPUT), [*call.sent, *call.reply])
    of_calls = {id(call.span) for call in (*calls, *repeats)}
    for span in spans:
        if id(span) not in of_calls:
            retellings.add_account(span)
    return retellings.units()


def _documents(spans: Iterable[Span], calls: Iterable[ModelCall]) -> tuple[Document, ...]:
    """Each span whole, and beside a call's attributes what they state, under the names in `harness.toml`."""
    stated = {id(call.span): _stated(call.attributes) for call in calls if call.reply}
    files: dict[str, list[Entry]] = defaultdict(list)
    for span in spans:
        events = [[event.name, event.attributes, event.body] for event in span.events]
        value = {"name": span.name, "attributes": span.attributes, "events": events}
        files[span.place.file].append(Entry(span.place, value | stated.get(id(span), {})))
    return tuple(Document(name, tuple(entries)) for name, entries in files.items())


def _stated(attributes: Object) -> Object:
    return {what: next(filter(None, map(attributes.get, names)), None) for what, names in _STATED.items()}


def _tasks(spans: Iterable[Span], units: Iterable[Unit], opened: Mapping[str, Task]) -> tuple[Task, ...]:
    """A trace is named by the session in which it was made, or else by its first span."""
    first: dict[str, Span] = {}
    named: dict[str, Task] = {}
    for span in spans:
        first.setdefault(span.trace, span)
        if session := opened.get(as_text(span.attributes.get(SESSION_ATTRIBUTE))):
            named.setdefault(span.trace, replace(session, id=span.trace))
    tasks = []
    for trace in dict.fromkeys(task_of(unit.session) for unit in units if unit.kind is not Kind.NOTE):
        attributes = first[trace].attributes
        labels = {name: as_text(attributes[name]) for name in _LABELS if name in attributes}
        tasks.append(named.get(trace) or Task(trace, first[trace].name, labels))
    return tuple(tasks)


def _unfinished(spans: Sequence[Span], calls: Iterable[ModelCall]) -> str | None:
    """A span is exported when it ends, so a trace's root comes last."""
    ids = {(span.trace, span.id) for span in spans}
    ended = {
        span.trace
        for span in spans
        if not span.parent or (span.may_have_remote_parent and (span.trace, span.parent) not in ids)
    }
    if all(call.span.trace in ended for call in calls):
        return None
    return "a trace lacks its root span, as when an agent ends without flushing its telemetry"
