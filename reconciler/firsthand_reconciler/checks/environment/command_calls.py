"""Model calls that a claimed command made, as a project's own tests may. They are no part of the conversation."""

from collections.abc import Iterable
from dataclasses import dataclass

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.programs import Program, with_ancestors
from firsthand_reconciler.checks.environment.shell import parse
from firsthand_reconciler.checks.environment.spelling import Spelling
from firsthand_reconciler.checks.environment.steps import commands_in
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.result import Listed
from firsthand_reconciler.units import EventRef, Unit
from firsthand_reconciler.wire.types import Exchange


@dataclass(frozen=True)
class CommandCalls:
    """A run's exchanges, parted by who made them."""

    of_harness: list[Exchange]
    listed: list[Listed]


def part_exchanges(
    exchanges: Iterable[Exchange], trace: Trace, units: Iterable[Unit], described: Description
) -> CommandCalls:
    """An exchange stays the harness's unless a command of the record, or a descendant of one, certainly made it."""
    commands = _commands_by_request(trace, units, described)
    parted = CommandCalls([], [])
    for exchange in exchanges:
        if command := commands.get(trace.model.request_of(exchange.request_seq)):
            parted.listed.append(_listed(exchange, command))
        else:
            parted.of_harness.append(exchange)
    return parted


def _commands_by_request(trace: Trace, units: Iterable[Unit], described: Description) -> dict[int, str]:
    began_us = trace.model.first_us or 0  # the harness was there before the model asked for any command
    makers = {program for request in trace.model.requests for program in request.makers}
    later = [program for program in with_ancestors(makers) if program.at_us > began_us]
    if not later:
        return {}
    spellings = [
        Spelling(command, parse(command)) for command in dict.fromkeys(commands_in(units, described))
    ]
    runs = {program: each.command for program in later for each in spellings if each.is_run_by(program)}

    def command_of(program: Program) -> str | None:
        return next((runs[each] for each in (program, *program.ancestors()) if each in runs), None)

    found = {request.seq: list(map(command_of, request.makers)) for request in trace.model.requests}
    return {seq: owners[0] for seq, owners in found.items() if owners and owners[0] and all(owners)}


def _listed(exchange: Exchange, command: str) -> Listed:
    items = (item for message in (*exchange.request, *exchange.choices) for item in message.items)
    lines = [
        f"{brief(command)} sent {exchange.method} {exchange.path}",
        *(f"{item.kind}: {item.text}" for item in items),
    ]
    return Listed(rules.COMMAND_CALL, "\n".join(lines), EventRef(exchange.writer, exchange.request_seq))
