"""Finds the runs that continue another, and so hold its conversation too."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from firsthand.sdk.ledger import Ledger
from firsthand.sdk.reading import RunInfo
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.payloads import Body, from_json, read_bodies
from firsthand_reconciler.records.values import canonical_arguments
from firsthand_reconciler.wire import Item, exchanges

# A run in another folder can have come with the conversation, as a fork does, but not have picked it up later.
_OPENING_EVENTS = 20
_SHORTEST_RECORD = 64

_Turn = tuple[str, str]  # a prompt, and one thing that the model said after it


@dataclass(frozen=True)
class _Conversation:
    folder: object
    turns: frozenset[_Turn]
    records: tuple[bytes, ...]  # each file's last copy


def continuing_runs(ledger: Ledger, run: str) -> list[RunInfo]:
    """The later runs that resumed or forked this one, oldest first. Ask before the run is erased."""
    earlier = ledger.resolve(run)
    evidence = ledger.evidence(earlier.id)
    copies = {body.header.get("path"): body.data for body in _bodies(evidence, "record.file")}
    records = tuple(data for data in copies.values() if len(data) >= _SHORTEST_RECORD)
    turns = frozenset(turn for turn, is_own in _turns(evidence, None) if is_own)
    conversation = _Conversation(_folder(evidence), turns, records)
    if not turns and not records:
        return []
    later = [each for each in ledger.runs(opened_from_us=earlier.manifest.opened_us) if not each.erased]
    others = (each for each in reversed(later) if each.id != earlier.id)
    return [each for each in others if _continues(ledger.evidence(each.id), conversation)]


def _continues(evidence: RunEvidence, earlier: _Conversation) -> bool:
    most = None if _folder(evidence) == earlier.folder else _OPENING_EVENTS
    if any(turn in earlier.turns and not is_own for turn, is_own in _turns(evidence, most)):
        return True
    baselines = _bodies(evidence, "record.baseline", most)
    return any(record in baseline.data for baseline in baselines for record in earlier.records)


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


def _bodies(evidence: RunEvidence, kind: str, most: int | None = None) -> Iterable[Body]:
    with suppress(FormatError):
        bodies = read_bodies(islice(evidence.events(Standing.HARNESS), most))
        yield from (body for body in bodies if body.event.kind == kind)


def _folder(evidence: RunEvidence) -> object:
    first = next(evidence.events(Standing.HARNESS), None)
    with suppress(FormatError):
        return from_json(first.payload or b"").get("cwd") if first and first.kind == "launch" else None
    return None
