"""`firsthand monitor`"""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import Exit, complain, one_line, say, say_json
from firsthand.cli.repeating import every_option, repeat

if TYPE_CHECKING:
    from firsthand.auditing.monitor import Report


@click.command("monitor")
@click.option("--server", metavar="HOST:PORT", help="Default: FIRSTHAND_SERVER, else the embedded ledger.")
@click.option(
    "--trust",
    "trust_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A trust file. Default: FIRSTHAND_TRUST, else this host's own keys.",
)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep what has been seen. Default: `monitor` in FIRSTHAND_HOME.",
)
@click.option(
    "--anchor",
    "anchors",
    metavar="TARGET",
    multiple=True,
    help="Also compare with an anchor folder, git repository, cosigner's URL or someone else's checkpoint.",
)
@every_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each round.")
def command(
    server: str | None,
    trust_file: Path | None,
    state: Path | None,
    anchors: tuple[str, ...],
    every: float | None,
    as_json: bool,
) -> None:
    """Follow a ledger from outside, and catch a fork or a rollback.

    It lists the log's leaves and builds the tree itself, so it also catches a run that is opened or
    closed twice and a writer who was never enrolled. It reads no payloads.

    \b
    Examples:
      firsthand monitor --server ledger.example.com:7455 --trust trust.json --every 60
      firsthand monitor --trust trust.json --anchor their.checkpoint

    Exits 1 on an alarm, and saves the conflicting signed checkpoints; 2 if the ledger or an anchor
    cannot be read.
    """
    from firsthand.auditing.evidence.fetching import claims_of
    from firsthand.auditing.evidence.trust import TrustStore, read_trust
    from firsthand.auditing.monitor import Monitor
    from firsthand.home import Home
    from firsthand.sdk.choosing import NoLedgerError
    from firsthand.sdk.ledger import connect

    home, chosen = Home.find(), trust_file or os.environ.get("FIRSTHAND_TRUST")
    trust = read_trust(Path(chosen).expanduser()) if chosen else None
    where = "Name the ledger to follow with --server."
    try:
        ledger = connect(server)
    except NoLedgerError:
        raise click.UsageError(where) from None
    with ledger:
        trust = trust or TrustStore().find(claims_of(ledger), ledger.embedded)
        if trust is None:
            raise click.UsageError(
                "Give --trust FILE; the ledger's owner makes it with `firsthand trust export`."
            )
        if ledger.embedded and ledger.origin != trust.origin:
            raise click.UsageError(f"The trust file is not for this host's embedded ledger. {where}")
        monitor = Monitor(trust, state or home.folder("monitor"), anchors)
        repeat(lambda: _report(monitor.check(ledger.log), monitor.folder, as_json), every)


def _report(report: "Report", folder: Path, as_json: bool) -> Exit:
    if as_json:
        fields = {name: value for name, value in asdict(report).items() if name != "evidence"}
        say_json({"version": 1, **fields, "saved": report.saved and str(report.saved)})
    else:
        _show(report, folder)
    if report.alarms:
        return Exit.FINDINGS
    return Exit.COULD_NOT_CHECK if report.unreadable else Exit.HOLDS


def _show(report: "Report", folder: Path) -> None:
    for alarm in report.alarms:
        say(f"{alarm.kind}: {one_line(alarm.message)}", colour="red")
    if report.alarms:
        say(one_line(f"The evidence is in {report.saved}"))
    elif report.previous_size:
        say(
            f"The log holds: {report.size} leaves, {report.size - report.previous_size} of them new.",
            colour="green",
        )
    elif report.size:
        say(
            f"The log holds: {report.size} leaves. This first look is what later ones are held to.",
            colour="green",
        )
        say(one_line(f"To compare with another party, send them {folder / 'checkpoint'}"))
    else:
        say("The log has no checkpoint yet.")
    for target in report.compared:
        say(one_line(f"It agrees with {target}."))
    for cause in report.unreadable:
        complain(one_line(f"not compared: {cause}"))
