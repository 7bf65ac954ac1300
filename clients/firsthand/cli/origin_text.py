"""An answer as text."""

import re
from collections.abc import Sequence

from firsthand.cli.output import one_line, say
from firsthand_reconciler.origin.answer import MOST_AGENTS_IN_A_SENTENCE, Answer, Status

_MOST_LINES = 20
_MOST_DIFF_LINES = 80
_DIFF_COLOURS = {"+": "green", "-": "red"}
# --target takes the prefix, and the verdict's line and the JSON have the whole id.
_UUID = re.compile(r"(?<=:)([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")


def show(answer: Answer) -> None:
    """Prints the verdict, and then its evidence."""
    colour = None if answer.settled else "yellow"
    say(one_line(f"{answer.heading}: {answer.sentence}"), bold=True, colour=colour)
    _section("Missing", answer.missing)
    _section("Why there may be an earlier source", answer.doubts)
    if answer.awaits_statement:
        say("  If you know that this is the whole history, say so with --complete.")
    if answer.status is Status.INCOMPLETE:
        _section("The evidence at hand ends at", answer.candidates)
    if not answer.complete and len(answer.agents) > MOST_AGENTS_IN_A_SENTENCE:
        _section("The agents that were seen", [", ".join(answer.agents)])
    _section("Findings", answer.findings, "red")
    hops = [f"{hop.version} <- {hop.source}  {hop.kind}: {hop.evidence}" for hop in answer.hops]
    _section("Hops, from the target back", hops)
    _section("Rivals", answer.rivals)
    if answer.diff:
        say(f"\n{answer.diff_title}", bold=True)
        lines = answer.diff.splitlines()
        for line in lines[:_MOST_DIFF_LINES]:
            say(f"  {line}", colour=_DIFF_COLOURS.get(line[:1]))
        _more(len(lines) - _MOST_DIFF_LINES)
    _section("Notes", answer.notes)
    _section("The ledger's evidence", answer.basis)
    say(f"\nCost: {answer.cost} ({answer.method} method).")


def _section(title: str, items: Sequence[object], colour: str | None = None) -> None:
    if items:
        say(f"\n{title}", bold=True)
    for item in items[:_MOST_LINES]:
        say("  " + _UUID.sub(r"\1", one_line(str(item))), colour=colour)
    _more(len(items) - _MOST_LINES)


def _more(count: int) -> None:
    if count > 0:
        say(f"  and {count:,} more, which --json and --html show")
