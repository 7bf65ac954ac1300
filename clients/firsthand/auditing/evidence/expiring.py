"""Erases every run that has reached an age. As after any erasure, its proofs and its filed verdict stay."""

from collections.abc import Callable
from dataclasses import dataclass, field

from firsthand.auditing.evidence.erasing import check_nothing_is_served
from firsthand.auditing.evidence.fetching import try_to_seal
from firsthand.sdk.channel import StatusError
from firsthand.sdk.ledger import Ledger
from firsthand.sdk.reading import RunInfo
from firsthand_proto.errors import RefusedError
from firsthand_proto.events import Standing, check_team_name

Report = Callable[[int, int], None]

_RUNS_AT_ONCE = 50  # the database empties small runs in the transaction that records their erasure


@dataclass
class Expiry:
    """The runs that are old enough and not wholly erased yet, oldest first, by what becomes of them."""

    due: list[RunInfo] = field(default_factory=list)
    held: list[RunInfo] = field(default_factory=list)
    open: list[RunInfo] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # why, for each run that was due
    unfinished: list[RunInfo] = field(default_factory=list)  # those of `due` whose text may be on a disk
    obstacle: str | None = None


def find_expired(ledger: Ledger, before_us: int, team: str | None) -> Expiry:
    """Ages are by the ledger's clock, so that a host with a wrong one cannot have its runs erased early."""
    auditor = ledger.credential(Standing.AUDITOR)
    if team is not None:
        check_team_name(team)
        if auditor.team not in (None, team):
            raise RefusedError(f"{auditor.name} is an auditor of team {auditor.team}, and sees only its runs")
    expiry = Expiry()
    for run in reversed(list(ledger.runs(last_written_before_us=before_us, team=team))):
        if run.held:
            expiry.held.append(run)
        elif not run.closed:
            expiry.open.append(run)
        else:
            expiry.due.append(run)
    return expiry


def record_erasures(ledger: Ledger, expiry: Expiry, reason: str, report: Report) -> None:
    """A run that the ledger refuses, as when a hold has been placed on it meanwhile, does not stop the others."""
    runs = [run for run in expiry.due if not run.erased]
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        report(start, len(runs))
        _record(ledger, expiry, runs[start : start + _RUNS_AT_ONCE], reason)
    expiry.due = [run for run in expiry.due if run.id not in expiry.refused]
    try_to_seal(ledger)


def finish_erasures(ledger: Ledger, expiry: Expiry, report: Report) -> None:
    """The ledger finishes all at once, so only the first run is waited for long."""
    for done, run in enumerate(expiry.due):
        report(done, len(expiry.due))
        if expiry.obstacle is None:
            expiry.obstacle = ledger.finish_erasure(run.id)
        evidence = ledger.evidence(run.id)
        if evidence.erasure_unfinished:
            expiry.unfinished.append(run)
        else:
            check_nothing_is_served(evidence)


def _record(ledger: Ledger, expiry: Expiry, runs: list[RunInfo], reason: str) -> None:
    while runs:
        try:
            ledger.erase_together(runs, reason)
            return
        except StatusError as error:
            if error.run not in {run.id for run in runs}:
                raise
            expiry.refused[error.run] = str(error)
            runs = [run for run in runs if run.id != error.run]
