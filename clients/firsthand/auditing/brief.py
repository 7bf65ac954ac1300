"""An audit that gives up when its time is over, for the end of a run."""

import signal
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger
    from firsthand_reconciler.report.report import Report


class _TimeIsOver(BaseException):
    """Not an Exception, which a reader of records might catch."""


def audit_within(seconds: float, ledger: "Ledger", run: str, mark_key: Path | None) -> "Report | None":
    """None if it takes longer, would have to wait for a time-stamp, or the user presses Ctrl-C.

    Call it on the main thread.
    """
    earlier = signal.signal(signal.SIGALRM, _give_up)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            from firsthand.auditing.auditor import Auditor  # which takes some of that time

            with ledger.log.without_waiting():
                report = Auditor(ledger, mark_key=mark_key).audit(run)
            return None if _lacks_only_its_stamp(report) else report
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except (_TimeIsOver, KeyboardInterrupt):
        return None
    finally:
        signal.signal(signal.SIGALRM, earlier)


def _lacks_only_its_stamp(report: "Report") -> bool:
    """Such a run is not incomplete: its authority's turn has not come, which a later audit waits for."""
    return not report.audit.findings and {gap.kind for gap in report.audit.gaps} == {"unstamped"}


def _give_up(number: int, frame: FrameType | None) -> None:
    raise _TimeIsOver
