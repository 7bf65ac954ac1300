"""`firsthand audit`."""

import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from firsthand.cli.options import (
    EXITS,
    ledger_filters,
    mark_key_option,
    record_option,
    run_filters,
    secrets_option,
    trust_option,
)
from firsthand.cli.output import Exit, progress, say_json, tell
from firsthand.cli.references import to_run
from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from firsthand.auditing.auditor import Auditor
    from firsthand_reconciler.report.report import Report


@click.command("audit", short_help="Say whether a run's record can be believed.")
@click.argument("reference", metavar="[RUN|BUNDLE]", required=False, callback=to_run)
@record_option
@click.option("--strict", is_flag=True, help="Exit 3 if a step's text, output, edit or read is unchecked.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, a line for each run.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Also write the report as one self-contained page.",
)
@click.option(
    "--rules",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Lines that describe what a report called unexplained. They cannot excuse a finding.",
)
@secrets_option
@trust_option
@mark_key_option
@click.option(
    "--file", "file_it", is_flag=True, help="File the verdict in the ledger, signed as its auditor."
)
@click.option("--all", "every", is_flag=True, help="Audit every run, and sum them up.")
@click.option(
    "--watch", is_flag=True, help="Audit each run as it closes and file its verdict, until stopped."
)
@run_filters
def command(
    reference: str | None,
    record: Path | None,
    strict: bool,
    as_json: bool,
    html: Path | None,
    rules: Path | None,
    with_secrets: bool,
    trust: Path | None,
    mark_key: Path | None,
    file_it: bool,
    every: bool,
    watch: bool,
    **chosen: Any,
) -> None:
    """Verify a run's evidence, and set its record against what the witnesses saw.

    RUN is an id, an id prefix, a name or `last`, the default. FILE:LINE or a commit names the run that wrote it.
    Exits 0 if the record is corroborated,
    1 if it is contradicted, 2 if it could not be checked, and 3 if the evidence is incomplete.
    With --record, --harness names the record's format if it is not detected.

    \b
    Examples:
      firsthand audit last --html report.html
      firsthand audit nightly --record run.traj.json --strict
      firsthand audit run.zip --trust trust.json
      firsthand audit --all --since 7d --harness aider
      firsthand audit --watch
    """
    from firsthand.auditing.auditor import Auditor
    from firsthand.auditing.evidence import is_bundle
    from firsthand.auditing.rules import RulesFile
    from firsthand.cli.files import check_outputs
    from firsthand.sdk.ledger import connect

    harness = chosen["harness"] if record else None
    filters, many = ledger_filters(**chosen), every or watch
    if many and (reference or record or html):
        raise click.UsageError(
            "RUN, --record and --html are for one run, and do not go with --all or --watch."
        )
    if not many and filters.keys() - ({"harness"} if record else set()):
        raise click.UsageError(
            "--since, --until, --harness, --name, --team and --label go with --all or --watch."
        )
    if file_it and (record or is_bundle(reference or "last")):
        raise click.UsageError("--file is for a run in the ledger, audited from the ledger's own copy.")
    bundle = reference if reference and is_bundle(reference) else None
    check_outputs({"--html": html}, [bundle, record, rules, trust, mark_key])
    rules_file = RulesFile.read(rules) if rules else None
    with ExitStack() as stack:
        ledger = stack.enter_context(connect()) if many or file_it else None
        auditor = Auditor(ledger, trust, strict, mark_key, rules_file, with_secrets=with_secrets)
        if watch:
            _watch(auditor, filters, as_json)
        elif every:
            sys.exit(_audit_all(auditor, filters, as_json, file_it))
        else:
            sys.exit(_audit_one(auditor, reference or "last", record, harness, as_json, html, file_it))


def _audit_one(
    auditor: "Auditor",
    reference: str,
    record: Path | None,
    harness: str | None,
    as_json: bool,
    html: Path | None,
    file_it: bool,
) -> Exit:
    from firsthand.cli.files import write_output
    from firsthand.cli.printing import print_report

    with progress("Auditing"):
        report = auditor.audit(reference, record, harness)
    if html:
        from firsthand_reconciler.report.html import render_html

        write_output(html, render_html(report).encode())
    if as_json:
        say_json(report.to_json(), indent=2)
    else:
        print_report(report)
    if html:
        tell(f"wrote {html}")
    if file_it:
        _file(auditor, report)
    return EXITS[report.audit.verdict]


def _file(auditor: "Auditor", report: "Report") -> None:
    from firsthand.auditing import fleet

    if standing := fleet.standing_verdict(auditor.runs(id_prefix=report.audit.run)[0]):
        tell(f"filed nothing: the run is erased, and the verdict that was filed, {standing}, stands")
    else:
        auditor.file(report)
        tell("filed the verdict")


def _audit_all(auditor: "Auditor", filters: dict[str, Any], as_json: bool, file_it: bool) -> Exit:
    from firsthand.auditing import fleet
    from firsthand.cli.printing import print_summary

    runs, outcomes = auditor.runs(**filters), []
    with progress("Auditing") as advance:
        for run in runs:
            outcomes.append(fleet.audit_run(auditor, run, (lambda _: True) if file_it else None))
            advance(len(outcomes), len(runs))
    summary = _masked(auditor, fleet.summary(outcomes))
    if as_json:
        say_json(summary, indent=2)
    elif outcomes:
        print_summary(summary)
    if not outcomes:
        tell("no run matches, so nothing was checked. `firsthand runs` lists what there is.")
    return next((code for verdict, code in EXITS.items() if summary["verdicts"][verdict]), Exit.INCOMPLETE)


def _watch(auditor: "Auditor", filters: dict[str, Any], as_json: bool) -> None:
    from firsthand.auditing import fleet
    from firsthand.auditing.index import Index
    from firsthand.cli.printing import print_outcome

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(Exit.HOLDS))
    tell("watching for closed runs that have no verdict; Ctrl-C stops")
    said: set[str] = set()
    for outcome in fleet.watch(auditor, filters, tell):
        (say_json if as_json else print_outcome)(_masked(auditor, outcome.to_json()))
        for caveat in sorted(set(outcome.caveats) - said):
            said.add(caveat)
            tell(f"note: {caveat}")
        if outcome.filed and auditor.ledger:
            with suppress(FirsthandError):  # the next search indexes it
                Index(auditor.ledger, auditor.trust).update(ids=[outcome.run.id])


def _masked(auditor: "Auditor", outcomes: dict[str, Any]) -> dict[str, Any]:
    """A run's name and labels, and the reason why it could not be checked, are in no report."""
    from firsthand_reconciler.secrets import Secrets

    return Secrets(os.environ, shown=auditor.with_secrets).mask_all(outcomes)
