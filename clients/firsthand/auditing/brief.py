"""An audit that is left behind when its time is over, for the end of a run."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger
    from firsthand_reconciler.report.report import Report


def audit_within(seconds: float, ledger: "Ledger", run: str, mark_key: Path | None) -> "Report | None":
    """None if it fails, takes longer, would have to wait for a time-stamp, or the user presses Ctrl-C.

    It goes on in a thread that ends with the process. Interrupting it instead could stop gRPC
    halfway through a call, and closing the ledger would then wait for that call for ever.
    """
    reports: list[Report] = []

    def audit() -> None:
        with suppress(Exception), ledger.log.without_waiting():  # `firsthand audit` says what is wrong
            from firsthand.auditing.auditor import Auditor  # which takes some of that time

            reports.append(Auditor(ledger, mark_key=mark_key).audit(run))

    thread = threading.Thread(target=audit, name="verdict", daemon=True)
    with suppress(KeyboardInterrupt):
        thread.start()
        thread.join(seconds)
    return next((report for report in reports if not _lacks_only_its_stamp(report)), None)


def _lacks_only_its_stamp(report: "Report") -> bool:
    """Such a run is not incomplete: its authority's turn has not come, which a later audit waits for."""
    return not report.audit.findings and {gap.kind for gap in report.audit.gaps} == {"unstamped"}
