"""Holds a record's own log of requests and replies to the ones that were witnessed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from firsthand_reconciler.checks.conversation.naming import request_event
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.records.dialect import Dialect
from firsthand_reconciler.records.record import Logged
from firsthand_reconciler.result import Check, Finding, Lie
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Place
from firsthand_reconciler.wire.history import distinct_messages
from firsthand_reconciler.wire.types import Exchange

_MOST_CANDIDATES = 8

_Spelling = tuple[bool, tuple[str, ...]]  # whether it is a reply, and its messages


@dataclass(frozen=True)
class _Witnessed:
    """A request or a reply, spelled as the log would have it."""

    is_reply: bool
    texts: tuple[str, ...]
    exchange: Exchange

    @property
    def spelling(self) -> _Spelling:
        return self.is_reply, self.texts


def check_log(logged: Sequence[Logged], traffic: Traffic, dialect: Dialect) -> list[Finding]:
    """A log may hold whole requests and replies in their order, or some messages of them."""
    whole = [entry for entry in logged if entry.messages and not entry.is_excerpt]
    excerpts = [entry for entry in logged if entry.is_excerpt]
    return [*_check_whole(whole, traffic, dialect), *_check_excerpts(excerpts, traffic, dialect)]


def _check_excerpts(logged: Sequence[Logged], traffic: Traffic, dialect: Dialect) -> Iterator[Finding]:
    if not logged:
        return
    messages = distinct_messages(traffic.exchanges)
    sent = {text for message in messages for text in dialect.logged_texts(message.items)}
    for entry in logged:
        for place, text in entry.messages:
            if text not in sent:
                message = "The record's copy of a request holds something that no witnessed request did."
                yield Finding(Check.AGREEMENT, Lie.COPIES_DISAGREE, message, place, recorded=text)


def _check_whole(logged: Sequence[Logged], traffic: Traffic, dialect: Dialect) -> Iterator[Finding]:
    if not logged:
        return
    # A retry may be logged once or each time.
    filed = [next(same) for _, same in groupby(logged, _spelling)]
    sent = [next(same) for _, same in groupby(_witnessed(traffic, dialect), lambda one: one.spelling)]
    pairs = common([_spelling(entry) for entry in filed], [one.spelling for one in sent])
    for ours, theirs in holes(pairs, len(filed), len(sent)):
        unclaimed = sent[theirs.start : theirs.stop]
        for entry in filed[ours.start : ours.stop]:
            closest = max(unclaimed[:_MOST_CANDIDATES], key=lambda one: _likeness(entry, one), default=None)
            unclaimed = [one for one in unclaimed if one is not closest]
            yield _differing(entry, closest, dialect) if closest else _never_witnessed(entry)
        if dialect.logs_every_exchange:
            following = filed[min(ours.stop, len(filed) - 1)].place
            yield from (_lacking(one, following) for one in unclaimed if one.exchange.outcome == "complete")


def _spelling(entry: Logged) -> _Spelling:
    return entry.is_reply, tuple(text for _, text in entry.messages)


def _witnessed(traffic: Traffic, dialect: Dialect) -> Iterator[_Witnessed]:
    spelled: dict[int, list[str]] = {}
    for turn, exchange in enumerate(traffic.exchanges):
        if turn in traffic.side_calls:
            continue
        texts: list[str] = []
        for message in exchange.request:
            if id(message) not in spelled:
                spelled[id(message)] = dialect.logged_texts(message.items)
            texts += spelled[id(message)]
        yield _Witnessed(False, tuple(texts), exchange)
        reply = f"{_words(exchange, 'reasoning')}\n{_words(exchange, 'model_text')}".strip()
        if reply and dialect.logs_every_exchange:
            yield _Witnessed(True, (dialect.as_logged("model_text", reply),), exchange)


def _words(exchange: Exchange, kind: str) -> str:
    return "".join(item.text for item in exchange.reply if item.kind == kind).strip()


def _likeness(entry: Logged, other: _Witnessed) -> tuple[bool, int, int]:
    """Only picks which exchange a finding is shown against."""
    is_reply, texts = _spelling(entry)
    shared = set(texts) & set(other.texts)
    return is_reply == other.is_reply, -abs(len(texts) - len(other.texts)), len(shared)


def _noun(is_reply: bool) -> str:
    return "reply" if is_reply else "request"


def _lacking(one: _Witnessed, place: Place) -> Finding:
    message = f"The record's log lacks a {_noun(one.is_reply)} that was witnessed."
    return Finding(
        Check.FORWARD, Lie.OMITTED, message, place, request_event(one.exchange), None, one.texts[-1]
    )


def _never_witnessed(entry: Logged) -> Finding:
    message = f"The record logs a {_noun(entry.is_reply)} that was not witnessed there."
    return Finding(Check.REVERSE, Lie.FABRICATED, message, entry.place, recorded=entry.messages[-1][1])


def _differing(entry: Logged, closest: _Witnessed, dialect: Dialect) -> Finding:
    place, ours, theirs = _first_difference(entry, closest)
    if ours and theirs and not entry.is_reply:
        place = dialect.pinpoint(place, ours, theirs)
    message = f"The record's copy of a {_noun(entry.is_reply)} disagrees with the one that was witnessed."
    event = request_event(closest.exchange)
    return Finding(Check.AGREEMENT, Lie.COPIES_DISAGREE, message, place, event, ours, theirs)


def _first_difference(entry: Logged, closest: _Witnessed) -> tuple[Place, str | None, str | None]:
    for filed, theirs in zip_longest(entry.messages, closest.texts):
        place, ours = filed or (entry.place, None)
        if ours != theirs:
            return place, ours, theirs
    return entry.place, None, None
