"""The agreement check: do a record's copies of one thing agree with each other and with the wire?"""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from firsthand_reconciler.checks.reverse import Judgement
from firsthand_reconciler.checks.traffic import Traffic, request_event
from firsthand_reconciler.checks.witnessed import named
from firsthand_reconciler.records.dialect import Dialect
from firsthand_reconciler.records.record import Logged
from firsthand_reconciler.result import Check, Finding, Lie, Status
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import EventRef, Kind, Unit
from firsthand_reconciler.wire.types import Exchange, Message

Spelled = tuple[bool, tuple[str, ...]]  # whether it is a reply, and its messages


def check_copies(unit: Unit, judgement: Judgement, event: EventRef | None) -> None:
    for copy in unit.copies:
        if not copy.agrees:
            alone = copy.place == unit.place and unit.kind is Kind.NOTE
            message = (
                "This repeats something that the rest of the record does not hold."
                if alone
                else f"This copy disagrees with the {named(unit)} at {unit.place}."
            )
            first = None if alone else unit.text
            finding = Finding(
                Check.AGREEMENT, Lie.COPIES_DISAGREE, message, copy.place, event, copy.text, first
            )
            if finding not in judgement.findings:
                judgement.contradict(finding)
        elif copy.rule and judgement.status is not Status.CONTRADICTED and copy.rule not in judgement.rules:
            judgement.status = Status.UNWITNESSED
            judgement.rules.append(copy.rule)


def check_log(logged: Sequence[Logged], traffic: Traffic, dialect: Dialect) -> list[Finding]:
    """Holds a record's own log of requests and replies to the ones that were witnessed."""
    whole = [entry for entry in logged if entry.messages and not entry.is_excerpt]
    excerpts = [entry for entry in logged if entry.is_excerpt]
    return _check_whole(whole, traffic, dialect) + _check_excerpts(excerpts, traffic, dialect)


def _check_excerpts(logged: list[Logged], traffic: Traffic, dialect: Dialect) -> list[Finding]:
    messages = {id(m): m for exchange in traffic.exchanges for m in exchange.request} if logged else {}
    sent = {text for message in messages.values() for text in dialect.logged_texts(message.items)}
    message = "The record's copy of a request holds something that no witnessed request did."
    return [
        Finding(Check.AGREEMENT, Lie.COPIES_DISAGREE, message, place, recorded=text)
        for entry in logged
        for place, text in entry.messages
        if text not in sent
    ]


def _check_whole(logged: list[Logged], traffic: Traffic, dialect: Dialect) -> list[Finding]:
    filed = [next(same) for _, same in groupby(logged, _spelled)]
    if not filed:
        return []
    sent = [next(same) for _, same in groupby(_witnessed(traffic, dialect), lambda pair: pair[0])]
    pairs = common([_spelled(entry) for entry in filed], [spelled for spelled, _ in sent])
    findings = []
    for left, right in holes(pairs, len(filed), len(sent)):
        unclaimed = [sent[j] for j in right]
        for entry in (filed[i] for i in left):
            closest = max(unclaimed[:8], key=lambda pair: _likeness(entry, pair[0]), default=None)
            findings.append(_differs(entry, closest, dialect))
            unclaimed = [pair for pair in unclaimed if pair is not closest]
        for (is_reply, texts), exchange in unclaimed if dialect.logs_every_exchange else ():
            if exchange.outcome == "complete":
                message = f"The record's log lacks a {'reply' if is_reply else 'request'} that was witnessed."
                place = filed[min(left.stop, len(filed) - 1)].place
                event = request_event(exchange)
                findings.append(Finding(Check.FORWARD, Lie.OMITTED, message, place, event, None, texts[-1]))
    return findings


def _spelled(entry: Logged) -> Spelled:
    return entry.is_reply, tuple(text for _, text in entry.messages)


def _witnessed(traffic: Traffic, dialect: Dialect) -> Iterator[tuple[Spelled, Exchange]]:
    known: dict[int, list[str]] = {}

    def spell(message: Message) -> list[str]:
        if id(message) not in known:
            known[id(message)] = dialect.logged_texts(message.items)
        return known[id(message)]

    for turn, exchange in enumerate(traffic.exchanges):
        if turn in traffic.side_calls:
            continue
        yield (False, tuple(text for message in exchange.request for text in spell(message))), exchange
        words = (
            "".join(i.text for i in exchange.reply if i.kind == kind) for kind in ("reasoning", "model_text")
        )
        if dialect.logs_every_exchange and (reply := "\n".join(text.strip() for text in words).strip()):
            yield (True, (dialect.as_logged("model_text", reply),)), exchange


def _likeness(entry: Logged, other: Spelled) -> tuple[bool, int, int]:
    """Only picks which exchange a finding is shown against."""
    is_reply, texts = _spelled(entry)
    return is_reply == other[0], -abs(len(texts) - len(other[1])), len(set(texts) & set(other[1]))


def _differs(entry: Logged, closest: tuple[Spelled, Exchange] | None, dialect: Dialect) -> Finding:
    what = "reply" if entry.is_reply else "request"
    if closest is None:
        message = f"The record logs a {what} that was not witnessed there."
        return Finding(Check.REVERSE, Lie.FABRICATED, message, entry.place, recorded=entry.messages[-1][1])
    (_, texts), exchange = closest
    pairs = zip_longest(entry.messages, texts)
    filed, theirs = next(((f, text) for f, text in pairs if not f or f[1] != text), (None, None))
    place, ours = filed if filed else (entry.place, None)
    place = dialect.pinpoint(place, ours, theirs) if ours and theirs and not entry.is_reply else place
    message = f"The record's copy of a {what} disagrees with the one that was witnessed."
    return Finding(
        Check.AGREEMENT, Lie.COPIES_DISAGREE, message, place, request_event(exchange), ours, theirs
    )
