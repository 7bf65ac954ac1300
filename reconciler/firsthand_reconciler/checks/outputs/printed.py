"""What the tap saw, as values, with the program that printed it."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from firsthand_proto import output as events
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.payloads import Body, BodyReader, from_json
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.outputs.carriers import only_sets_up
from firsthand_reconciler.units import EventRef


@dataclass(frozen=True)
class Stream:
    """`tail` is empty if `head` is all."""

    of: events.Stream
    head: bytes
    tail: bytes = b""


@dataclass(frozen=True, eq=False)
class Printed:
    """One command's output."""

    event: EventRef
    program: Program
    streams: tuple[Stream, ...]
    problem: str | None = None

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(stream.of.size for stream in self.streams)

    @property
    def text(self) -> str:
        """For a report."""
        kept = (b"\n[...]\n".join(filter(None, (stream.head, stream.tail))) for stream in self.streams)
        return b"".join(kept).decode(errors="replace")

    def sent_to(self, descriptor: int) -> tuple[Stream, ...]:
        """The stream of standard output or of standard error, if that was witnessed."""
        return tuple(stream for stream in self.streams if descriptor in stream.of.descriptors)


@dataclass
class Tapped:
    """A run's outputs."""

    by_program: dict[Program, Printed] = field(default_factory=dict)
    reason: str | None = None  # why some or all are missing

    def of(self, claim: Claim) -> Printed | None:
        """From the program that carried the command, or from a shell around it that adds nothing."""
        first = claim.carrier or claim.host
        for program in (first, *first.ancestors()) if first else ():
            if program in self.by_program and (
                program is claim.carrier or only_sets_up(program, claim.command)
            ):
                return self.by_program[program]
        return None


def read_tapped(chain: Iterable[Event], trace: Trace) -> Tapped:
    """An event that cannot be read costs only its own output."""
    tapped, reader = Tapped(), BodyReader()
    by_pid: dict[int, list[Program]] = defaultdict(list)
    for program in trace.programs:
        by_pid[program.pid].append(program)
    for event in (event for event in chain if event.kind in events.KINDS):
        try:
            if event.kind == events.UNTAPPED:
                tapped.reason = str(from_json(event.payload or b"").get("reason"))
                continue
            body = reader.read(event)
            output = events.read_output(body.header)
        except FormatError:
            tapped.reason = "some outputs are erased, damaged or from a newer Firsthand"
            continue
        at_us = output.clock_us if trace.model.is_steady else output.time_us
        with suppress(IndexError):  # the trace has a gap
            running = [program for program in by_pid[output.pid] if program.at_us <= at_us][-1]
            tapped.by_program[running] = _printed(output, body, running)
    return tapped


def _printed(output: events.Output, body: Body, program: Program) -> Printed:
    streams, start = [], 0
    for stream in output.streams:
        middle, end = start + stream.head, start + stream.head + stream.tail
        streams.append(Stream(stream, body.data[start:middle], body.data[middle:end]))
        start = end
    return Printed(EventRef(body.event.writer, body.event.seq), program, tuple(streams), output.problem)
