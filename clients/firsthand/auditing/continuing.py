"""Finds the runs that continue another, and so hold its conversation too.

While a run can be read, they are found by its text. Its erasure keeps *traces* by which they are found afterwards:
the stamps with which it left its record's files, and digests of ids that the provider made up. No text is in either.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice

from firsthand.sdk.ledger import Ledger
from firsthand.sdk.reading import RunInfo
from firsthand_proto.errors import FormatError
from firsthand_proto.events import ERASURE, Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.payloads import Body, from_json, read_bodies
from firsthand_reconciler.records.values import canonical_arguments
from firsthand_reconciler.secrets.values import is_unguessable
from firsthand_reconciler.wire import Item, exchanges
from firsthand_reconciler.wire.values import as_list, as_text

# A run in another folder can have come with the conversation, as a fork does, but not have picked it up later.
_OPENING_EVENTS = 20
_SHORTEST_RECORD = 64
_MOST_STAMPS = 100

_Turn = tuple[str, str]  # a prompt, and one thing that the model said after it


@dataclass(frozen=True)
class _Conversation:
    folder: object
    turns: frozenset[_Turn]
    records: tuple[bytes, ...]  # each file's last copy
    traces: frozenset[str]


def continuing_runs(ledger: Ledger, run: str) -> list[RunInfo]:
    """The later runs that resumed or forked this one, oldest first."""
    earlier = ledger.resolve(run)
    evidence = ledger.evidence(earlier.id)
    records = tuple(copy.data for copy in _last_copies(evidence) if len(copy.data) >= _SHORTEST_RECORD)
    turns = frozenset(turn for turn, is_own in _turns(evidence, None) if is_own)
    conversation = _Conversation(_folder(evidence), turns, records, frozenset(traces_of(evidence)))
    if not turns and not records and not conversation.traces:
        return []
    later = [each for each in ledger.runs(opened_from_us=earlier.manifest.opened_us) if not each.erased]
    others = (each for each in reversed(later) if each.id != earlier.id)
    return [each for each in others if _continues(ledger.evidence(each.id), conversation)]


def traces_of(evidence: RunEvidence) -> list[str]:
    """What an erasure keeps of a run, or has kept."""
    stamps = [as_text(copy.header.get("stamp")) for copy in _last_copies(evidence)][:_MOST_STAMPS]
    calls = [trace for trace, is_own in _calls(evidence, None) if is_own]
    # A fork has the first call, and a compacted session may have only the last.
    return sorted({*stamps, *calls[:1], *calls[-1:], *_kept_traces(evidence)} - {""})


def _kept_traces(evidence: RunEvidence) -> Iterator[str]:
    for event in evidence.events(Standing.AUDITOR):
        if event.kind == ERASURE:
            with suppress(FormatError):
                yield from map(as_text, as_list(from_json(event.payload or b"").get("traces")))


def _continues(evidence: RunEvidence, earlier: _Conversation) -> bool:
    may_be_same_folder = earlier.folder in (None, _folder(evidence))
    most = None if may_be_same_folder else _OPENING_EVENTS
    inherited = (turn for turn, is_own in _turns(evidence, most) if not is_own)
    if earlier.turns and not earlier.turns.isdisjoint(inherited):
        return True
    if any(trace in earlier.traces and not is_own for trace, is_own in _calls(evidence, _OPENING_EVENTS)):
        return True
    return any(_holds(baseline, earlier) for baseline in _bodies(evidence, "record.baseline", most))


def _holds(baseline: Body, earlier: _Conversation) -> bool:
    if as_text(baseline.header.get("stamp")) in earlier.traces:
        return True
    return any(record in baseline.data for record in earlier.records)


def _calls(evidence: RunEvidence, most: int | None) -> Iterator[tuple[str, bool]]:
    """The digest of each call's id that nobody could guess, and whether the model made the call in this run."""
    seen: set[str] = set()
    for exchange in exchanges(islice(evidence.events(Standing.MODEL), most)):
        for items, is_own in ((exchange.sent, False), (exchange.reply, True)):
            for call in (item.call_id for item in items):
                if call and call not in seen and is_unguessable(call):
                    seen.add(call)
                    yield sha256(call.encode(errors="replace")).hexdigest(), is_own


def _turns(evidence: RunEvidence, most: int | None) -> Iterator[tuple[_Turn, bool]]:
    """Each turn, and whether the model said it in this run, and not before."""
    said: set[str] = set()
    for exchange in exchanges(islice(evidence.events(Standing.MODEL), most)):
        prompt = ""
        for item in exchange.sent:
            if item.kind == "user_text":
                prompt = item.text.strip()
            elif (words := _words(item)) and words not in said:
                yield (prompt, words), False
        for words in filter(None, map(_words, exchange.reply)):
            said.add(words)
            yield (prompt, words), True


def _words(item: Item) -> str:
    if item.kind == "tool_input":
        return f"{item.tool} {canonical_arguments(item.text)}"
    return item.text.strip() if item.kind == "model_text" else ""


def _last_copies(evidence: RunEvidence) -> Iterable[Body]:
    return {body.header.get("path"): body for body in _bodies(evidence, "record.file")}.values()


def _bodies(evidence: RunEvidence, kind: str, most: int | None = None) -> Iterable[Body]:
    with suppress(FormatError):
        bodies = read_bodies(islice(evidence.events(Standing.HARNESS), most))
        yield from (body for body in bodies if body.event.kind == kind)


def _folder(evidence: RunEvidence) -> object:
    first = next(evidence.events(Standing.HARNESS), None)
    with suppress(FormatError):
        return from_json(first.payload or b"").get("cwd") if first and first.kind == "launch" else None
    return None
