"""The few lines at the end of a run. Nothing here may change its exit status."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import one_line, say

if TYPE_CHECKING:
    from firsthand.run.options import Outcome
    from firsthand.sdk.ledger import Ledger
    from firsthand_reconciler.report.report import Report

_SECONDS_VARIABLE = "FIRSTHAND_VERDICT_SECONDS"
_USUAL_SECONDS, _MOST_SECONDS = 3.0, 3600.0
_MOST_FINDINGS = 3
_MOST_NAMED = 5
_LONGEST_LINE = 240


def verdict_seconds() -> float:
    """How long the end of a run may wait for its audit."""
    with suppress(ValueError):
        seconds = float(os.environ.get(_SECONDS_VARIABLE) or _USUAL_SECONDS)
        if 0 <= seconds <= _MOST_SECONDS:
            return seconds
    raise click.UsageError(f"{_SECONDS_VARIABLE} must be a number from 0 to {_MOST_SECONDS:.0f}.")


def remark(text: str, *, colour: str | None = None) -> None:
    """On standard error, and masked."""
    from firsthand_reconciler.secrets import Redactor

    # The terminal may have gone, and that must neither keep the run open nor change the exit status.
    with suppress(OSError, SystemExit):
        say(f"firsthand: {one_line(Redactor(os.environ).command(text))}", colour=colour, err=True)


def print_ending(
    outcome: "Outcome", ledger: Callable[[], "Ledger"], seconds: float, mark_key: Path | None
) -> None:
    """The verdict if it can be had in time, and what happened."""
    short = outcome.run[:12]
    if outcome.refused_to_harness:
        remark(f"the sandbox refused the harness's own connections to {_some(outcome.refused_to_harness)}")
    if outcome.refused:
        remark(f"the sandbox refused {_some(outcome.refused)}; --allow-host HOST opens a way there")
    if not outcome.exchanges:
        state = "is closed" if outcome.is_delivered else "has ended"
        remark(f"run {short} {state}. No model call went through the proxy (FIRSTHAND_PROXY_URL).")
        return
    calls = _count(outcome.exchanges, "model call")
    was_killed = (outcome.status or 0) < 0  # whoever did that wants it to be over
    may_audit = outcome.is_delivered and seconds > 0 and not was_killed
    report = _report(outcome, ledger, seconds, mark_key) if may_audit else None
    if report is None:
        remark(f"witnessed {calls}. Check the record with: firsthand audit {short}")
        return
    from firsthand.cli.printing import COLOURS

    audit = report.audit
    remark(
        f"{audit.verdict.upper()}  run {short}. {_clipped(report.headline)}", colour=COLOURS[audit.verdict]
    )
    for cause in report.causes[1:_MOST_FINDINGS]:
        remark(f"  {_clipped(cause.lead.message)}")
    remark(f"witnessed {', '.join([calls, *_doings(report)])}. The whole report: firsthand audit {short}")


def _report(
    outcome: "Outcome", ledger: Callable[[], "Ledger"], seconds: float, mark_key: Path | None
) -> "Report | None":
    from firsthand.auditing.brief import audit_within

    try:
        return audit_within(seconds, ledger(), outcome.run, mark_key)
    except Exception:  # `firsthand audit` says why
        return None


def _doings(report: "Report") -> Iterator[str]:
    from firsthand_reconciler.units import Kind

    witnessed = [row.witnessed for row in report.audit.timeline if row.witnessed]
    if calls := sum(each.kind is Kind.TOOL_INPUT for each in witnessed):
        yield _count(calls, "tool call")
    if changed := [change["path"] for change in report.environment.get("changes", ())]:
        yield f"changes to {_clipped(_some(list(dict.fromkeys(changed))))}"
    if hosts := list(dict.fromkeys(tunnel.host for tunnel in report.tunnels if tunnel.allowed)):
        yield f"unchecked traffic with {_some(hosts)}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (" and others" if len(names) > _MOST_NAMED else "")


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…"
