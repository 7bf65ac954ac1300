"""Reads a run's changes of files from its evidence, each with who made it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from firsthand_proto.environment import MASK
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_reconciler.checks.environment import read_environment
from firsthand_reconciler.checks.environment.case import Case, open_case
from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.reading import read_trace
from firsthand_reconciler.checks.environment.trace import Effect, ModelClock, Trace, folders_above
from firsthand_reconciler.checks.harness import Described
from firsthand_reconciler.lines.changes import ABSENT, FileChange, Maker
from firsthand_reconciler.lines.diffs import with_texts
from firsthand_reconciler.lines.makers import Hand, Makers
from firsthand_reconciler.lines.spans import Span, spans_of
from firsthand_reconciler.lines.words import MASKED
from firsthand_reconciler.result import Audit
from firsthand_reconciler.wire.headers import REQUEST

_MOST_NAMES = 8  # through which one content is followed back
_AT_ONCE_US = 1_000_000
_EDITING_IN_PLACE = ("sed", "perl")
_A_PERSON = Hand(frozenset({Maker.PERSON}))
_A_MOVE = frozenset({Maker.MOVE})


def trace_of(evidence: RunEvidence) -> Trace:
    """Ordered by the clock that versions of files have, also if the run never called a model."""
    if any(event.kind == REQUEST for event in evidence.events(Standing.MODEL)):
        return read_environment(evidence)
    return read_trace(evidence.events(Standing.ENVIRONMENT), Trace(model=ModelClock(is_steady=True)))


def changes_of(evidence: RunEvidence, audit: Audit, trace: Trace | None = None) -> list[FileChange]:
    """In order of time. The evidence must have been verified, and the audit must not be masked."""
    trace = trace or trace_of(evidence)
    knowledge = Described.of(evidence.manifest.harness, audit.harness or "", None, None).knowledge
    case = open_case(trace, audit.timeline, knowledge, None)
    reader = _Reader(audit.run, case, Makers(case, audit.timeline), evidence.manifest.opened_us)
    # A move removes one file as it makes another, and in that order.
    changes = sorted(reader.changes(), key=lambda change: (change.time_us, change.after != ABSENT))
    # The diff over the whole run may give a text that no step's diff does.
    return with_texts([*changes, *_net_changes(audit.run, trace)])[: len(changes)]


def _net_changes(run: str, trace: Trace) -> Iterator[FileChange]:
    for path, net in trace.changes.items():
        if net.of.diff and path in trace.versions:
            yield FileChange(
                run, path, 0, net.event, net.of.before, net.of.after, frozenset(), diff=net.of.diff
            )


@dataclass
class _Origin:
    """Where the content at the end of a span came from."""

    hands: list[Hand] = field(default_factory=list)
    source: Span | None = None  # in which another file lost what was moved here
    time_us: int = 0


class _Reader:
    def __init__(self, run: str, case: Case, makers: Makers, opened_us: int) -> None:
        self._run, self._case, self._trace, self._makers = run, case, case.trace, makers
        self._opened_us = opened_us
        self._effects = Histories(case.trace).of
        self._spans = spans_of(case.trace)
        self._wall_lead_us = next((each.time_us - each.at_us for each in case.trace.programs), 0)

    def changes(self) -> Iterator[FileChange]:
        for spans in self._spans.values():
            time_us = self._opened_us
            for span in spans:
                change = self._change(span, time_us)
                time_us = change.time_us + 1
                yield change

    def _change(self, span: Span, earliest_us: int) -> FileChange:
        origin = _Origin(time_us=max(earliest_us, span.since_us and span.since_us + self._wall_lead_us))
        writes = list(self._writes(span.path, span.since_us, span.until_us))
        for effect in writes or self._still_writing(span):
            self._follow(effect, span.path, span, origin, _MOST_NAMES)
            origin.time_us = max(origin.time_us, effect.time_us)
        was_overwritten = span.foreign is None and writes and writes[-1].sha256 not in (None, span.after)
        if span.foreign or was_overwritten or not origin.hands:
            origin.hands.append(_A_PERSON)
        change = FileChange(
            run=self._run,
            path=span.path,
            time_us=origin.time_us,
            event=span.event,
            before=span.before,
            after=span.after,
            makers=frozenset(maker for hand in origin.hands for maker in hand.makers),
            steps=tuple(dict.fromkeys(step for hand in origin.hands for step in hand.steps)),
            diff=span.diff,
            before_text=self._text(span.before),
            after_text=self._text(span.after),
            is_watched=span.foreign is not None or _is_made_at_once(span, writes),
            spelled="\n".join(dict.fromkeys(hand.spelled for hand in origin.hands)),
        )
        return self._as_move(change, origin.source) if origin.source else change

    def _as_move(self, change: FileChange, source: Span) -> FileChange:
        """Its diff is against what the new name held, and what matters is what the old name held."""
        whole = with_texts([change])[0].after_text
        before_text = self._text(source.before)
        if source.before != change.after and before_text is None and source.diff is None:
            return change
        return replace(
            change,
            source=source.path,
            before=source.before,
            before_text=before_text,
            after_text=whole,
            diff=None,
        )

    def _text(self, digest: str | None) -> str | None:
        text = self._trace.texts.get(digest) if digest else None
        return text and text.replace(MASK, MASKED)

    def _writes(self, path: str, since_us: int, until_us: int) -> Iterator[Effect]:
        """With the moves of folders above it."""
        moves = (
            each for folder in folders_above(path) for each in self._effects.get(folder, ()) if each.source
        )
        effects = sorted([*self._effects.get(path, ()), *moves], key=lambda effect: effect.at_us)
        return (each for each in effects if since_us < each.at_us <= until_us and each.action != "chmod")

    def _still_writing(self, span: Span) -> list[Effect]:
        """A command may have opened the file before the last look at it."""
        last = list(self._writes(span.path, 0, span.since_us))[-1:] if span.foreign is False else []
        return [
            each
            for each in last
            if each.program in self._case.claimed and each.program.ended_us > span.since_us
        ]

    def _follow(self, effect: Effect, name: str, span: Span, origin: _Origin, names_left: int) -> None:
        """Adds who is behind an effect on `name`, which the span's content had at that time."""
        hand = self._makers.of(effect, span.path)
        is_arrival = effect.source is not None and f"{name}/".startswith(f"{effect.path}/")
        if not is_arrival or not effect.source:
            is_departure = effect.source is not None and name != span.path
            origin.hands += [] if is_departure else [hand]
            return
        source = effect.source + name.removeprefix(effect.path)
        left = self._span_at(source, effect.at_us)
        is_moved = left is not None and left.before != ABSENT and not self._was_prepared(source, span)
        since_us = left.since_us if left and is_moved else 0
        writes = list(self._writes(source, since_us, effect.at_us - 1)) if names_left else []
        if is_moved or not _makes_anew(writes):
            origin.hands.append(replace(hand, makers=_A_MOVE))
            origin.source = left if is_moved else origin.source
        for write in writes if is_moved else _since_made(writes):
            self._follow(write, source, span, origin, names_left - 1)
        if left and left.foreign:
            origin.hands.append(_A_PERSON)

    def _span_at(self, path: str, at_us: int) -> Span | None:
        return next(
            (each for each in self._spans.get(path, ()) if each.since_us < at_us <= each.until_us), None
        )

    def _was_prepared(self, source: str, target: Span) -> bool:
        """Whether the run made a file in order to put it in the place of another."""
        return target.before != ABSENT and self._spans[source][0].before == ABSENT


def _is_made_at_once(span: Span, writes: Sequence[Effect]) -> bool:
    """Whether one command made the file from nothing. An editor in place starts from what somebody put there."""
    if span.before != ABSENT or not writes or writes[0].action not in ("replace", "rename"):
        return False
    first = writes[0].program
    is_edited = first.name in _EDITING_IN_PLACE and writes[0].action == "rename"
    return not is_edited and writes[-1].at_us - writes[0].at_us < _AT_ONCE_US


def _makes_anew(writes: Sequence[Effect]) -> bool:
    return any(each.action in ("replace", "rename") or each.existed is False for each in writes)


def _since_made(writes: Sequence[Effect]) -> Sequence[Effect]:
    """A temporary name may be used again and again."""
    starts = [index for index, each in enumerate(writes) if each.action in ("replace", "rename")]
    return writes[max(starts, default=0) :]
