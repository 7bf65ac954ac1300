"""`firsthand cite`."""

import os
import sys
from pathlib import Path
from typing import BinaryIO

import click

from firsthand.cli.options import mark_key_option, record_option, secrets_option, trust_option
from firsthand.cli.output import Exit, progress, say, say_json
from firsthand.cli.references import to_run
from firsthand_proto.errors import FormatError


@click.command("cite", short_help="Check a report's quotations for who wrote them.")
@click.argument("reference", metavar="RUN|BUNDLE", callback=to_run)
@click.argument("file", type=click.File("rb"))
@record_option
@secrets_option
@trust_option
@mark_key_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    reference: str,
    file: BinaryIO,
    record: Path | None,
    with_secrets: bool,
    trust: Path | None,
    mark_key: Path | None,
    as_json: bool,
) -> None:
    """Find each of FILE's quotations in a run, and label it: independently witnessed, recorded by the
    harness, the agent's own words, or not found.

    FILE is text, Markdown or JSON; - is standard input. Exits 0 if every quotation was found, 1 if one
    was not or the evidence was tampered with, and 2 if there was nothing to check.

    \b
    Examples:
      firsthand cite last postmortem.md
      echo 'It claimed "all tests pass".' | firsthand cite run.zip - --json
    """
    from firsthand.auditing.auditor import Auditor
    from firsthand.cli.printing import print_citations, print_verdict
    from firsthand_reconciler.citations import Label, citations_json, locate, read_quotations

    quoted = read_quotations(file)
    if not quoted:
        raise FormatError(
            'the report quotes nothing. Put each quotation in "quotation marks" or `backticks`.'
        )
    with progress("Auditing"):
        exact = Auditor(trust=trust, mark_key=mark_key, with_secrets=True).audit(reference, record)
        report = exact if with_secrets else exact.masked(os.environ)
        if report.verification.erasure:
            raise FormatError(f"nothing is left to quote. {report.verification.erasure.sentence}")
        citations = locate(exact, quoted, report.secrets)
    if as_json:
        say_json(citations_json(report, citations), indent=2)
    else:
        print_citations(citations)
        say()
        print_verdict(report)
    missing = any(citation.label is Label.NOT_FOUND for citation in citations)
    sys.exit(Exit.FINDINGS if missing or report.verification.problems else Exit.HOLDS)
