"""`firsthand examine`."""

import os
import sys
from pathlib import Path

import click

from firsthand.cli.options import EXITS, mark_key_option, record_option, secrets_option, trust_option
from firsthand.cli.output import one_line, progress, say, say_json, tell
from firsthand.cli.references import to_run
from firsthand_proto.errors import FormatError


@click.command("examine", short_help="Ask a model what happened in a run, and check its quotations.")
@click.argument("reference", metavar="[RUN|BUNDLE]", default="last", callback=to_run)
@click.option("--endpoint", metavar="URL", help="A chat-completions base URL, or a URL ending in /messages.")
@click.option("--model", metavar="NAME", help="The model to ask.")
@click.option(
    "--key-env",
    metavar="NAME",
    help="The variable that holds the endpoint's key. Default: FIRSTHAND_EXAMINER_KEY.",
)
@click.option(
    "--budget",
    type=click.IntRange(min=4000),
    default=100_000,
    show_default=True,
    metavar="BYTES",
    help="The most that the prompt may hold.",
)
@click.option("--question", metavar="TEXT", help="Ask this instead of what happened and what went wrong.")
@click.option("--dry-run", is_flag=True, help="Print the prompt, and send nothing.")
@record_option
@secrets_option
@trust_option
@mark_key_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    reference: str,
    endpoint: str | None,
    model: str | None,
    key_env: str | None,
    budget: int,
    question: str | None,
    dry_run: bool,
    record: Path | None,
    with_secrets: bool,
    trust: Path | None,
    mark_key: Path | None,
    as_json: bool,
) -> None:
    """Hand a model the record, the witnesses' events and the findings, and check what it quotes.

    The run's text goes to --endpoint and nowhere else, with its secrets masked. The answer is a model's
    opinion: the verdict, and the exit code, are those of `firsthand audit`.

    \b
    Examples:
      firsthand examine last --dry-run
      firsthand examine last --endpoint http://localhost:11434/v1 --model qwen3
    """
    from firsthand.auditing.auditor import Auditor
    from firsthand.auditing.examiner import Examiner
    from firsthand.cli.printing import print_citations, print_verdict
    from firsthand_reconciler.citations import citations_json, locate, quotations
    from firsthand_reconciler.citations.brief import brief

    if not dry_run and not (endpoint and model):
        raise click.UsageError("Nothing was sent. Give --endpoint URL and --model NAME, or try --dry-run.")
    examiner = None if dry_run else Examiner.at(endpoint or "", model or "", key_env, os.environ)
    with progress("Examining"):
        exact = Auditor(trust=trust, mark_key=mark_key, with_secrets=True).audit(reference, record)
        report = exact if with_secrets else exact.masked(os.environ)
        prompt = brief(report, budget, question)
        answer = report.secrets.mask_all(examiner.ask(prompt)) if examiner else None
    if answer is None:
        say_json({"prompt": prompt}) if as_json else say(prompt)
        return
    try:
        citations = locate(exact, quotations(answer.text), report.secrets)
    except FormatError as error:  # the answer has been paid for, so it is still shown
        tell(f"the answer's quotations were not checked: {error}")
        citations = []
    if as_json:
        said = {"written_by": "model", "model": model, "text": answer.text, "whole": answer.whole}
        say_json(citations_json(report, citations) | {"answer": said}, indent=2)
    else:
        say(
            one_line(f"A model's answer ({model}). It is not evidence, and does not change the verdict."),
            bold=True,
        )
        for line in answer.text.splitlines():
            say(f"│ {line}")
        say("" if answer.whole else "The answer was cut short.\n")
        print_citations(citations) if citations else say("None of it could be checked against the run.")
        say()
        print_verdict(report)
    sys.exit(EXITS[report.audit.verdict])
