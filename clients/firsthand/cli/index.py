"""`firsthand index`."""

import os
from pathlib import Path
from typing import Any

import click

from firsthand.cli.options import ledger_filters, run_filters, trust_option
from firsthand.cli.output import one_line, progress, say, tell
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing


@click.command("index", short_help="Bring the index of runs up to date, or rebuild it.")
@click.option(
    "--rebuild", is_flag=True, help="Also verify and index again the runs that are indexed already."
)
@trust_option
@run_filters
def command(rebuild: bool, trust: Path | None, **chosen: Any) -> None:
    """Verify each closed run that is not in the index yet, and add it. This needs an auditor's credential.

    An auditor's search does the same by itself. Run this on a shared ledger to keep the index ready for SQL
    and for hosts, which may read it but not write it.

    \b
    Examples:
      firsthand index
      firsthand index --rebuild --since 30d
    """
    from firsthand.auditing.index import Index
    from firsthand.sdk.ledger import connect
    from firsthand_reconciler.facts import counted
    from firsthand_reconciler.secrets import Secrets

    filters = ledger_filters(**chosen)
    with connect() as ledger, progress("Indexing runs") as report:
        ledger.credential(Standing.AUDITOR)
        index = Index(ledger, trust, report)
        uncovered = index.update(rebuild=rebuild, **filters)
    say(f"Indexed {counted(index.stored, 'run')}.")
    if uncovered.count:
        tell(one_line(Secrets(os.environ).mask(uncovered.sentence)))
    if index.refusal:
        raise FirsthandError(index.refusal)
