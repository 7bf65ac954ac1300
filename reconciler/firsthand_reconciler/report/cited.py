"""The ledger's events that the page links to, each with what it holds."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.payloads import BODY_KINDS
from firsthand_reconciler.report.event import event_in_full
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.report.rows import PageRow
from firsthand_reconciler.report.words import start_of
from firsthand_reconciler.result import UNEXPLAINED
from firsthand_reconciler.units import EventRef

_MOST_BODIES = 30  # each costs a pass over its chain
_GIST = 200


@dataclass
class Cited:
    """`gists` are the texts that the page took from the event. `content` is the event itself."""

    reference: EventRef
    row: PageRow | None
    event: Event | None = None  # None if a finding names it and the ledger lacks it
    gists: list[str] = field(default_factory=list)
    content: str = ""


def cited_events(report: Report, rows: Iterable[PageRow]) -> list[Cited]:
    """By writer and number. A body repeats the whole conversation, so only a disputed one is shown whole."""
    cited: dict[EventRef, Cited] = {}
    for reference, row, gist in _citations(report, rows):
        entry = cited.setdefault(reference, Cited(reference, row))
        entry.gists += [start_of(gist, _GIST)] if gist.strip() else []
    for writer, chain in report.evidence.chains.items():
        for event in chain:
            if found := cited.get(EventRef(writer, event.seq)):
                found.event = event._replace(payload=None)
                found.content = "" if event.kind in BODY_KINDS else _payload(report, event)
    for reference in _disputed(report)[:_MOST_BODIES]:
        cited[reference].content = _in_full(report, reference)
    return sorted(cited.values(), key=lambda each: (each.reference.writer, each.reference.seq))


def _citations(report: Report, rows: Iterable[PageRow]) -> Iterator[tuple[EventRef, PageRow | None, str]]:
    for each in rows:
        if witnessed := each.row.witnessed:
            yield witnessed.event, each, witnessed.text
        for seen in each.row.environment:
            yield from ((event, each, seen.text) for event in seen.events)
        yield from ((finding.event, each, "") for _, finding in each.findings if finding.event)
    yield from ((reference, None, "") for reference in _disputed(report))
    yield from ((listed.event, None, listed.text) for listed in report.audit.listed if listed.event)


def _disputed(report: Report) -> list[EventRef]:
    found = (finding.event for cause in report.causes for finding in cause.findings)
    unexplained = (gap.event for gap in report.audit.gaps if gap.kind == UNEXPLAINED)
    return list(dict.fromkeys(filter(None, (*found, *unexplained))))


def _payload(report: Report, event: Event) -> str:
    return report.secrets.mask((event.payload or b"").decode("utf-8", "backslashreplace"))


def _in_full(report: Report, reference: EventRef) -> str:
    with suppress(FormatError):  # the report says that it was tampered with
        if fields := event_in_full(report.evidence, reference.writer, reference.seq, report.secrets):
            return str(fields["text"])
    return ""
